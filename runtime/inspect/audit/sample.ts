/** One sample of a log against the profile. */
import type { Environment } from "../../../core/environment/environment.js";
import type { Problem } from "../../../core/errors.js";
import { formatProfile } from "../../../core/profile.js";
import type { AuditFinding, Observed, SampleAudit } from "../../evidence/audit-result.js";
import { emptyNote, type SampleNote } from "../../evidence/sample-note.js";
import { entriesOf, type JournalEntry } from "../journal.js";
import type { LogEvent, LogHeader, LogSample, LogTool } from "./log-format.js";
import { ownCommands } from "./own-commands.js";
import { isBuiltIn, kindOf, outsideReach, runsAnyCode, searchesByItself } from "./tools.js";

export type Declared = Pick<Environment, "profile" | "tools"> & { run: string };

const finding =
  (verdict: AuditFinding["verdict"]) =>
  (check: AuditFinding["check"], message: string, fix: string): AuditFinding => ({ check, verdict, message, fix });
export const exceeds = finding("exceeds");
export const unproven = finding("unproven");
export const advice = finding("advice");

/** A call that ran counts as an offer too. One that the model made up fails with a `parsing` error. */
function toolsOf(events: LogEvent[]): LogTool[] {
  const offered = events.flatMap((event) => (event.event === "model" ? (event.tools ?? []) : []));
  const names = new Set(offered.map(({ name }) => name));
  const called = events.flatMap((event) =>
    event.event === "tool" && event.error?.type !== "parsing" && !names.has(event.function)
      ? { name: event.function }
      : [],
  );
  const byProvider = events
    .flatMap((event) => (event.event === "model" ? (event.output?.choices ?? []) : []))
    .flatMap(({ message: { content } }) => (Array.isArray(content) ? content : []))
    .flatMap(({ type, tool_type: kind }) =>
      type === "tool_use" && kind ? { name: kind === "mcp_call" ? "mcp_server_call" : kind } : [],
    );
  const all = [...offered, ...called, ...byProvider];
  return [...new Map(all.map((tool) => [`${tool.name} ${kindOf(tool)} ${outsideReach(tool)}`, tool])).values()];
}

function missingEvents(sample: LogSample): string | undefined {
  if (!sample.events?.length) return "has no events";
  const calls = sample.events.filter((event) => event.event === "model");
  if (calls.some(({ tools }) => tools === undefined)) return "has a model call that does not list its tools";
  const hasAnswers = sample.messages?.some(({ source }) => source === "generate");
  const usedModel = hasAnswers || Object.keys(sample.model_usage ?? {}).length > 0;
  return usedModel && calls.length === 0 ? "used a model, but has no model events" : undefined;
}

function judgeTools(tools: LogTool[], { profile, tools: listed }: Declared): [Observed["tooling"], AuditFinding[]] {
  const isAnyCode = (tool: LogTool): boolean => runsAnyCode(tool.name) || runsAnyCode(kindOf(tool));
  const beyondT1 = tools.filter((tool) => isAnyCode(tool) || !listed.includes(tool.name));
  const level = tools.length === 0 ? "T2" : beyondT1.length === 0 ? "T1" : "T0";
  if (level >= profile.tooling) return [level, []];
  const findings = (profile.tooling === "T2" ? tools : beyondT1).map((tool) => {
    const offered = `the model was offered ${tool.name}`;
    if (profile.tooling === "T2")
      return exceeds("tools", `${offered}, and T2 allows no tools`, "Remove it, or declare T1 or T0.");
    return isAnyCode(tool)
      ? exceeds("tools", `${offered}, which runs any code and so is T0`, "Remove it, or declare T0.")
      : exceeds("tools", `${offered}, which \`tools\` does not list`, "Remove it, or add it to `tools`.");
  });
  return [level, findings];
}

function waysOut(tools: LogTool[], events: LogEvent[]): string[] {
  const models = new Set(events.flatMap((event) => (event.event === "model" ? event.model : [])));
  return [
    ...tools.flatMap((tool) => (outsideReach(tool) ? `the tool ${tool.name} ${outsideReach(tool)}` : [])),
    ...[...models].filter(searchesByItself).map((model) => `the model ${model} searches the web by itself`),
  ];
}

