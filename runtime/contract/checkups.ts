import { InfrastructureError, messageOf, RejectedError, SandfleetError } from "../../core/errors.js";
import { progress } from "../system/progress.js";
import type { Checkup } from "./driver.js";

export type CheckResult = Omit<Checkup, "name">;

/** A check that throws is a problem, with the error's own fix if it has one. */
export async function checked(name: string, check: () => CheckResult | Promise<CheckResult>): Promise<Checkup> {
  try {
    return { name, ...(await check()) };
  } catch (error) {
    const [problem] = error instanceof SandfleetError ? error.problems : [];
    const message = problem ? [problem.file, problem.message].filter(Boolean).join(": ") : messageOf(error);
    return {
      name,
      status: "problem",
      message,
      fix: problem?.fix ?? "Remove the cause, and run `sandfleet doctor` again.",
    };
  }
}

/** Throws the problems among a driver's checks, and prints its advice. */
export function requireHealthy(checks: Checkup[]): void {
  for (const { message, fix } of checks.filter(({ status }) => status === "advice"))
    progress.say(`advice: ${message} ${fix ?? ""}`);
  const failed = checks.filter(({ status }) => status === "problem");
  const problems = failed.map(({ message, fix = "Run `sandfleet doctor ENV`." }) => ({ message, fix }));
  if (failed.some(({ isBoundary }) => isBoundary)) throw new RejectedError(problems);
  if (failed.length > 0) throw new InfrastructureError(problems);
}
