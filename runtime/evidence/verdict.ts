/** What a run's evidence shows. It says `held` only where everything that was expected was seen, and none of it failed. */
import { rejects } from "../../core/findings.js";
import { buildsSandbox } from "../../core/profile.js";
import { counted } from "../../core/quantities.js";
import { blocks, isFailure, type ProbeResult } from "../probes/results.js";
import { type Expected, type MissingEvidence, missingEvidence, type Seen } from "./missing.js";

export interface RunVerdict {
  status: "held" | "excepted" | "unproven" | "broken";
  headline: string;
  reason: string;
  /** What was expected and not seen. The first release's manifests lack this. */
  missing?: MissingEvidence[];
}

type Conclusion = Omit<RunVerdict, "missing">;

const MOST_NAMED = 3;

const broken = (headline: string, reason: string): Conclusion => ({ status: "broken", headline, reason });
const unproven = (reason: string, headline = "Not proven"): Conclusion => ({ status: "unproven", headline, reason });

function probeNames(results: ProbeResult[]): string {
  return [...new Set(results.map(({ probe }) => probe))].join(", ");
}

/** What was seen to fail, whatever else is missing. */
function failureIn({ findings, rounds, audit, outcome }: Seen): Conclusion | undefined {
  const failures = rounds.flatMap(({ results }) => results).filter((result) => blocks(result) && !result.isStopped);
  const breaches = failures.filter(({ status }) => status === "broken");
  const rejections = findings?.filter(rejects) ?? [];

  if (breaches.length > 0)
    return broken("The boundary was broken", `These probes got through: ${probeNames(breaches)}.`);
  if (rejections.length > 0)
    return broken("Rejected by policy", `${counted(rejections.length, "finding")} rejected the stack.`);
  if (audit?.findings.some(({ verdict }) => verdict === "exceeds"))
    return broken("The audit failed", "The harness's logs show more than the profile allows.");
  if (failures.length > 0)
    return unproven(`These probes could not show that the boundary held: ${probeNames(failures)}.`);
  if (audit?.findings.some(rejects))
    return unproven("The harness's logs do not show that every sample kept to the profile.");
  if (outcome?.kind === "rejected" || outcome?.kind === "drift") return broken("Rejected", outcome.message);
  return undefined;
}

/** Says how far the boundary is known to have held. */
function incomplete(missing: MissingEvidence[], { rounds }: Seen): Conclusion {
  const kinds = new Set(missing.map(({ kind }) => kind));
  const lacksOnly = (...some: MissingEvidence["kind"][]): boolean => [...kinds].every((kind) => some.includes(kind));
  const rest = missing.length > MOST_NAMED ? [`and ${missing.length - MOST_NAMED} more`] : [];
  const reason = `Missing: ${[...missing.slice(0, MOST_NAMED).map(({ what }) => what), ...rest].join("; ")}.`;

  if (lacksOnly("egress-log")) return unproven(reason, "The probes passed, but the egress log is not whole");
  if (lacksOnly("audit", "egress-log")) return unproven(reason, "The probes passed, but the tools were not audited");
  if (!lacksOnly("last-round", "audit", "egress-log")) return unproven(reason);
  const isStartOnly = rounds.every(({ occasion }) => occasion === "before");
  return unproven(
    reason,
    `Held ${isStartOnly ? "at the start" : `until ${rounds.at(-1)?.time}`}, and not tested at the end`,
  );
}

function conclude(expected: Expected, seen: Seen, missing: MissingEvidence[]): Conclusion {
  const failure = failureIn(seen);
  if (failure) return failure;
  if (!buildsSandbox(expected.profile)) {
    if (missing.length > 0 || expected.profile.tooling !== "T2")
      return unproven("There was no sandbox, so there was no boundary to test.");
    const reason = "There was no sandbox, and the audit of the logs passed.";
    return { status: "held", headline: "No tools were offered", reason };
  }
  if (missing.length > 0) return incomplete(missing, seen);

  const { rounds, findings = [], audit } = seen;
  const reason = `The policies passed, and so did ${counted(rounds.length, "round")} of live probes, before and after the workload.`;
  const isExcepted =
    rounds.some(({ results }) => results.some(isFailure)) ||
    [...findings, ...(audit?.findings ?? [])].some(({ verdict }) => verdict === "excepted");
  return isExcepted
    ? { status: "excepted", headline: "Held, apart from its exceptions", reason }
    : { status: "held", headline: "The boundary held", reason };
}

export function verdictOf(expected: Expected, seen: Seen): RunVerdict {
  const missing = missingEvidence(expected, seen);
  return { ...conclude(expected, seen, missing), missing };
}
