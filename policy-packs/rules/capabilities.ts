/** Linux capabilities, as container runtimes name them. */
const TAKEOVER = new Set(["ALL", "SYS_ADMIN", "SYS_MODULE", "SYS_RAWIO", "DAC_READ_SEARCH"]);

export function canonicalCapability(name: string): string {
  return name.toUpperCase().replace(/^CAP_/, "");
}

/** Whether the capability is enough to take the host over. */
export function givesHost(name: string): boolean {
  return TAKEOVER.has(canonicalCapability(name));
}
