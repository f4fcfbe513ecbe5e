import fc from "fast-check";
import { expect, test } from "vitest";
import { parseProfile } from "../../../core/profile.js";
import { ALWAYS_PROBED } from "../../../runtime/evidence/missing.js";
import { verdictOf } from "../../../runtime/evidence/verdict.js";

const SERVICES = ["default", "db"];

/** A run that left all of its evidence, with nothing wrong in it. Times are letters, which sort as times do. */
function wholeRun({ profile = "T0.H1.N1", own = ["own-0"], samples = [] as string[], rounds = ["during"] } = {}) {
  const round = (id: string, occasion: string, time: string, sandboxes: string[]) => ({
    id,
    occasion,
    time,
    results: sandboxes.flatMap((sandbox) =>
      SERVICES.flatMap((service) =>
        ALWAYS_PROBED.map((probe) => ({ probe, sandbox, service, status: "held", detail: "" })),
      ),
    ),
  });
  const occasions = own.length > 0 ? ["before", ...rounds, "after"] : [];
  const all = [
    ...occasions.map((occasion, index) => round(`own ${index}`, occasion, `a${index}`, own)),
    ...samples.flatMap((name) => [round(`${name} 0`, "before", "b", [name]), round(`${name} 1`, "after", "d", [name])]),
  ];
  return {
    expected: {
      profile: parseProfile(profile),
      count: own.length,
      sandboxes: own.map((name) => ({ name, services: SERVICES })),
      samples: samples.map((sandbox) => ({ sandbox, template: `of ${sandbox}`, time: "c" })),
      rounds: all.map(({ id, occasion, time, results }) => ({ id, occasion, time, results: results.length })),
    },
    seen: { findings: [], rounds: all, audit: { time: "e", findings: [] }, wholeLogs: [...own, ...samples] },
  };
}

const HARNESS = { own: [], samples: ["s1", "s2"] };
const change = (index: number, to: object) => (run) => Object.assign(run.seen.rounds[index].results[0], to);
const seeing = (to: object) => (run) => Object.assign(run.seen, to);
const without = (index: number) => (run) => {
  run.seen.rounds.splice(index, 1);
  run.expected.rounds.splice(index, 1);
};

test.each([
  ["everything is there", {}, () => {}, "held", []],
  ["a door is expected", {}, change(0, { status: "expected" }), "held", []],
  ["a harness has all of its rounds", HARNESS, () => {}, "held", []],
  ["T0 with no harness has no audit", {}, seeing({ audit: undefined }), "held", []],
  ["N2 has no egress log", { profile: "T0.H1.N2" }, seeing({ wholeLogs: [] }), "held", []],
  ["T2 passed its audit", { profile: "T2.H0.N2", own: [] }, () => {}, "held", []],
  ["an exception covers a probe", {}, change(1, { status: "broken", exception: {} }), "excepted", []],
  ["an exception covers a rule", {}, seeing({ findings: [{ verdict: "excepted" }] }), "excepted", []],
  ["a probe got through", {}, change(1, { status: "broken" }), "broken", []],
  ["a rule rejected", {}, seeing({ findings: [{ verdict: "unproven" }] }), "broken", []],
  ["the audit failed", {}, seeing({ audit: { time: "e", findings: [{ verdict: "exceeds" }] } }), "broken", []],
  ["the run was rejected", {}, seeing({ outcome: { kind: "rejected", message: "" } }), "broken", []],
  ["a probe had no control", {}, change(2, { status: "unproven" }), "unproven", []],
  [
    "the audit could not tell",
    {},
    seeing({ audit: { time: "e", findings: [{ verdict: "unproven" }] } }),
    "unproven",
    [],
  ],
  ["H0 has no boundary", { profile: "T0.H0.N0", own: [] }, () => {}, "unproven", []],
  ["no probe ran", {}, seeing({ rounds: [] }), "unproven", ["first-round"]],
  ["no policy was checked", {}, seeing({ findings: undefined }), "unproven", ["policy-check"]],
  ["the last round was never begun", {}, without(2), "unproven", ["last-round"]],
  ["a round crashed", {}, (run) => run.seen.rounds.splice(1, 1), "unproven", ["round"]],
  ["a template has no last round", HARNESS, without(3), "unproven", ["last-round"]],
  [
    "a sample began after the last round",
    HARNESS,
    (run) => Object.assign(run.expected.samples[0], { time: "dd" }),
    "unproven",
    ["last-round"],
  ],
  ["T1 has no audit", { profile: "T1.H1.N2" }, seeing({ audit: undefined }), "unproven", ["audit"]],
  ["T2 has no audit", { profile: "T2.H0.N2", own: [] }, seeing({ audit: undefined }), "unproven", ["audit"]],
  ["samples have no audit", HARNESS, seeing({ audit: undefined }), "unproven", ["audit"]],
  ["samples ran after the audit", HARNESS, seeing({ audit: { time: "b", findings: [] } }), "unproven", ["audit"]],
  ["a sample's log is not whole", HARNESS, seeing({ wholeLogs: ["s1"] }), "unproven", ["egress-log"]],
  ["a sample vanished", HARNESS, (run) => Object.assign(run.expected, { vanished: ["s1"] }), "unproven", ["snapshot"]],
  [
    "the gateway's probes ran only at first",
    {},
    (run) => run.seen.rounds[0].results.push({ ...run.seen.rounds[0].results[0], probe: "probe-unlisted-name" }),
    "unproven",
    ["probe", "probe"],
  ],
])("when %s", (_, shape, alter, status, missing) => {
  const run = wholeRun(shape);
  alter(run);
  const verdict = verdictOf(run.expected, run.seen);
  expect({ status: verdict.status, missing: verdict.missing.map(({ kind }) => kind) }).toEqual({ status, missing });
});