function refusalsOf(journal: JournalEntry[]): AuditFinding[] {
  const distinct = new Map(entriesOf(journal, "refused").map((entry) => [entry.message, entry]));
  return [...distinct.values()].flatMap(({ message, problems }) =>
    (problems ?? [{ message, fix: "Change the sample's sandbox, or the profile." }]).map((problem) =>
      exceeds("refused", `refused before it started: ${placeOf(problem)}${problem.message}`, problem.fix),
    ),
  );
}

function placeOf({ file, line }: Problem): string {
  return file === undefined ? "" : `${[file, line].filter((part) => part !== undefined).join(":")}: `;
}

/** The note of the sample's last attempt, or what the journal has of it if that attempt was never saved. */
function noteOf(sample: LogSample, journal: JournalEntry[], { run, profile }: Declared): SampleNote | undefined {
  const guarded = entriesOf(journal, "guarded").at(-1);
  if (!guarded) return undefined;
  const ofAttempt = journal.filter((entry) => "sandbox" in entry && entry.sandbox === guarded.sandbox);
  const saved = entriesOf(ofAttempt, "ended").at(-1)?.note;
  return (
    saved ?? {
      ...emptyNote(run, formatProfile(profile)),
      sandbox: guarded.sandbox,
      changes: guarded.changes ?? [],
      limits: entriesOf(ofAttempt, "out-of-memory").map(({ services }) => ({ kind: "memory", services })),
      lost: sample.metadata?.sandfleet?.lost,
      unknown: ["the journal does not have the sample's end"],
    }
  );
}

function judgeNote({ lost, limits }: SampleNote, scores: unknown[]): AuditFinding[] {
  const hasFalseScore = lost !== undefined && scores.some((value) => value !== null);
  const falseScore = unproven(
    "sandbox",
    `has a score, although its sandbox was lost: ${lost}`,
    "Run the sample again, with the plugin of this release.",
  );
  const memory = limits
    .filter(({ kind }) => kind === "memory")
    .map(({ services }) =>
      advice(
        "sandbox",
        `the kernel killed a process for memory in ${services.join(", ")}`,
        "Raise the service's limit, or `samples.limits.memory`.",
      ),
    );
  return [...(hasFalseScore ? [falseScore] : []), ...memory];
}

interface Placement extends Pick<Observed, "host" | "network"> {
  findings: AuditFinding[];
}

