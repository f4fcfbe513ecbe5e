/** Proxmox has no labels. A VM keeps them in its description, which a clone has from its first moment; a vnet in its alias. */
import { isRunId, LABELS } from "../../ownership.js";

export type Labels = Record<string, string>;

export const VM_TAG = "sandfleet";

export const PROXMOX_LABELS = {
  /** The VM's lines of /etc/hosts. */
  hosts: "sandfleet.hosts",
  /** Marks a template for a harness, and those of its clones that have not been adopted. */
  template: "sandfleet.template",
  /** The size of the shared gateway's log when a harness's sample began. */
  logStart: "sandfleet.log-start",
} as const;

export function describeVm(labels: Labels): string {
  return JSON.stringify(labels);
}

/** Empty for a stranger's VM. */
export function labelsOfVm(description: unknown): Labels {
  try {
    const entries = Object.entries(JSON.parse(`${description}`));
    return Object.fromEntries(entries.filter((entry): entry is [string, string] => typeof entry[1] === "string"));
  } catch {
    return {};
  }
}

/** The provider allows an alias 256 letters, digits, spaces and `()._-`. So it keeps only what `reap` needs. */
export function vnetAlias(labels: Labels, network: string): string {
  const expiresMs = Date.parse(labels[LABELS.expires] ?? "");
  const expires = Number.isNaN(expiresMs) ? undefined : `${Math.ceil(expiresMs / 1000)}`;
  const words = [VM_TAG, labels[LABELS.run], labels[LABELS.profile], expires, network];
  return words.map((word = "-") => word.replace(/[^\w.-]/g, "_").slice(0, 80)).join(" ");
}

/** The time is in seconds since 1970, or, in version 1 of the alias, an ISO time. */
export function labelsOfVnet(alias: unknown): Labels {
  const [mark, run = "", profile = "", time = "-"] = `${alias}`.split(" ");
  if (mark !== VM_TAG || !isRunId(run) || !/^T\d\.H\d\.N\d$/.test(profile)) return {};
  const labels = { [LABELS.format]: "1", [LABELS.run]: run, [LABELS.owner]: "unknown", [LABELS.profile]: profile };
  const expires = /^\d{1,12}$/.test(time) ? new Date(Number(time) * 1000).toISOString() : time;
  return time === "-" ? labels : { ...labels, [LABELS.expires]: expires };
}
