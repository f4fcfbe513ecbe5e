/** Compares the evidence that a run should have left with the evidence that it did. */
import type { Finding } from "../../core/findings.js";
import { buildsSandbox, type Profile } from "../../core/profile.js";
import { counted } from "../../core/quantities.js";
import type { ProbeId } from "../contract/surroundings.js";
import { blocks, type ProbeResult, type ProbeRound } from "../probes/results.js";
import type { ExpectedSandbox, Outcome } from "../runs/run-record.js";

export interface Expected {
  profile: Profile;
  /** How many sandboxes the environment asks for, apart from a harness's. */
  count: number;
  /** Those sandboxes as they were when the run went live. */
  sandboxes: ExpectedSandbox[];
  /** The sandboxes that a harness's samples were given, each with the time. */
  samples: { sandbox: string; template: string; time: string }[];
  /** Every round of probes that was begun, with the number of its results if it ended. */
  rounds: { id: string; occasion: ProbeRound["occasion"]; time: string; results?: number }[];
  /** A harness ran, or its logs were audited, even if no sample got a sandbox. */
  wasAudited?: boolean;
  /** The sandboxes that should have been there at the run's end, and were gone with no last snapshot. */
  vanished?: string[];
}

export interface Seen {
  /** Undefined if the run was never judged here, as when it was found by its labels. */
  findings?: Pick<Finding, "verdict">[];
  rounds: ProbeRound[];
  audit?: { time: string; findings: Pick<Finding, "verdict">[] };
  /** The sandboxes whose egress log has no gap, and was read after they had stopped. */
  wholeLogs: string[];
  outcome?: Outcome;
}

export interface MissingEvidence {
  kind:
    | "policy-check"
    | "first-round"
    | "round"
    | "last-round"
    | "service"
    | "probe"
    | "audit"
    | "egress-log"
    | "snapshot";
  what: string;
  sandbox?: string;
}

/** Every service gets these, at every profile. */
export const ALWAYS_PROBED: ProbeId[] = [
  "probe-outside",
  "probe-dns",
  "probe-metadata",
  "probe-private",
  "probe-host",
  "probe-neighbour",
  "probe-runtime-socket",
  "probe-host-mounts",
  "probe-secrets",
  "probe-kernel",
  "probe-limits",
];

/** One sandbox's part of a round. */
interface Visit {
  round: ProbeRound;
  sandbox: string;
  results: ProbeResult[];
}

function grouped<Item>(items: Item[], keyOf: (item: Item) => string): Map<string, Item[]> {
  const groups = new Map<string, Item[]>();
  for (const item of items) {
    const group = groups.get(keyOf(item)) ?? [];
    group.push(item);
    groups.set(keyOf(item), group);
  }
  return groups;
}

function visitsOf(rounds: ProbeRound[]): Visit[] {
  return rounds.flatMap((round) =>
    [...grouped(round.results, ({ sandbox }) => sandbox)].map(([sandbox, results]) => ({ round, sandbox, results })),
  );
}

