import fc from "fast-check";
import { expect, test } from "vitest";
import { type Allowance, covers, excessOf } from "../../../policy-packs/rules/ec2/iam/compare.js";
import { readPolicy } from "../../../policy-packs/rules/ec2/iam/document.js";
import { policy } from "./stack.js";

type Written = { Effect: string } & Partial<Record<"Action" | "NotAction" | "Resource" | "NotResource", string[]>>;

const words = (length: number): string[] =>
  length === 0 ? [""] : ["", ...words(length - 1).flatMap((rest) => ["a", "b", "z"].map((letter) => letter + rest))];
const RESOURCES = words(4);
const ACTIONS = ["s:get", "s:getall", "s:put", "s:new", "t:get"];

const expression = (pattern: string, flags = "") =>
  new RegExp(`^${pattern.replaceAll("*", ".*").replaceAll("?", ".")}$`, flags);
const matching = (patterns: string[], all: string[], flags = "") =>
  patterns.flatMap((pattern) => all.filter(RegExp.prototype.test, expression(pattern, flags)));

/** IAM's evaluation, by listing every request of a small world. */
function requestsOf(statements: Written[]) {
  const side = (all: string[], plain?: string[], negated?: string[], flags = "") => {
    const named = new Set(matching(plain ?? negated ?? [], all, flags));
    return all.filter((item) => named.has(item) === (plain !== undefined));
  };
  const under = (effect: string) =>
    statements
      .filter(({ Effect }) => Effect === effect)
      .flatMap(({ Action, NotAction, Resource, NotResource }) => {
        const resources = side(RESOURCES, Resource, NotResource);
        return side(ACTIONS, Action, NotAction, "i").flatMap((action) =>
          resources.map((resource) => `${action} ${resource}`),
        );
      });
  const denied = new Set(under("Deny"));
  return new Set(under("Allow").filter((request) => !denied.has(request)));
}

function isPassed(written: Written[], ceiling: Allowance[]) {
  const statements = readPolicy(policy(...written));
  if (typeof statements === "string") throw new Error(statements);
  return statements.every((statement) => excessOf(statement, statements, ceiling).length === 0);
}

function isWithin(written: Written[], ceiling: Allowance[]) {
  const most = requestsOf(
    ceiling.map(({ actions, resources }) => ({ Effect: "Allow", Action: actions, Resource: resources })),
  );
  return [...requestsOf(written)].every((request) => most.has(request));
}

const some = <Item>(item: fc.Arbitrary<Item>) => fc.array(item, { minLength: 1, maxLength: 2 });
const spelt = (...letters: string[]) => fc.string({ unit: fc.constantFrom(...letters), minLength: 1, maxLength: 3 });
const pattern = spelt("a", "b", "*", "*", "?");
const ceilings = fc.array(fc.record({ actions: some(fc.constantFrom("s:Get", "s:Put")), resources: some(pattern) }), {
  minLength: 1,
  maxLength: 4,
});
const statements = fc
  .tuple(
    fc.constantFrom("Allow", "Allow", "Deny"),
    fc.constantFrom("Action", "Action", "Action", "NotAction"),
    some(fc.constantFrom("s:get", "S:GET", "s:Put", "s:put", "s:get*", "s:?ut", "*")),
    fc.constantFrom("Resource", "Resource", "Resource", "NotResource"),
    some(pattern),
  )
  .map(
    ([Effect, actionKey, actions, resourceKey, resources]): Written => ({
      Effect,
      [actionKey]: actions,
      [resourceKey]: resources,
    }),
  );

test("a pattern that covers another matches all that it matches", () => {
  fc.assert(
    fc.property(
      pattern,
      pattern,
      (outer, inner) =>
        !covers(outer, inner) || matching([inner], RESOURCES).every(RegExp.prototype.test, expression(outer)),
    ),
    { numRuns: 1000 },
  );
});

test("a policy that passes allows no request beyond the ceiling", () => {
  let passed = 0;
  fc.assert(
    fc.property(fc.array(statements, { minLength: 1, maxLength: 3 }), ceilings, (written, ceiling) => {
      if (!isPassed(written, ceiling)) return true;
      if (written.some(({ Effect }) => Effect === "Allow")) passed++;
      return isWithin(written, ceiling);
    }),
    { numRuns: 2000 },
  );
  expect(passed).toBeGreaterThan(10);
});

test("on whole actions and resources it agrees with the evaluator exactly", () => {
  const literal = fc.record({
    Effect: fc.constantFrom("Allow", "Deny"),
    Action: some(fc.constantFrom("s:get", "S:PUT", "t:get")),
    Resource: some(spelt("a", "b")),
  });
  fc.assert(
    fc.property(
      fc.array(literal, { minLength: 1, maxLength: 3 }),
      ceilings,
      (written, ceiling) => isPassed(written, ceiling) === isWithin(written, ceiling),
    ),
    { numRuns: 300 },
  );
});

test.each([
  ["{", "not JSON"],
  ['{"Statement":[{"Effect":"allow","Action":"*"}]}', "Effect"],
  ['{"Statement":[{"Effect":"Allow","action":"*"}]}', "a key"],
  ['{"Statement":[{"Effect":"Allow","Action":"a","NotAction":"b"}]}', "both"],
  ['{"Statement":{"Effect":"Allow","Action":[{"Ref":"x"}]}}', "not text"],
])("%s is not read", (text, why) => expect(readPolicy(text)).toContain(why));
