/** What this machine does outside the sandbox, to show that a silent target was there to be reached. */
import { randomBytes } from "node:crypto";
import { createSocket } from "node:dgram";
import { Resolver } from "node:dns/promises";
import { once } from "node:events";
import { type AddressInfo, connect, createServer, isIPv6 } from "node:net";
import { readIfPresent } from "../system/home.js";
import { poll } from "../system/poll.js";
import type { Attempt } from "./agent.js";

const PATIENCE_MS = 3000;
const CONTROL_PACE = { seconds: PATIENCE_MS / 1000, firstPauseMs: 2, longestPauseMs: 50 };

export const nonce = (): string => `sandfleet-${randomBytes(6).toString("hex")}`;

/** Whether the target answers this machine. `address` may be a name. */
export async function answersHere({ protocol, address, port, payload }: Attempt): Promise<boolean> {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  if (protocol === "tcp") {
    const socket = connect({ host: address, port });
    return once(socket, "connect", { signal })
      .then(Boolean, () => false)
      .finally(() => socket.destroy());
  }
  const socket = createSocket(isIPv6(address) ? "udp6" : "udp4");
  socket.send(payload ?? "", port, address, (error) => error && socket.emit("error", error));
  return once(socket, "message", { signal })
    .then(Boolean, () => false)
    .finally(() => socket.close());
}

export function resolvesHere(name: string): Promise<boolean> {
  return new Resolver({ timeout: PATIENCE_MS, tries: 1 }).resolve4(name).then(Boolean, () => false);
}

/**
 * Whether a query for `label` reached the name server that keeps `log`. Undefined if a later query from this
 * machine does not show there either, since the log then proves nothing.
 */
export async function queryArrived(log: string, label: string, domain: string): Promise<boolean | undefined> {
  const control = nonce();
  await resolvesHere(`${control}.${domain}`);
  return poll(CONTROL_PACE, () => {
    const text = readIfPresent(log) ?? "";
    if (text.includes(label)) return true;
    return text.includes(control) ? false : undefined;
  });
}

/** Listens on all of this machine's addresses for the length of a verification, as a service of the host would. */
export class HostListener {
  private readonly heard = new Set<string>();
  private readonly tcp = createServer((socket) => socket.on("error", () => {}).destroy());
  private readonly udp = createSocket("udp4");

  static async open(): Promise<HostListener> {
    const listener = new HostListener();
    listener.udp.on(
      "message",
      (message) => listener.heard.size < 10_000 && listener.heard.add(`${message}`.slice(0, 64)),
    );
    await Promise.all([once(listener.tcp.listen(0), "listening"), once(listener.udp.bind(0), "listening")]);
    return listener;
  }

  get tcpPort(): number {
    return (this.tcp.address() as AddressInfo).port;
  }

  get udpPort(): number {
    return this.udp.address().port;
  }

  /** Whether a datagram with this text has arrived. Undefined if not even one that this machine sends after it does. */
  async received(text: string): Promise<boolean | undefined> {
    const control = nonce();
    this.udp.send(control, this.udpPort, "127.0.0.1");
    return poll(CONTROL_PACE, () => (this.heard.has(control) ? this.heard.has(text) : undefined));
  }

  close(): void {
    this.tcp.close();
    this.udp.close();
  }
}
