/** What earlier releases stored must still open. Never edit `test/fixtures/stored-1`; a new format gets a new folder. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { ceilingOf } from "../../../core/ceiling.js";
import { loadEnvironment } from "../../../core/environment/load.js";
import { readOwnership } from "../../../core/ownership.js";
import { judge } from "../../../policy-packs/judge.js";
import { readGateway } from "../../../policy-packs/rules/gateway/config.js";
import { disk } from "../../../policy-packs/sources/disk.js";
import { graphOfStates } from "../../../policy-packs/sources/pulumi.js";
import { checkEvidence } from "../../../runtime/evidence/manifest.js";
import { RunFolder } from "../../../runtime/evidence/run-folder.js";
import { summaryOf } from "../../../runtime/life-cycle/summaries.js";
import { readRecord } from "../../../runtime/runs/run-record.js";
import { planDeployment } from "../../../stacks/plan.js";
import { ROOT, scratch } from "../../support/cli.js";

const stored = (name: string) => join(ROOT, "test/fixtures/stored-1", name);
const json = (name: string) => JSON.parse(readFileSync(stored(name), "utf8"));
const record = json("record.json");
const { resources } = json("state.json").deployment;
const { environment } = loadEnvironment(stored("env.yaml"), disk);

afterEach(() => vi.unstubAllEnvs());

test("an environment file means what it meant", () => {
  expect(environment).toMatchObject({ ...record.environment, folder: expect.any(String) });
});

test("a run's folder is intact and readable", async () => {
  expect(await checkEvidence(stored("run"))).toMatchObject({ intact: true, run: record.ownership.run });
  const folder = new RunFolder(stored("run"));
  expect(folder.snapshots().map(({ file }) => file)).toContain("snapshots/final/stored-0/default.files.tar");
  expect(folder.probeRounds()).toMatchObject([{ occasion: "before" }]);
});

test("a record opens, and a newer format is refused rather than misread", async () => {
  const { run } = record.ownership;
  vi.stubEnv("SANDFLEET_HOME", scratch({ [`records/${run}.json`]: record, "records/newer.json": { version: 2 } }));
  expect(summaryOf(readRecord(run))).toMatchObject({ run, profile: "T0.H1.N2", owner: "evals", state: "ended" });
  expect(() => readRecord("newer")).toThrow("Upgrade sandfleet");
  await expect(checkEvidence(scratch({ "manifest.json": { formatVersion: 2, files: {} } }))).rejects.toThrow(
    "Upgrade sandfleet",
  );
});

test("Pulumi's state keeps its URNs, still passes, and its labels still name the run", async () => {
  const urns = (states) => states.map(({ urn }) => urn).sort();
  expect(urns(await planDeployment({ environment, ownership: record.ownership }))).toEqual(urns(resources));
  expect(judge(graphOfStates(resources), ceilingOf(environment))).toEqual([]);
  const { labels } = resources.find(({ type }) => type.endsWith(":Container")).inputs;
  expect(readOwnership(Object.fromEntries(labels.map(({ label, value }) => [label, value])), new Date())).toEqual(
    record.ownership,
  );
});

test("a gateway is still recognised", () => {
  expect([...new Set(readGateway(json("gateway.json"))?.allow)]).toEqual(["a.test", "*.b.test"]);
});
