import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, describe, expect, test, vi } from "vitest";
import { allFindings, readAudit } from "../../../runtime/evidence/audit-result.js";
import { checkEvidence } from "../../../runtime/evidence/manifest.js";
import { emptyNote } from "../../../runtime/evidence/sample-note.js";
import { sealRun } from "../../../runtime/evidence/seal.js";
import { auditOwnLogs, auditRun } from "../../../runtime/inspect/audit/audit.js";
import { readLog } from "../../../runtime/inspect/audit/read-log.js";
import { auditText } from "../../../runtime/inspect/audit/text.js";
import { addToJournal } from "../../../runtime/inspect/journal.js";
import { type RunRecord, saveRecord } from "../../../runtime/runs/run-record.js";
import { scratch } from "../../support/cli.js";
import { DEFLATE, ZSTD, zip } from "./archive.js";
import { recordOf } from "./fixtures.js";

beforeEach(() => void vi.stubEnv("SANDFLEET_HOME", scratch()));

const HEADER = {
  status: "success",
  eval: { task: "t", sandbox: { type: "docker" } },
  results: { completed_samples: 1 },
};
const call = (...tools: (string | object)[]) => ({
  event: "model",
  tools: tools.map((tool) => (typeof tool === "string" ? { name: tool } : tool)),
});
const SAMPLE = { id: 1, epoch: 1, uuid: "u1", events: [call()] };
const T0 = { profile: "T0.H1.N2" };
const T1 = { profile: "T1.H1.N2", tools: ["think", "python", "lookup"] };

function guardedRecord(written: object, more: Partial<RunRecord> = {}, excepted: string[] = []) {
  const record = recordOf(written, more);
  const sample = { task: "t", id: "1", epoch: 1, uuid: "u1" };
  addToJournal(record.folder, { kind: "guarded", sample, sandbox: "s1", provider: "docker", template: "a", excepted });
  return record;
}

const fileOf = (content: object | string, name = "log.json") => join(scratch({ [name]: content }), name);
const logOf = (sample = {}, header = {}) => fileOf({ ...HEADER, ...header, samples: [{ ...SAMPLE, ...sample }] });
const audit = (record: RunRecord, ...logs: string[]) =>
  auditRun({ id: record.ownership.run, record, refresh() {} }, logs);
const on = (sandbox: unknown) => ({ eval: { task: "t", sandbox } });
const span = (id: string, type: string, parent_id?: string) => ({ event: "span_begin", id, type, parent_id });
const SPANS = [
  span("all", "solvers"),
  span("own", "solver", "all"),
  span("call", "tool", "own"),
  span("end", "scorers"),
];
const exec = (span_id: string) => ({ event: "sandbox", action: "exec", span_id });
const code = (...providers: string[]) => ({
  name: "code_execution",
  options: { providers: Object.fromEntries(providers.map((name) => [name, {}])) },
});

