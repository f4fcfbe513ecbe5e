import { beforeEach, expect, test, vi } from "vitest";
import { allFindings } from "../../../runtime/evidence/audit-result.js";
import { auditRun } from "../../../runtime/inspect/audit/audit.js";
import { addToJournal } from "../../../runtime/inspect/journal.js";
import { scratch } from "../../support/cli.js";
import { recordOf } from "./fixtures.js";

beforeEach(() => void vi.stubEnv("SANDFLEET_HOME", scratch()));

const RESULT = {
  task_name: "t",
  trial_name: "t__1",
  trial_uri: "file:///t__1",
  config: { environment: { type: "docker" } },
  verifier_result: { rewards: { reward: 0 } },
  finished_at: "2026-01-01T00:00:00Z",
};

test.each<[string, object, string[]]>([
  ["a guarded trial", {}, []],
  ["another run's trial", { trial_uri: "file:///other" }, ["advice log", "unproven sandbox"]],
  ["another provider", { config: { environment: { type: "modal" } } }, ["unproven sandbox"]],
  ["a reward from a lost sandbox", { sandfleet: { lost: "removed" } }, ["unproven sandbox"]],
  ["a verifier that was not guarded", { sandfleet: { verifiers: [{ sandbox: "v" }] } }, ["unproven sandbox"]],
])("%s", async (_, changes, findings) => {
  const record = recordOf({ profile: "T0.H1.N2" });
  const sample = { task: "t", id: "t__1", epoch: 1, uuid: RESULT.trial_uri };
  addToJournal(record.folder, {
    kind: "guarded",
    sample,
    sandbox: "s",
    provider: "docker",
    template: "a",
    excepted: [],
  });
  const jobs = scratch({
    "job/result.json": {},
    "job/t__1/result.json": { ...RESULT, ...changes },
    "job/t__1/trial.log": "",
    // An agent can put anything among its logs.
    "job/t__1/agent/trial.log": "",
    "job/t__1/agent/result.json": "{",
    "job/t__1/agent/planted.eval": "{",
  });
  const audit = await auditRun({ id: "unit-1", record, refresh() {} }, [jobs]);
  expect(allFindings(audit).map(({ verdict, check }) => `${verdict} ${check}`)).toEqual(findings);
  expect(audit.logs).toMatchObject([{ task: "t" }]);
  expect(audit.logs[0]?.samples[0]).toMatchObject({ scores: { reward: 0 }, observed: { tooling: "T0" } });
});
