/** The Linux capabilities that a container gets. */
import type { Profile } from "./profile.js";
import { isUnconnected, type Service } from "./service.js";

/** What root needs to install packages and to run a command as another user. */
export const MINIMAL_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID"];

/** Opens raw sockets. On a bridge their frames reach the host, whatever the routes say. */
export const NET_RAW = "NET_RAW";

export const DEFAULT_CAPABILITIES = [
  ...MINIMAL_CAPABILITIES,
  ...["AUDIT_WRITE", "MKNOD", "NET_BIND_SERVICE", NET_RAW, "SETFCAP", "SETPCAP", "SYS_CHROOT"],
];

export function capabilityName(name: string): string {
  return name.toUpperCase().replace(/^CAP_/, "");
}

export function isHardened({ harden = true }: Service, profile: Profile): boolean {
  return harden || profile.tooling === "T1";
}

export function withoutDropped(capabilities: readonly string[], { capDrop = [] }: Service): string[] {
  const dropped = capDrop.map(capabilityName);
  return dropped.includes("ALL") ? [] : capabilities.filter((name) => !dropped.includes(name));
}

function startingCapabilities(service: Service, profile: Profile): string[] {
  if (profile.tooling === "T1") return [];
  if (isHardened(service, profile)) return MINIMAL_CAPABILITIES;
  return DEFAULT_CAPABILITIES.filter((name) => name !== NET_RAW || isUnconnected(service));
}

export function capabilitiesOf(service: Service, profile: Profile): string[] {
  const kept = withoutDropped(startingCapabilities(service, profile), service);
  return [...new Set([...kept, ...(service.capAdd ?? []).map(capabilityName)])];
}
