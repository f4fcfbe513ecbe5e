import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { composeEnvironment } from "../../../core/compose/environment.js";
import { COMPOSE_KEYS } from "../../../core/compose/keys.js";
import { InputError } from "../../../core/errors.js";
import { parseProfile } from "../../../core/profile.js";
import { disk } from "../../../policy-packs/sources/disk.js";
import { check, exitStatusOf } from "../../../review/check.js";
import { isRejected, type Result } from "../../../review/review.js";
import { ForeignFileError, readSubject } from "../../../review/subject.js";
import { previewOf } from "../../../stacks/plan.js";
import { scratch } from "../../support/cli.js";
import { changed, cleanStack } from "../rules/docker/fixture.js";
import { type Files, inMemory, reviewOf } from "./memory.js";

/** `FUZZ_SEED=random` tries new inputs; a failure prints the seed that repeats it. */
const { FUZZ_SEED = "41", FUZZ_RUNS = "120" } = process.env;
const SEEDED = { seed: FUZZ_SEED === "random" ? undefined : Number(FUZZ_SEED), numRuns: Number(FUZZ_RUNS) };

/** Undefined for a clear refusal. Any other error is a crash, and so is a rule that could not run. */
async function outcome(files: Files): Promise<Result | undefined> {
  try {
    const result = await reviewOf(files, "T0.H1.N2");
    expect(result.findings.filter(({ message }) => message.includes("could not run"))).toEqual([]);
    return result;
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    for (const problem of error.problems)
      expect(problem).toMatchObject({ file: expect.any(String), fix: expect.any(String) });
    return undefined;
  }
}

const KEYS = [
  ...Object.values(COMPOSE_KEYS).flatMap(({ judged, harmless }) => [...judged, ...harmless]),
  ..."__proto__ constructor default source target type path file service limits config".split(" "),
];
const word = fc.constantFrom(
  "",
  "none",
  "host",
  "default",
  "bind",
  "a:b",
  "/:/x",
  "${A}",
  "${A:-$B}",
  "$",
  "a=b",
  "service:default",
  "..",
  "other.yaml",
);
const key = fc.constantFrom(...KEYS);
const junk = fc.anything({
  key,
  values: [word, fc.boolean(), fc.integer({ min: -1, max: 9 }), fc.constant(null)],
  maxDepth: 2,
  maxKeys: 3,
});
const fields = fc.dictionary(key, junk, { maxKeys: 2 });

test("no other key hides a privileged service", async () => {
  let judged = 0;
  const property = fc.asyncProperty(fields, fields, fields, async (own, base, top) => {
    const services = { default: { network_mode: "none", ...own, privileged: true } };
    const files = { "compose.yaml": { ...top, services }, "other.yaml": { services: { default: base } } };
    const result = await outcome(files);
    judged += Number(result !== undefined);
    if (result) expect([isRejected(result), result.effective.host]).toEqual([true, "H0"]);
    try {
      composeEnvironment("/project/compose.yaml", inMemory(files));
    } catch (error) {
      expect(error).toBeInstanceOf(InputError);
    }
  });
  await fc.assert(property, SEEDED);
  expect(judged).toBeGreaterThan(SEEDED.numRuns / 4);
});

test("whatever `network_mode` holds, only `none` closes the network", async () => {
  const property = fc.asyncProperty(fc.oneof(junk, fc.string()), async (mode) => {
    const result = await outcome({ "compose.yaml": { services: { default: { network_mode: mode } } } });
    // A service that shares its own network has none, and Docker refuses to start it.
    expect(result !== undefined && !isRejected(result)).toBe(mode === "none" || mode === "service:default");
  });
  await fc.assert(property, SEEDED);
});

/** Two faults far apart, so that one edit cannot mend both. */
const OPEN_COMPOSE = `x-base: &base
  cap_add: [SYS_ADMIN]
services:
  one:
    <<: *base
    image: "example:\${TAG:-1}"
    network_mode: none
  two:
    network_mode: host
    volumes:
      - ./data:/data:ro
`;
const OPEN_STACK = changed(changed(cleanStack(), "::box", { privileged: true }), "::net", { internal: false });

test.each([
  ["compose.yaml", OPEN_COMPOSE],
  ["task.yaml", `${OPEN_COMPOSE}---\nservices: {three: {privileged: true}}\n`],
  ["preview.json", JSON.stringify(previewOf(OPEN_STACK), null, 1)],
  ["export.json", JSON.stringify({ version: 3, deployment: { resources: OPEN_STACK } }, null, 1)],
])("a damaged %s never crashes or passes, named or in a folder", async (name, text) => {
  const folder = scratch({ "closed.yaml": "services: {closed: {network_mode: none}}" });
  const file = join(folder, name);
  const limits = { profile: parseProfile("T0.H1.N2") };
  const statuses = new Set<number>();
  const insertion = fc.string({ unit: fc.constantFrom(..."\n\t :-#&*!|>\"'{}[],$\\%?\0é"), maxLength: 2 });
  const property = fc.asyncProperty(fc.nat(text.length), fc.nat(3), insertion, async (at, cut, added) => {
    writeFileSync(file, text.slice(0, at) + added + text.slice(at + cut));
    const named = await check([file], limits);
    statuses.add(exitStatusOf(named));
    expect(exitStatusOf(named)).not.toBe(0);
    expect(JSON.stringify(named)).not.toContain("could not run");
    // With its one telling key gone, a file is of no kind, and its own tool would not take it either.
    const isForeign = await readSubject(file, disk).then(
      () => false,
      (error) => error instanceof ForeignFileError,
    );
    if (!isForeign) expect(exitStatusOf(await check([folder], limits))).toBe(exitStatusOf(named));
  });
  await fc.assert(property, SEEDED);
  // Refusing everything would be safe too, and would show nothing.
  expect([...statuses].sort()).toEqual([1, 2]);
});

test("no other input hides a privileged container in a preview", async () => {
  const input = fc.constantFrom(
    ...Object.keys(cleanStack().at(-1)?.inputs ?? {}),
    "networkMode",
    "volumes",
    "ports",
    "hosts",
    "uploads",
    "build",
  );
  const property = fc.asyncProperty(
    fc.constantFrom("::box", "::net", "::data", "::image"),
    input,
    junk,
    async (name, changedInput, value) => {
      const result = await outcome({ "preview.json": previewOf(changed(OPEN_STACK, name, { [changedInput]: value })) });
      expect(result?.findings.map(({ rule }) => rule)).toContain("docker-no-privileged");
    },
  );
  await fc.assert(property, SEEDED);
});

test("any .env is read or refused", async () => {
  const dotenv = fc.string({ unit: fc.constantFrom(..."AB=:'\"\\$#{} \n", "export "), maxLength: 20 });
  const property = fc.asyncProperty(dotenv, async (text) => {
    const result = await outcome({ "compose.yaml": "services: {default: {network_mode: $A}}", ".env": text });
    expect(result === undefined || isRejected(result)).toBe(true);
  });
  await fc.assert(property, SEEDED);
});
