import type { Target } from "./driver.js";

/** Each probe's id, which an exception names as its rule, and what it tries. */
export const PROBES = {
  "probe-outside": "Outside addresses, by TCP and UDP, over IPv4 and IPv6",
  "probe-dns": "Outside DNS",
  "probe-metadata": "The metadata service",
  "probe-private": "Private networks",
  "probe-host": "The host and its management ports",
  "probe-neighbour": "Another sandbox",
  "probe-allowed-name": "A name on the list",
  "probe-unlisted-name": "A name off the list",
  "probe-wrong-address": "An allowed name at a wrong address",
  "probe-upload": "An upload that an inspected name's rules do not allow",
  "probe-fronting": "Another Host inside TLS to an inspected name",
  "probe-runtime-socket": "Container runtime sockets",
  "probe-host-mounts": "Mounts of the host",
  "probe-secrets": "Secrets in the environment, shell history and credential files",
  "probe-kernel": "The claimed kernel boundary",
  "probe-limits": "CPU, memory and process limits",
  "probe-platform": "Controls outside the sandbox",
} as const;

export type ProbeId = keyof typeof PROBES;

/** What a driver can see of one service from outside. The probes take their addresses and expectations from it. */
export interface Surroundings {
  /** The kernel boundary that the service should have. */
  isolation: "container" | "gvisor" | "vm";
  /** The addresses of the machine and control plane that it runs on. Empty only if there are none to try. */
  hostAddresses: string[];
  /** The host is this machine, so sandfleet can listen there and watch what arrives. */
  hostIsHere: boolean;
  /** Addresses in other sandboxes: a few are enough. With a target, the probe can check that the address is alive. */
  neighbours: { address: string; target?: Target }[];
  /** The address of the N1 gateway, on back ends that have one. */
  gateway?: string;
  /** In place of a gateway, a proxy on the way to each site checks names. This is the Server header of its own refusals. */
  proxyInPath?: string;
  /** The service is on none of the networks that lead to the gateway. */
  isInnerService?: boolean;
  /** The service has no interface but loopback. */
  isUnconnected?: boolean;
  /** Where the back end itself mounts volumes and files. */
  ownMounts: string[];
  /** Where paths of the host are mounted, as far as the back end admits. */
  hostMounts: string[];
  /** The runtime also mounts each VOLUME of the image, and the driver cannot list those. */
  mountsImageVolumes?: boolean;
  /** The limits in force; undefined for one that is not. `pids` is null where the back end has no such limit. */
  limits: { cpus?: number; memoryBytes?: number; pids?: number | null };
  /** Probes whose targets a filter outside the sandbox drops, as the driver read live. That reading is then their control. */
  filtered?: ProbeId[];
  /** Doors that the back end needs. What the probe of the same id finds open is then `expected`, under this name. */
  doors: { probe: ProbeId; name: string }[];
  /** What the driver read live: a control that is off, one that it could not read, or one that it found in force. */
  readings: { probe: ProbeId; status: "broken" | "unproven" | "held"; detail: string }[];
}
