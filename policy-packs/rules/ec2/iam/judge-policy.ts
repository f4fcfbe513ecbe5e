import type { Resource } from "../../../graph.js";
import { exceeds, type Observation, unproven } from "../../../rule.js";
import { type Allowance, excessOf } from "./compare.js";
import { readPolicy, type Statement } from "./document.js";

/** Where a policy is written. */
export interface PolicyPlace {
  resource: Resource;
  path: string;
}

export const MAKE_IT_KNOWN =
  "Write valid JSON whose ARNs are built from names, so that it is known at preview, and not secret.";
const MOST_SHOWN = 3;

/** One finding for each statement that allows `whom` more than the ceiling for that statement. */
export function* judgePolicy(
  { resource, path }: PolicyPlace,
  policy: unknown,
  whom: string,
  ceilingFor: (statement: Statement) => Allowance[],
): Generator<Observation> {
  const statements = readPolicy(policy);
  if (typeof statements === "string") return yield unproven(resource, path, statements, MAKE_IT_KNOWN);
  for (const statement of statements) {
    const excess = excessOf(statement, statements, ceilingFor(statement));
    const more = excess.length > MOST_SHOWN ? ` and ${excess.length - MOST_SHOWN} more` : "";
    if (excess.length > 0)
      yield exceeds(
        resource,
        path,
        `${statement.label} allows ${whom} ${excess.slice(0, MOST_SHOWN).join(", ")}${more}`,
      );
  }
}
