import type { Ceiling } from "../../../../core/ceiling.js";
import type { Graph } from "../../../graph.js";
import { advice, always, exceeds, type Observation, type Rule, unproven } from "../../../rule.js";
import { isUnset } from "../../../values.js";
import { linked } from "../links.js";
import { KMS_KEY, KMS_KEY_POLICY } from "../types.js";
import { GUEST_KEY_ACTIONS } from "./ceilings.js";
import { readPolicy, requires, type Statement } from "./document.js";
import { type PolicyPlace, unreadPolicy } from "./judge-policy.js";
import { judgeCallers, mayIncludeGuests } from "./principals.js";

function* judgeStatement(
  graph: Graph,
  ceiling: Ceiling,
  place: PolicyPlace,
  statement: Statement,
): Generator<Observation> {
  const { resource, path } = place;
  const { label, actions, conditions, principals = {} } = statement;
  if (Object.keys(principals).join() === "Service") {
    const namesSource = conditions.some(({ key }) => /^(aws:source(account|arn)$|kms:encryptioncontext:)/.test(key));
    const message = `${label} lets a service use the key on any account's behalf`;
    if (!namesSource) yield advice(resource, path, message, "Add a condition that aws:SourceAccount is this account.");
    return;
  }
  yield* judgeCallers(graph, ceiling, place, statement, "opens the key beyond this account");
  // Through another service, a guest can use a key only for what it may do in that service.
  const isThroughService = requires(statement, ["kms:ViaService"], () => true);
  const isWithinGuests =
    !actions.negated &&
    actions.patterns.every((action) => GUEST_KEY_ACTIONS.some((own) => own.toLowerCase() === action));
  if (mayIncludeGuests(graph, statement) && !isThroughService && !isWithinGuests)
    yield exceeds(resource, path, `${label} lets a guest do more with the key than ${GUEST_KEY_ACTIONS.join(" and ")}`);
}

export const keyAccess: Rule = {
  id: "ec2-iam-key-policy",
  axis: "iam",
  requirement:
    "A KMS key's policy admits only this account and AWS's services, and lets a guest do no more than encrypt and decrypt.",
  fix: "Remove the statement. A key with no policy is open to this account's own policies alone.",
  appliesTo: always,

  *check(graph, ceiling) {
    for (const resource of graph.ofType(KMS_KEY, KMS_KEY_POLICY).filter(({ props }) => !isUnset(props.policy))) {
      const place = { resource, path: "policy" };
      if (resource.type === KMS_KEY_POLICY && !linked(graph, resource, "keyId", KMS_KEY))
        yield unproven(resource, "keyId", "the key is not in this stack", "Create the key in the same stack.");
      const statements = readPolicy(resource.props.policy);
      if (typeof statements === "string") {
        yield unreadPolicy(place, statements);
        continue;
      }
      for (const statement of statements.filter(({ effect }) => effect === "Allow"))
        yield* judgeStatement(graph, ceiling, place, statement);
    }
  },
};
