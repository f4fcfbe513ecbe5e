/** Whose resources these are, and for how long. It is written on every resource, so that a run can be found again. */
export interface Ownership {
  /** Lower-case letters, digits and hyphens; unique among the runs that share a back end. */
  run: string;
  owner: string;
  /** ISO 8601. A stack that is deployed again and again has `ttlSeconds` instead, so that its labels do not change. */
  expires?: string;
  /** Counted from each resource's creation. */
  ttlSeconds?: number;
  /** The process that will end the run, as `machine.boot.pid.start`. Absent when the run outlives its process. */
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
  /** On the gateway that serves a sandbox during setup, in place of `sandbox`. */
  setup: "sandfleet.setup",
  /** A container that is created from an image's id no longer knows the image's name. */
  image: "sandfleet.image",
  /** The bytes that a container may write. */
  disk: "sandfleet.disk",
} as const;

/** The ownership that labels record; undefined for a stranger's resource. `created` dates a bare time limit. */
export function readOwnership(
  labels: Readonly<Record<string, string | undefined>>,
  created: Date,
): Ownership | undefined {
  const [run, owner, ttl] = [labels[LABELS.run], labels[LABELS.owner], Number(labels[LABELS.ttl])];
  if (labels[LABELS.format] !== "1" || run === undefined || owner === undefined || !isRunId(run)) return undefined;
  const byTtl = ttl > 0 && ttl < 1e9 ? new Date(created.getTime() + ttl * 1000).toISOString() : undefined;
  return { run, owner, expires: labels[LABELS.expires] ?? byTtl, holder: labels[LABELS.holder] };
}

/** A run id becomes a folder's and a stack's name, so one that comes from outside is checked first. */
export function isRunId(text: string): boolean {
  return /^[a-z][a-z0-9-]{0,62}$/.test(text);
}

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
