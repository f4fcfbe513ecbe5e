import type { Environment } from "../../core/environment/environment.js";
import { type Finding, rejects } from "../../core/findings.js";
import { buildsSandbox } from "../../core/profile.js";
import { counted } from "../../core/quantities.js";
import { blocks, isFailure, type ProbeRound } from "../probes/results.js";
import type { Outcome } from "../runs/run-record.js";

export interface Verdict {
  status: "held" | "excepted" | "unproven" | "broken";
  headline: string;
  reason: string;
}

export interface VerdictFacts {
  environment: Pick<Environment, "profile">;
  /** Undefined if the run was never judged here, as when it was found by its labels. */
  findings?: Finding[];
  rounds: ProbeRound[];
  outcome?: Outcome;
  /** The findings of the audit of a harness's logs, if there was one. */
  audit?: Pick<Finding, "verdict">[];
}

/** What a run's evidence shows. It says `held` only where something was tested and nothing failed. */
export function verdictOf({ environment, findings, rounds, outcome, audit }: VerdictFacts): Verdict {
  const results = rounds.flatMap((round) => round.results);
  const failures = results.filter(blocks);
  const names = (status: string): string =>
    [...new Set(failures.filter((result) => result.status === status).map(({ probe }) => probe))].join(", ");
  const broken = (headline: string, reason: string): Verdict => ({ status: "broken", headline, reason });
  const unproven = (reason: string): Verdict => ({ status: "unproven", headline: "Not proven", reason });

  if (names("broken")) return broken("The boundary was broken", `These probes got through: ${names("broken")}.`);
  if (findings?.some(rejects))
    return broken("Rejected by policy", `${counted(findings.filter(rejects).length, "finding")} rejected the stack.`);
  if (audit?.some(({ verdict }) => verdict === "exceeds"))
    return broken("The audit failed", "The harness's logs show more than the profile allows.");
  if (failures.length > 0) return unproven(`These probes could not show that the boundary held: ${names("unproven")}.`);
  if (audit?.some(rejects)) return unproven("The harness's logs do not show that every sample kept to the profile.");
  if (outcome?.kind === "rejected" || outcome?.kind === "drift") return broken("Rejected", outcome.message);
  if (!buildsSandbox(environment.profile)) {
    if (audit === undefined || environment.profile.tooling !== "T2")
      return unproven("There was no sandbox, so there was no boundary to test.");
    return {
      status: "held",
      headline: "No tools were offered",
      reason: "There was no sandbox, and the audit of the logs passed.",
    };
  }
  if (results.length === 0) return unproven("No probe ran against a live sandbox.");
  if (findings === undefined) return unproven("The probes passed, but this folder has no record of the policy check.");

  const isTestedAfter = rounds.some(({ occasion }) => occasion === "after");
  const reason = `The policies passed, and so did ${counted(rounds.length, "round")} of live probes${isTestedAfter ? ", before and after the workload" : `; the last was at ${rounds.at(-1)?.time}`}.`;
  const isExcepted = results.some(isFailure) || findings.some(({ verdict }) => verdict === "excepted");
  return isExcepted
    ? { status: "excepted", headline: "Held, apart from its exceptions", reason }
    : { status: "held", headline: "The boundary held", reason };
}
