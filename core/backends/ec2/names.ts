/** Names that follow from a run's id alone, so that policies are known offline and a sweep needs no state. */
import { createHash } from "node:crypto";

/** What a subnet or group is for. The runner's policy lets it launch only into those for `samples`. */
export const USE_TAG = "sandfleet.use";
export const SAMPLES = "samples";
/** On EBS snapshots: the label that the life cycle gave the snapshot. */
export const SNAPSHOT_TAG = "sandfleet.snapshot";

/** Every object of the transfer bucket lies below this. inspect-ec2-sandbox adds no separator of its own. */
export const KEY_PREFIX = "run/";
/** Where the SSM agent writes the output of Inspect's commands, with the guest's role. `write_file` also holds Inspect's input. */
export const OUTPUT_KEYS: readonly string[] = ["exec", "write_file"].flatMap((folder) =>
  ["stdout", "stderr"].map((stream) => `${folder}/*/awsrunShellScript/0.awsrunShellScript/${stream}`),
);
/** What presigned URLs point to. */
export const TRANSFER_FOLDERS = ["read_file", "write_file", "transfer"] as const;

export const GATEWAY_LOG = "/var/log/sandfleet-gateway.log";
export const GATEWAY_INSTALL_LOG = "/var/log/sandfleet-install.log";

export const ROLE_PURPOSES = ["guest", "runner", "reaper", "logger"] as const;
export type RolePurpose = (typeof ROLE_PURPOSES)[number];

/** A bucket's name has 63 characters at most, and 13 of them go to the account. */
const LONGEST_STEM = 50;

export function stemOf(run: string): string {
  const whole = `sandfleet-${run}`;
  if (whole.length <= LONGEST_STEM) return whole;
  return `${whole.slice(0, LONGEST_STEM - 9)}-${createHash("sha256").update(run).digest("hex").slice(0, 8)}`;
}

/** An instance profile has its role's name, and the time limit's document and schedule have the reaper's. */
export function roleName(run: string, purpose: RolePurpose): string {
  return `${stemOf(run)}-${purpose}`;
}

export function bucketName(run: string, accountId: string): string {
  return `${stemOf(run)}-${accountId}`;
}

export function logGroupName(run: string, kind: "flows" | "queries"): string {
  // Below this prefix, log delivery needs no new entry in the account's size-limited resource policy.
  return `/aws/vendedlogs/${stemOf(run)}/${kind}`;
}

/** A tag's value in the characters that every AWS service takes, less the `=` that Inspect's plugin splits at. */
export function tagValue(text: string): string {
  return text.replace(/[^\p{L}\p{N} _.:/+@-]/gu, "_").slice(0, 256);
}

export function tagValues(labels: Record<string, string>): Record<string, string> {
  return Object.fromEntries(Object.entries(labels).map(([key, value]) => [key, tagValue(value)]));
}