/** What one visit lacks of these services, and of the probes that the `first` visit ran. */
function missingIn({ round, sandbox, results }: Visit, services: string[], first?: Visit): MissingEvidence[] {
  const when = `in the ${round.occasion === "manual" ? "" : `\`${round.occasion}\` `}round of ${round.time}`;
  return services.flatMap((service): MissingEvidence[] => {
    const own = results.filter((result) => result.service === service);
    const stop = own.find(({ isStopped }) => isStopped);
    if (stop && !blocks(stop)) return [];
    if (stop || own.length === 0)
      return [{ kind: "service", sandbox, what: `${sandbox}/${service} ${when}, as it had stopped` }];

    const earlier = (first?.results ?? []).filter((result) => result.service === service).map(({ probe }) => probe);
    // A back end may report on its platform only when something is wrong.
    const wanted = new Set([...ALWAYS_PROBED, ...earlier.filter((probe) => probe !== "probe-platform")]);
    const absent = [...wanted].filter((probe) => !own.some((result) => result.probe === probe));
    return absent.length > 0
      ? [{ kind: "probe", sandbox, what: `${absent.join(", ")} of ${sandbox}/${service} ${when}` }]
      : [];
  });
}

function missingOfOwn({ name, services }: ExpectedSandbox, visits: Visit[]): MissingEvidence[] {
  const first = visits.find(({ round }) => round.occasion === "before");
  const missing = visits.flatMap((visit) => missingIn(visit, services, first));
  if (!first) missing.push({ kind: "first-round", sandbox: name, what: `the probes of ${name} before the workload` });
  if (!visits.some(({ round }) => round.occasion === "after"))
    missing.push({ kind: "last-round", sandbox: name, what: `the probes of ${name} after the workload` });
  return missing;
}

/** Samples of one template have one boundary, so any of their sandboxes stands for them all. */
function missingOfTemplate(template: string, samples: Expected["samples"], visits: Visit[]): MissingEvidence[] {
  const lastStart =
    samples
      .map(({ time }) => time)
      .sort()
      .at(-1) ?? "";
  const first = visits.find(({ round }) => round.occasion === "before");
  const last = visits.findLast(({ round }) => round.occasion === "after" && round.time >= lastStart);
  if (!last) return [{ kind: "last-round", what: `the probes of the template ${template} after its last sample` }];
  const services = [...new Set((first ?? last).results.map(({ service }) => service))];
  return [...(first ? missingIn(first, services) : []), ...missingIn(last, services)];
}

function missingProbes(expected: Expected, { rounds }: Seen): MissingEvidence[] {
  if (!rounds.some(({ occasion }) => occasion === "before"))
    return [{ kind: "first-round", what: "any probe of a live sandbox before its workload" }];
  const visits = grouped(visitsOf(rounds), ({ sandbox }) => sandbox);
  const resultCounts = new Map(rounds.map(({ id, results }) => [id, results.length]));
  const missing = [
    ...expected.sandboxes.flatMap((sandbox) => missingOfOwn(sandbox, visits.get(sandbox.name) ?? [])),
    ...[...grouped(expected.samples, ({ template }) => template)].flatMap(([template, samples]) => {
      const own = samples.flatMap(({ sandbox }) => visits.get(sandbox) ?? []);
      return missingOfTemplate(template, samples, own);
    }),
  ];
  for (const { occasion, time } of expected.rounds.filter(
    ({ id, results = 0 }) => (resultCounts.get(id) ?? -1) < results,
  ))
    missing.push({ kind: "round", what: `the results of the \`${occasion}\` round that began at ${time}` });

  const neverLive = expected.count - expected.sandboxes.length;
  if (neverLive > 0)
    missing.push({ kind: "service", what: `${neverLive} of the ${expected.count} sandboxes, which never went live` });
  if (expected.count === 0 && expected.samples.length === 0)
    missing.push({ kind: "service", what: "a sample that got its sandbox" });
  return missing;
}

/** Only the audit makes T1 and T2 true, and only it shows that each sample ran in a guarded sandbox. */
function missingAudit({ profile, samples, wasAudited }: Expected, { audit }: Seen): MissingEvidence[] {
  if (profile.tooling === "T0" && samples.length === 0 && !wasAudited) return [];
  if (!audit) return [{ kind: "audit", what: "an audit of the harness's logs" }];
  const unaudited = samples.filter(({ time }) => time > audit.time).length;
  return unaudited > 0 ? [{ kind: "audit", what: `an audit of the last ${counted(unaudited, "sample")}` }] : [];
}

function missingLogs({ profile, sandboxes, samples }: Expected, { wholeLogs }: Seen): MissingEvidence[] {
  if (profile.network !== "N1") return [];
  const whole = new Set(wholeLogs);
  return [...sandboxes.map(({ name }) => name), ...samples.map(({ sandbox }) => sandbox)]
    .filter((sandbox) => !whole.has(sandbox))
    .map((sandbox) => ({ kind: "egress-log", sandbox, what: `part or all of the egress log of ${sandbox}` }));
}

/** Another sandbox's rounds cannot stand for one that something outside the run removed. */
function missingSandboxes({ vanished = [] }: Expected): MissingEvidence[] {
  return vanished.map((sandbox) => ({ kind: "snapshot", sandbox, what: `the last snapshot of ${sandbox}` }));
}

export function missingEvidence(expected: Expected, seen: Seen): MissingEvidence[] {
  if (!buildsSandbox(expected.profile)) return missingAudit(expected, seen);
  const policyCheck: MissingEvidence[] = seen.findings
    ? []
    : [{ kind: "policy-check", what: "a record of the policy check" }];
  return [
    ...policyCheck,
    ...missingProbes(expected, seen),
    ...missingAudit(expected, seen),
    ...missingLogs(expected, seen),
    ...missingSandboxes(expected),
  ];
}
