import { lookup } from "node:dns/promises";
import { networkInterfaces } from "node:os";
import { NON_PUBLIC } from "../../core/addresses.js";
import type { Endpoint } from "./daemon.js";

export function isLocal({ url }: Endpoint): boolean {
  return url.startsWith("unix://");
}

/** The IPv4 addresses that a daemon's host is known to have: this machine's, or those that a remote one is reached at. */
export async function hostAddresses(endpoint: Endpoint): Promise<string[]> {
  if (isLocal(endpoint)) {
    const interfaces = Object.values(networkInterfaces()).flatMap((entries) => entries ?? []);
    return interfaces.filter(({ family, internal }) => family === "IPv4" && !internal).map(({ address }) => address);
  }
  // An ssh host may be an alias that only ssh can resolve; the `addresses` setting covers that.
  const answers = await lookup(new URL(endpoint.url).hostname, { all: true, family: 4 }).catch(() => []);
  // A daemon behind a tunnel is reached at this machine's loopback address, which in a sandbox is the sandbox's own.
  return answers.map(({ address }) => address).filter((address) => !address.startsWith("127."));
}

/** Those that a gateway must be told about, since it refuses the others anyway. */
export async function publicHostAddresses(endpoint: Endpoint): Promise<string[]> {
  return (await hostAddresses(endpoint)).filter((address) => !NON_PUBLIC.has(address)).sort();
}