const anyRun = fc
  .record({
    profile: fc.constantFrom("T0.H1.N0", "T0.H1.N1", "T1.H1.N1", "T1.H2.N2"),
    own: fc.subarray(["own-0", "own-1"]),
    samples: fc.subarray(["s1", "s2"]),
    rounds: fc.array(fc.constantFrom("during", "manual"), { maxLength: 2 }),
    faults: fc.array(
      fc.record({
        at: fc.nat(),
        status: fc.constantFrom("broken", "unproven"),
        exception: fc.constantFrom(undefined, {}),
      }),
      { maxLength: 2 },
    ),
    rule: fc.subarray(["advice", "excepted", "exceeds"], { maxLength: 1 }),
    audited: fc.subarray(["advice", "excepted", "unproven", "exceeds"], { maxLength: 1 }),
  })
  .filter(({ own, samples }) => own.length + samples.length > 0)
  .map(({ faults, rule, audited, ...shape }) => {
    const run = wholeRun(shape);
    const results = run.seen.rounds.flatMap((round) => round.results);
    for (const { at, ...fault } of faults) Object.assign(results[at % results.length], fault);
    run.seen.findings = rule.map((verdict) => ({ verdict }));
    run.seen.audit.findings = audited.map((verdict) => ({ verdict }));
    return run;
  });

/** Each takes something away, and where it can, the very thing that shows a fault. */
function lossesOf(seen, pick: number) {
  const results = seen.rounds.flatMap((round) => round.results);
  const chosen = results.find(({ status }) => status !== "held") ?? results[pick % results.length];
  const dropping = (isLost) => ({
    rounds: seen.rounds.map((round) => ({
      ...round,
      results: round.results.filter((result) => !(round.results.includes(chosen) && isLost(result))),
    })),
  });
  return [
    { findings: undefined },
    { audit: undefined },
    { wholeLogs: seen.wholeLogs.slice(1) },
    { rounds: seen.rounds.filter((round) => !round.results.includes(chosen)) },
    dropping((result) => result.sandbox === chosen.sandbox),
    dropping((result) => result.sandbox === chosen.sandbox && result.service === chosen.service),
    dropping((result) => result === chosen),
  ];
}

test("taking evidence away never makes a verdict better", () => {
  // Neither of the last two passes: a break whose evidence is lost can only be unproven.
  const rank = { held: 2, excepted: 1, unproven: 0, broken: 0 };
  const starts = new Set<string>();
  const property = fc.property(
    anyRun,
    fc.array(fc.tuple(fc.nat(), fc.nat()), { minLength: 1, maxLength: 4 }),
    (run, steps) => {
      let { seen } = run;
      const expected = { ...run.expected, wasAudited: true };
      starts.add(verdictOf(expected, seen).status);
      for (const [kind, pick] of steps) {
        const losses = lossesOf(seen, pick);
        const less = { ...seen, ...losses[kind % losses.length] };
        expect(rank[verdictOf(expected, less).status]).toBeLessThanOrEqual(rank[verdictOf(expected, seen).status]);
        seen = less;
      }
    },
  );
  fc.assert(property, { numRuns: 1000 });
  expect([...starts].sort()).toEqual(["broken", "excepted", "held", "unproven"]);
});