function judgeSandbox(
  sample: LogSample,
  provider: string | undefined,
  journal: JournalEntry[],
  { profile }: Declared,
): Placement {
  const guarded = entriesOf(journal, "guarded");
  const has = (kind: LogEvent["event"]): boolean => sample.events?.some(({ event }) => event === kind) ?? false;
  const refusals = refusalsOf(journal);

  const neverStarted = sample.error && sample.events?.length && !(has("model") || has("tool") || has("sandbox"));
  const hasNone = provider === undefined && !has("sandbox");
  if (guarded.length === 0 && (neverStarted || hasNone)) return { host: "none", network: "none", findings: refusals };

  const claimsNothing = profile.host === "H0" && profile.network === "N0";
  if (provider === "local") {
    const local = exceeds(
      "sandbox",
      "ran in the `local` sandbox, which isolates nothing",
      "Use the run's own provider.",
    );
    return { host: "H0", network: "N0", findings: claimsNothing ? [] : [local] };
  }
  if (guarded.length === 0 || guarded.some((entry) => entry.provider !== (provider ?? entry.provider))) {
    const message = `ran in a ${provider === undefined ? "" : `\`${provider}\` `}sandbox that this run did not guard`;
    const foreign = unproven(
      "sandbox",
      message,
      "Audit it against the run that made it, or run it again with --harness.",
    );
    return { host: "unproven", network: "unproven", findings: claimsNothing ? [] : [...refusals, foreign] };
  }

  const excepted = [...new Set(guarded.flatMap((entry) => entry.excepted))].map((rule) =>
    finding("excepted")("boundary", `its sandbox passed ${rule} only by an exception`, "See the run's exceptions."),
  );
  const drift = entriesOf(journal, "drift").map(({ message }) => exceeds("boundary", message, "See the run's probes."));
  const untested = entriesOf(journal, "untested").map(({ message }) =>
    unproven("boundary", message, "See the run's probes."),
  );
  const isDoubted = drift.length + untested.length > 0;
  const levels = isDoubted ? ({ host: "unproven", network: "unproven" } as const) : profile;
  return { host: levels.host, network: levels.network, findings: [...refusals, ...excepted, ...drift, ...untested] };
}

/** `journal` has the entries about this sample alone. */
export function auditSample(
  sample: LogSample,
  header: LogHeader,
  journal: JournalEntry[],
  declared: Declared,
): SampleAudit {
  const events = [sample, ...(sample.error_retries ?? [])].flatMap((attempt) => attempt.events ?? []);
  const tools = toolsOf(events);
  // The task's provider overrides the sample's.
  const provider = header.eval.sandbox ?? sample.sandbox ?? undefined;
  const [tooling, findings] = judgeTools(tools, declared);
  const { host, network, findings: aboutSandbox } = judgeSandbox(sample, provider, journal, declared);
  const observed: Observed = { tooling, host, network };
  findings.push(...aboutSandbox);

  const scores = Object.fromEntries(
    Object.entries(sample.scores ?? {}).map(([scorer, { value }]) => [scorer, value ?? null]),
  );
  const note = noteOf(sample, journal, declared);
  if (note) findings.push(...judgeNote(note, Object.values(scores)));

  // An agent that takes commands from the model's text is offered no tool, and can run anything.
  const commands = ownCommands(sample.events ?? []);
  if (commands !== "none" && declared.profile.tooling === "T0") observed.tooling = "T0";
  else if (commands === "after-the-model" && tooling !== "T0") {
    observed.tooling = "unproven";
    const message = "its solver ran commands outside any tool after the model had answered, so they may be the model's";
    findings.push(unproven("tools", message, "Run them in a tool that `tools` lists, or declare T0."));
  }

  const limit = declared.profile.network;
  const open = waysOut(tools, events);
  if (open.length > 0) observed.network = "N0";
  if (limit !== "N0") {
    findings.push(
      ...open.map((way) => exceeds("outside-tool", `${way}, beyond ${limit}`, "Remove it, or declare N0.")),
    );
    for (const { name } of tools.filter((tool) => !isBuiltIn(kindOf(tool)) && !outsideReach(tool))) {
      const message = `the tool ${name} runs in Inspect's process, where ${limit} does not bind it`;
      findings.push(advice("custom-tool", message, "Check that it acts only through sandbox()."));
    }
  }

  const unknown = tools.filter((tool) => runsAnyCode(tool.name) || !isBuiltIn(kindOf(tool)));
  const unconfined = unknown.filter((tool) => !outsideReach(tool));
  if (host === "none" && declared.profile.tooling === "T0" && declared.profile.host !== "H0" && unconfined.length > 0) {
    observed.host = "unproven";
    if (observed.network === "none") observed.network = "unproven";
    const message = `had no sandbox, so whatever ${unconfined.map(({ name }) => name).join(", ")} did, it did on this machine`;
    findings.push(unproven("sandbox", message, "Give the task a sandbox, or declare T1 and list the tools."));
  }

  const gap = missingEvents(sample);
  if (gap) {
    if (observed.tooling !== "T0") observed.tooling = "unproven";
    if (observed.network !== "N0") observed.network = "unproven";
    findings.push(
      unproven("events", `the log ${gap}, so the tools are not known`, "Audit the log as Inspect wrote it."),
    );
  }
  return {
    id: sample.id,
    epoch: sample.epoch,
    uuid: sample.uuid ?? undefined,
    provider,
    sandboxes: entriesOf(journal, "guarded").map(({ sandbox }) => sandbox),
    tools: [...new Set(tools.map(({ name }) => name))].sort(),
    observed,
    scores,
    hasError: Boolean(sample.error),
    note,
    findings,
  };
}
