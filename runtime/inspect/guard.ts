/** Gives a harness's adapter its verdicts: admit, adopt and verify, check, save, release. */
import {
  causeOf,
  InfrastructureError,
  InputError,
  messageOf,
  RejectedError,
  SandfleetError,
} from "../../core/errors.js";
import { summarizeFinding } from "../../core/findings.js";
import { formatProfile } from "../../core/profile.js";
import { formatChange } from "../../core/task-changes.js";
import type { Sandbox } from "../contract/driver.js";
import type { Admission, Harness, SampleRequest } from "../contract/harness.js";
import { saveEgress } from "../evidence/egress-collector.js";
import { emptyNote, eventsOf, type SampleNote } from "../evidence/sample-note.js";
import { snapshotSandbox } from "../life-cycle/snapshot.js";
import { blocks, type ProbeResult, type ProbeRound } from "../probes/results.js";
import { BoundaryBroken } from "../probes/verify.js";
import type { Run } from "../runs/run.js";
import { isOrphaned } from "../runs/run-record.js";
import { progress } from "../system/progress.js";
import { addToJournal, type JournalEntry } from "./journal.js";
import { driftOf, reportDrift } from "./presence.js";
import type { Reply, Request, RequestOf, SampleIdentity, SnapshotMode } from "./protocol.js";
import { Room } from "./room.js";
import { conditionOf, endingOf, observe, refusalsIn, snapshotPlace } from "./sample-end.js";
import { Templates } from "./templates.js";

class Cancelled extends Error {}

interface Sample {
  request: SampleRequest;
  cancel: AbortController;
  identity?: SampleIdentity;
  admission?: Admission;
  /** As it was adopted. */
  sandbox?: Sandbox;
  isGuarded?: boolean;
  lost?: string;
}

type StartedSample = Sample & Required<Pick<Sample, "identity" | "admission" | "sandbox">>;

export class Guard {
  private readonly samples = new Map<string, Sample>();
  private readonly turns = new Map<string, Promise<unknown>>();
  private readonly said = new Set<string>();
  private readonly templates: Templates;
  private readonly room: Room;
  private opened?: Promise<Harness>;

  constructor(
    private readonly run: Run,
    private readonly snapshots: SnapshotMode,
  ) {
    this.templates = new Templates(run);
    this.room = new Room(run.record.folder);
  }

  /** Whether the harness is in the middle of an evaluation. */
  get hasSamples(): boolean {
    return this.samples.size > 0;
  }

  /** A cancelled sample asks for its next step while the last is still under way, so each sample's steps take turns. */
  answer(request: Request): Promise<Reply> {
    const key = "name" in request ? request.name : "";
    if (request.kind === "release") this.samples.get(key)?.cancel.abort(new Cancelled());
    const reply = (this.turns.get(key) ?? Promise.resolve()).then(() => this.dispatch(request));
    const turn = reply
      .catch(() => {})
      .then(() => {
        if (this.turns.get(key) === turn) this.turns.delete(key);
      });
    this.turns.set(key, turn);
    return reply;
  }

  private async dispatch(request: Request): Promise<Reply> {
    switch (request.kind) {
      case "log":
        this.journal(request);
        return {};
      case "audit":
        await (await import("./audit/audit.js")).auditRun(this.run, [request.location]);
        return {};
      case "admit":
        return this.admit(request);
      case "adopt":
        return this.adopt(request);
      case "fail":
        return this.fail(request);
      case "check":
        return this.check(request.name);
      case "save":
        return this.save(request);
      case "release":
        return this.release(request.name);
    }
  }

  /** Once another process has begun to end the run, its folder may be sealed at any moment. */
  private journal(entry: JournalEntry): void {
    if (endingOf(this.run) === undefined) addToJournal(this.run.record.folder, entry);
  }

  private harness(): Promise<Harness> {
    this.opened ??= this.run.driver.harness();
    return this.opened;
  }

  /** Records why a sample did not get its sandbox. */
  private async recorded({ identity, request }: Sample, step: () => Promise<Reply>): Promise<Reply> {
    try {
      return await step();
    } catch (error) {
      if (error instanceof Cancelled || !identity) throw error;
      const kind = error instanceof RejectedError || error instanceof InputError ? "refused" : "failed";
      const problems = error instanceof SandfleetError ? error.problems : undefined;
      this.journal({ kind, sample: identity, sandbox: request.name, message: messageOf(error), problems });
      throw error;
    }
  }

