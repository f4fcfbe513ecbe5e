import type { Resource } from "../../../graph.js";
import { exceeds, type Observation, unproven } from "../../../rule.js";
import { type Allowance, excessOf } from "./compare.js";
import { readPolicy, type Statement } from "./document.js";

/** Where a policy is written. */
export interface PolicyPlace {
  resource: Resource;
  path: string;
}

const MOST_SHOWN = 3;

export const causeAt = ({ resource, path }: PolicyPlace): string => `policy ${resource.urn} ${path}`;

/** Every rule that needs this policy has the same cause. */
export function unreadPolicy(place: PolicyPlace, why: string): Observation {
  const fix =
    "Write valid JSON that is not secret. A preview cannot show a policy that is built from an output such as `bucket.arn`: build the ARNs from names, or check `pulumi stack export`, which shows it.";
  return { ...unproven(place.resource, place.path, why, fix), cause: causeAt(place) };
}

/** One finding for each statement that allows `whom` more than the ceiling for that statement. */
export function* judgePolicy(
  { resource, path }: PolicyPlace,
  policy: unknown,
  whom: string,
  ceilingFor: (statement: Statement) => Allowance[],
): Generator<Observation> {
  const statements = readPolicy(policy);
  if (typeof statements === "string") return yield unreadPolicy({ resource, path }, statements);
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