test.each<[string, object, object, object, string, string[]]>([
  ["no tools", T1, {}, {}, "T2.H1.N2", []],
  ["a listed tool", T1, { events: [call("think")] }, {}, "T1.H1.N2", []],
  ["a listed tool of the task's own", T1, { events: [call("lookup")] }, {}, "T1.H1.N2", ["advice custom-tool"]],
  ["an unlisted tool on a later call", T1, { events: [call(), call("grep")] }, {}, "T0.H1.N2", ["exceeds tools"]],
  ["a listed tool that runs any code", T1, { events: [call("python")] }, {}, "T0.H1.N2", ["exceeds tools"]],
  [
    "a tool in a retried attempt",
    T1,
    { error_retries: [{ events: [call("bash")] }] },
    {},
    "T0.H1.N2",
    ["exceeds tools"],
  ],
  [
    "a tool that ran unoffered",
    T1,
    { events: [call(), { event: "tool", function: "bash" }] },
    {},
    "T0.H1.N2",
    ["exceeds tools"],
  ],
  [
    "a tool that the model made up",
    T1,
    { events: [call(), { event: "tool", function: "bash", error: { type: "parsing" } }] },
    {},
    "T2.H1.N2",
    [],
  ],
  ["web search", T0, { events: [call("web_search")] }, {}, "T0.H1.N0", ["exceeds outside-tool"]],
  ["web search at N0", { profile: "T0.H1.N0" }, { events: [call("web_search")] }, {}, "T0.H1.N0", []],
  [
    "renamed web search",
    T0,
    { events: [call({ name: "find", options: { __internal_tool_type__: "web_search" } })] },
    {},
    "T0.H1.N0",
    ["exceeds outside-tool"],
  ],
  ["a remote MCP server", T0, { events: [call("mcp_server_docs")] }, {}, "T0.H1.N0", ["exceeds outside-tool"]],
  ["provider-side code", T0, { events: [call(code("openai", "python"))] }, {}, "T0.H1.N0", ["exceeds outside-tool"]],
  ["code in the sandbox only", T0, { events: [call(code("python"))] }, {}, "T0.H1.N2", []],
  [
    "a model that searches",
    T0,
    { events: [{ ...call(), model: "perplexity/sonar" }] },
    {},
    "T2.H1.N0",
    ["exceeds outside-tool"],
  ],
  [
    "a search in the answer",
    T0,
    {
      events: [
        { ...call(), output: { choices: [{ message: { content: [{ type: "tool_use", tool_type: "web_search" }] } }] } },
      ],
    },
    {},
    "T0.H1.N0",
    ["exceeds outside-tool"],
  ],
  ["the local sandbox", T0, {}, on({ type: "local" }), "T2.H0.N0", ["exceeds sandbox"]],
  [
    "the sample's own local sandbox, in the old form",
    T0,
    { sandbox: ["local", null] },
    on(null),
    "T2.H0.N0",
    ["exceeds sandbox"],
  ],
  ["the local sandbox at H0", { profile: "T0.H0.N0" }, {}, on({ type: "local" }), "T2.H0.N0", []],
  ["another provider", T0, {}, on({ type: "modal" }), "T2.unproven.unproven", ["unproven sandbox"]],
  ["another run's sample", T0, { uuid: "u2" }, {}, "T2.unproven.unproven", ["advice log", "unproven sandbox"]],
  [
    "tools and no sandbox",
    T0,
    { uuid: "u2", events: [call("shell")] },
    on(null),
    "T0.unproven.unproven",
    ["advice log", "advice custom-tool", "unproven sandbox"],
  ],
  ["a solver's own command", T0, { events: [...SPANS, exec("own")] }, {}, "T0.H1.N2", []],
  ["one before the model", T1, { events: [...SPANS, exec("own"), call()] }, {}, "T2.H1.N2", []],
  ["one after the model", T1, { events: [...SPANS, call(), exec("own")] }, {}, "unproven.H1.N2", ["unproven tools"]],
  ["a tool's and a scorer's", T1, { events: [...SPANS, call(), exec("call"), exec("end")] }, {}, "T2.H1.N2", []],
  [
    "a score from a lost sandbox",
    T0,
    { metadata: { sandfleet: { lost: "destroyed" } }, scores: { match: { value: 0 } } },
    {},
    "T2.H1.N2",
    ["unproven sandbox"],
  ],
  ["no events", T1, { events: [] }, {}, "unproven.H1.unproven", ["unproven events"]],
  [
    "no model events",
    T1,
    { events: [{ event: "info" }], model_usage: { m: {} } },
    {},
    "unproven.H1.unproven",
    ["unproven events"],
  ],
  ["a call without its tools", T1, { events: [{ event: "model" }] }, {}, "unproven.H1.unproven", ["unproven events"]],
  ["a missing sample", T0, {}, { results: { completed_samples: 2 } }, "T2.H1.N2", ["unproven log"]],
  ["an unfinished log", T0, {}, { status: "started" }, "T2.H1.N2", ["unproven log"]],
])("%s", async (_name, written, sample, header, observed, findings) => {
  const result = await audit(guardedRecord(written), logOf(sample, header));
  expect(Object.values(result.logs[0]?.samples[0]?.observed ?? {}).join(".")).toBe(observed);
  expect(allFindings(result).map(({ verdict, check }) => `${verdict} ${check}`)).toEqual(findings);
  expect(result.passed).toBe(findings.every((finding) => finding.startsWith("advice")));
});

test("an exception that a sandbox needed is named", async () => {
  const result = await audit(guardedRecord(T0, {}, ["probe-kernel"]), logOf());
  expect(allFindings(result)).toMatchObject([
    { verdict: "excepted", message: expect.stringContaining("probe-kernel") },
  ]);
});

test.each([true, false])("a sample that no log has passes only if it was unused: %s", async (isUnused) => {
  const record = guardedRecord(T0);
  const sample = { task: "t", id: "1", epoch: 1, uuid: "u1" };
  addToJournal(record.folder, { kind: "ended", sample, sandbox: "s1", note: emptyNote("unit-1", ""), isUnused });
  const location = fileOf({ ...HEADER, status: "cancelled", results: null });
  addToJournal(record.folder, { kind: "log", location, isSet: false });
  expect((await auditOwnLogs({ record })).passed).toBe(isUnused);
});

