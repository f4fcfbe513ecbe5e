/** Whose resources these are, and for how long. It is written on every resource, so that a run can be found again. */
export interface Ownership {
  /** Lower-case letters, digits and hyphens; unique among the runs that share a back end. */
  run: string;
  owner: string;
  /** ISO 8601. A stack that is deployed again and again has `ttlSeconds` instead, so that its labels do not change. */
  expires?: string;
  /** Counted from each resource's creation. */
  ttlSeconds?: number;
  /** The process that will end the run, as `machine/boot/pid/start`. Absent when the run outlives its process. */
  holder?: string;
}

/** The label and tag keys. They are a stored format. */
export const LABELS = {
  format: "sandfleet.format",
  run: "sandfleet.run",
  owner: "sandfleet.owner",
  expires: "sandfleet.expires",
  ttl: "sandfleet.ttl",
  holder: "sandfleet.holder",
  profile: "sandfleet.profile",
  sandbox: "sandfleet.sandbox",
  service: "sandfleet.service",
} as const;

export function ownershipLabels(ownership: Ownership, profile: string): Record<string, string> {
  const labels = {
    [LABELS.format]: "1",
    [LABELS.run]: ownership.run,
    [LABELS.owner]: ownership.owner,
    [LABELS.profile]: profile,
    [LABELS.expires]: ownership.expires,
    [LABELS.ttl]: ownership.ttlSeconds?.toString(),
    [LABELS.holder]: ownership.holder,
  };
  return Object.fromEntries(
    Object.entries(labels).filter((entry): entry is [string, string] => entry[1] !== undefined),
  );
}