  private requireOpen(): void {
    const { run } = this;
    const fix = "Start a new run.";
    const drift = driftOf(run);
    if (drift !== undefined) throw new RejectedError({ message: drift, fix });
    if (endingOf(run) !== undefined || run.timeLeft <= 0 || isOrphaned(run.record))
      throw new InfrastructureError({ message: `${run.id} is ending, and starts no more samples`, fix });
  }

  private admit({ kind, provider, sample: identity, atOnce, ...given }: RequestOf<"admit">): Promise<Reply> {
    const cancel = new AbortController();
    const request = { ...given, config: given.config ?? null, isSetup: !identity, signal: cancel.signal };
    const sample: Sample = { request, cancel, identity };
    return this.recorded(sample, async () => {
      this.requireOpen();
      const harness = await this.harness();
      if (provider !== harness.provider) {
        const profile = formatProfile(this.run.record.environment.profile);
        throw new RejectedError({
          message: `the sample asks for the sandbox "${provider}", which this run cannot hold to ${profile}`,
          fix: `Run Inspect with \`--sandbox ${harness.provider}\`.`,
        });
      }
      this.samples.set(request.name, sample);
      const admission = await harness.admit(sample.request);
      sample.admission = admission;
      const changes = this.unsaid((admission.changes ?? []).map(formatChange));
      const differences = ["the sandbox differs from the task as written:", ...changes].join("\n  ");
      if (!sample.identity) {
        // The harness has not taken over the terminal yet, and would fold a warning to fit its columns.
        if (changes.length > 0) progress.say(`sandfleet: ${differences}`);
        return { config: admission.config };
      }

      const advice = await this.room.require(harness, admission, atOnce);
      const warnings = this.unsaid([...advice, ...(admission.findings ?? []).map(summarizeFinding)]);
      if (changes.length > 0) warnings.unshift(differences);
      return { config: admission.config, hidden: admission.hidden, warnings, note: this.noteOf(sample) };
    });
  }

  private unsaid(warnings: string[]): string[] {
    return warnings.filter((warning) => !this.said.has(warning) && this.said.add(warning));
  }

  private noteOf({ request, admission }: Sample): SampleNote {
    const note = emptyNote(this.run.id, formatProfile(this.run.record.environment.profile));
    return { ...note, sandbox: request.name, changes: admission?.changes ?? [] };
  }

  private adopt({ name, identities }: RequestOf<"adopt">): Promise<Reply> {
    const sample = this.samples.get(name);
    const { admission, identity } = sample ?? {};
    if (!sample || !admission || !identity) throw new Error(`${name} was not admitted`);
    return this.recorded(sample, async () => {
      const harness = await this.harness();
      const sandbox = await harness.adopt(sample.request, identities);
      sample.sandbox = sandbox;
      this.requireOpen();
      const probes = await this.templates.verifyOnce(admission, sandbox);
      const rules = (admission.findings ?? []).filter(({ verdict }) => verdict === "excepted").map(({ rule }) => rule);
      this.requireOpen();
      this.journal({
        kind: "guarded",
        sample: identity,
        sandbox: sandbox.name,
        provider: harness.provider,
        template: admission.template,
        excepted: [...new Set([...rules, ...probes])],
        changes: admission.changes,
      });
      this.templates.beginUse(admission, sandbox.name);
      sample.isGuarded = true;
      return {};
    });
  }

  private fail({ name, message }: RequestOf<"fail">): Reply {
    const sample = this.samples.get(name)?.identity;
    if (sample) this.journal({ kind: "failed", sample, sandbox: name, message });
    return {};
  }

  private async check(name: string): Promise<Reply> {
    const sample = this.samples.get(name);
    if (sample?.sandbox) sample.lost ??= endingOf(this.run) ?? (await conditionOf(this.run, sample.sandbox)).lost;
    return { lost: sample?.lost };
  }