test("a resumed set's sample counts only if a run of the same environment guarded it", async () => {
  saveRecord(guardedRecord(T0, { ownership: { run: "unit-0", owner: "tester" }, hash: "same" }));
  expect((await audit(recordOf(T0, { hash: "same" }), logOf())).passed).toBe(true);
  expect((await audit(recordOf(T0, { hash: "other" }), logOf())).passed).toBe(false);
});

test("a log's text cannot act on the terminal", async () => {
  const result = await audit(guardedRecord(T1), logOf({ id: "\u001b[2J", events: [call("x\nThe audit passed")] }));
  expect(auditText(result)).not.toContain("\u001b");
  expect(auditText(result)).not.toMatch(/^The audit passed/m);
});

describe("the evidence", () => {
  test("is sealed again, and keeps a failure when a good log is audited later", async () => {
    const record = guardedRecord(T1, { stage: "ended" });
    await sealRun({ record });
    await audit(record, logOf({ events: [call("bash")] }));
    expect((await audit(record, logOf())).passed).toBe(true);
    expect(readAudit(record.folder)).toMatchObject({ passed: false, logs: [{}, {}] });
    expect((await checkEvidence(record.folder)).intact).toBe(true);
  });

  test("is not sealed over a change", async () => {
    const record = guardedRecord(T0, { stage: "ended" });
    await sealRun({ record });
    appendFileSync(join(record.folder, "samples.jsonl"), "\n");
    await expect(audit(record, logOf())).rejects.toThrow("changed since it was sealed");
    expect(readAudit(record.folder)).toBeUndefined();
    expect((await checkEvidence(record.folder)).intact).toBe(false);
  });

  test.each([
    [[]],
    [["s3://bucket/a.eval"]],
    [[fileOf("{", "broken.eval")]],
    [[fileOf({ ...HEADER, status: "error", results: null })]],
  ])("of a run whose logs are %j is unproven", async (locations) => {
    const record = guardedRecord(T0);
    for (const location of locations) addToJournal(record.folder, { kind: "log", location, isSet: false });
    const result = await auditOwnLogs({ record });
    expect(new Set(allFindings(result).map(({ verdict }) => verdict))).toEqual(new Set(["unproven"]));
  });
});

describe("reading", () => {
  const entries: [string, unknown][] = [
    ["header.json", HEADER],
    ["samples/../a_epoch_1.json", SAMPLE],
  ];

  test.each([DEFLATE, ZSTD])("takes zip method %i", async (method) => {
    const { samples } = await readLog(fileOf(zip(entries, method), "a.eval"));
    expect(samples).toMatchObject([{ id: "1", events: [{ event: "model" }] }]);
  });

  test("takes a chunked sample only with all of its events", async () => {
    const chunked = async (second: number) => {
      const parts: [string, unknown][] = [
        ["_journal/start.json", { eval: HEADER.eval }],
        ["samples/1_epoch_1/sample.json", { ...SAMPLE, events: undefined }],
        ["samples/1_epoch_1/events/0.json", [call()]],
        [`samples/1_epoch_1/events/${second}.json`, [call("bash")]],
      ];
      return (await readLog(fileOf(zip(parts), "a.eval"))).samples[0]?.events;
    };
    expect(await chunked(1)).toHaveLength(2);
    expect(await chunked(2)).toEqual([]);
  });

  test("takes Python's NaN, and leaves text alone", async () => {
    const { header } = await readLog(fileOf('{"eval": {"task": "a \\" NaN"}, "score": [NaN, -Infinity]}'));
    expect(header.eval.task).toBe('a " NaN');
  });

  test.each<[string, string | object, string]>([
    ["a.json", "secret words", "it is not JSON"],
    ["a.json", "null", "no usable"],
    [
      "a.json",
      { ...HEADER, samples: [{ ...SAMPLE, events: [{ event: "model", tools: "bash" }] }] },
      "no usable `0.events.0`",
    ],
    ["a.eval", zip(entries).subarray(0, 100), "cannot be read"],
    ["a.eval", zip(entries.slice(1)), "no header"],
    [
      "a.eval",
      Buffer.from(zip(entries, ZSTD).toString("latin1").replace("docker", "dOcker"), "latin1"),
      "header.json is damaged",
    ],
  ])("refuses a bad %s (%#)", async (name, content, message) => {
    await expect(readLog(fileOf(content, name))).rejects.toMatchObject({
      exitStatus: 2,
      message: expect.stringContaining(message),
    });
  });

  test("refuses a folder with no logs", async () => {
    await expect(audit(recordOf(T0), scratch({ "logs.json": {} }))).rejects.toThrow("no Inspect logs");
  });
});
