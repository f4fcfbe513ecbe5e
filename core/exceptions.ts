import type { Exception } from "./findings.js";

/** Components name a sandbox's part `<sandbox>/<part>`; the part's name stands for it in every sandbox. */
export function partName(resource: string): string {
  return resource.slice(resource.lastIndexOf("/") + 1);
}

export function isExpired(exception: Exception, now: Date): boolean {
  return exception.expires < now.toISOString().slice(0, 10);
}

/** The exception in force for a rule or probe on a resource, if there is one. */
export function exceptionFor(
  exceptions: readonly Exception[],
  { rule, resource }: { rule: string; resource: string },
  now: Date,
): Exception | undefined {
  return exceptions.find(
    (exception) =>
      exception.rule === rule &&
      (exception.resource === resource || exception.resource === partName(resource)) &&
      !isExpired(exception, now),
  );
}