  private async save(request: RequestOf<"save">): Promise<Reply> {
    const { run } = this;
    const sample = this.samples.get(request.name);
    const { admission, identity } = sample ?? {};
    if (!sample || !admission || !identity) return {};
    const ending = endingOf(run);
    if (ending !== undefined) return this.leave(sample, ending);
    // A sample that was cancelled before it was adopted may have its labels already.
    const sandbox = sample.sandbox ?? (await run.sandboxes()).find(({ name }) => name === request.name);
    return sandbox ? this.saveStarted({ ...sample, admission, identity, sandbox }, request) : {};
  }

  /** Whoever ends the run snapshots its sandboxes and removes them, but cannot have seen one that started later. */
  private async leave(sample: Sample, lost: string): Promise<Reply> {
    this.samples.delete(sample.request.name);
    if (this.run.record.stage === "ended") await this.run.driver.sweep().catch(() => {});
    const unknown = ["what the sandbox met at the boundary, which the run's folder may say"];
    return { lost, isKept: true, note: { ...this.noteOf(sample), lost, unknown } };
  }

  private async saveStarted(sample: StartedSample, request: RequestOf<"save">): Promise<Reply> {
    const { run } = this;
    const { admission, identity, sandbox, isGuarded } = sample;
    const about = { sample: identity, sandbox: sandbox.name };
    const condition = await conditionOf(run, sandbox);
    const ending = endingOf(run);
    if (ending !== undefined) return this.leave(sample, ending);

    const { current } = condition;
    const lost = isGuarded ? (sample.lost ?? condition.lost) : undefined;
    const usable = isGuarded && lost === undefined ? current : undefined;
    const note: SampleNote = { ...this.noteOf(sample), lost };
    const warnings: string[] = [];
    let error: string | undefined;
    try {
      const [round, observation] = await Promise.all([
        this.templates.endUse(admission, sandbox.name, usable),
        usable && observe(run, sandbox, usable),
      ]);
      Object.assign(note, observation);
      if (request.isOutOfTime || run.timeLeft <= 0) note.limits.push({ kind: "time", services: [] });
      const troubles = round ? this.judgeLaterRound(round, about) : [];
      warnings.push(...troubles);

      const hasFailed = request.hasFailed || lost !== undefined || troubles.length > 0;
      if (current && (this.snapshots === "all" || (this.snapshots === "failed" && hasFailed)))
        note.snapshot = snapshotPlace(run, await snapshotSandbox(run, current, { label: "samples", last: true }));
      // After the snapshot, which stops whatever the agent left running.
      const { refused, unknown } = refusalsIn(await saveEgress(run, [current ?? sandbox]));
      note.refused = refused;
      note.unknown.push(...unknown);
    } catch (failure) {
      await run.driver.stop(sandbox).catch(() => {});
      error = causeOf(failure);
      note.unknown.push(error);
    }
    if (lost !== undefined) this.journal({ kind: "lost", ...about, message: lost });
    this.journal({ kind: "ended", ...about, note, isUnused: request.isUnused });
    const events = eventsOf({ ...note, lost: undefined });
    if (events.length > 0) warnings.push(`sample ${identity.id} of ${identity.task} ${events.join("; ")}`);
    return { error, warnings, note, lost };
  }

  /** Only an opening of the boundary stops the run. Any other failure stays with its sample. Returns what to tell the user. */
  private judgeLaterRound(round: ProbeRound, about: { sample: SampleIdentity; sandbox: string }): string[] {
    const failures = round.results.filter(blocks);
    const describe = (results: ProbeResult[]): string => causeOf(new BoundaryBroken({ ...round, results }));
    const broken = failures.filter(({ status }) => status === "broken");
    if (broken.length > 0) {
      const message = describe(broken);
      if (broken.some(({ probe }) => probe !== "probe-secrets")) reportDrift(this.run, message);
      this.journal({ kind: "drift", ...about, message });
      return [message];
    }
    if (failures.length === 0) return [];
    const details = failures.map(({ probe, service, detail }) => `[${probe}] ${service}: ${detail}`);
    const message = `the boundary of ${about.sandbox} could not be tested at its end: ${details.slice(0, 3).join("; ")}`;
    this.journal({ kind: "untested", ...about, message });
    return [message];
  }

  private async release(name: string): Promise<Reply> {
    const sample = this.samples.get(name);
    this.samples.delete(name);
    if (sample && endingOf(this.run) === undefined) await (await this.harness()).release?.(sample.request);
    return {};
  }
}
