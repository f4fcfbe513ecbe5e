/** Gives a harness's adapter its verdicts. docs/guard.md has the requests and their order. */

import { InfrastructureError, InputError, messageOf, RejectedError, SandfleetError } from "../../core/errors.js";
import { summarizeFinding } from "../../core/findings.js";
import { formatProfile } from "../../core/profile.js";
import { formatChange } from "../../core/task-changes.js";
import type { Admission, Harness } from "../contract/harness.js";
import { recordDesign } from "../evidence/designs.js";
import { collectEgress, recordOwnList } from "../evidence/egress-collector.js";
import { ImageGate } from "../life-cycle/images/judge.js";
import { beginSetup } from "../life-cycle/setup.js";
import { whyStopped } from "../life-cycle/tripwires/stopped.js";
import type { Run } from "../runs/run.js";
import { isOrphaned } from "../runs/run-record.js";
import { markWarm, unmarkWarm } from "../runs/warm-sandboxes.js";
import { progress } from "../system/progress.js";
import { driftOf } from "./presence.js";
import type { Reply, Request, RequestOf, SnapshotMode } from "./protocol.js";
import { Room } from "./room.js";
import { journalWhileLive, leaveSetup, noteOf, type Sample } from "./sample.js";
import { conditionOf, endingOf } from "./sample-end.js";
import { SampleSaver } from "./sample-saver.js";
import { Templates } from "./templates.js";
import { endUnused, fingerprintOf, NOT_KEPT_WARM, STARTED_AHEAD, spoilageOf } from "./warm.js";

class Cancelled extends Error {}

export class Guard {
  private readonly samples = new Map<string, Sample>();
  private readonly turns = new Map<string, Promise<unknown>>();
  private readonly said = new Set<string>();
  private readonly templates: Templates;
  private readonly saver: SampleSaver;
  private readonly room: Room;
  private readonly images: ImageGate;
  private opened?: Promise<Harness>;
  /** The adapter has shown that it looks for warm sandboxes. */
  private hasMatched = false;

  constructor(
    private readonly run: Run,
    snapshots: SnapshotMode,
  ) {
    this.templates = new Templates(run);
    this.saver = new SampleSaver(run, this.templates, snapshots);
    this.images = new ImageGate(run);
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
        journalWhileLive(this.run, request);
        return {};
      case "audit":
        await (await import("./audit/audit.js")).auditRun(this.run, [request.location]);
        return {};
      case "admit":
        return this.admit(request);
      case "match":
        return this.match(request);
      case "claim":
        return this.claim(request);
      case "adopt":
        return this.adopt(request);
      case "ready":
        return this.ready(request.name);
      case "fail":
        return this.fail(request);
      case "switch":
        return this.switch(request);
      case "check":
        return this.check(request);
      case "save":
        return this.save(request);
      case "release":
        return this.release(request.name);
    }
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
      journalWhileLive(this.run, {
        kind,
        sample: identity,
        sandbox: request.name,
        message: messageOf(error),
        problems,
      });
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

  private admit({ kind, provider, sample: identity, isWarm, atOnce, ...given }: RequestOf<"admit">): Promise<Reply> {
    const cancel = new AbortController();
    const request = { ...given, config: given.config ?? null, isSetup: !identity && !isWarm, signal: cancel.signal };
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
      if (request.allow && !harness.switchGateway)
        throw new RejectedError({ message: `${provider} cannot narrow a sample's names`, fix: "Leave `allow` out." });
      this.samples.set(request.name, sample);
      if (isWarm && !identity) {
        sample.warm = { fingerprint: await fingerprintOf(harness, request) };
        markWarm(this.run, request.name);
      }
      const admission = await this.withImagesJudged(await harness.admit(sample.request));
      sample.admission = admission;
      if (request.isSetup) {
        // The harness has not taken over the terminal yet, and would fold a warning to fit its columns.
        for (const differences of this.differences(admission)) progress.say(`sandfleet: ${differences}`);
        return { config: admission.config };
      }

      if (admission.allow) recordOwnList(this.run, request.name, admission.allow);
      if (!sample.warm) return { config: admission.config, ...(await this.offer(sample, admission, atOnce)) };
      await this.room.require(harness, admission, this.warmCount || 1);
      return { config: admission.config, fingerprint: sample.warm.fingerprint };
    });
  }

  /** The gate says its own advice, so only what an exception let pass is added. */
  private async withImagesJudged(admission: Admission): Promise<Admission> {
    const { images = {}, hidden = [], design, findings = [] } = admission;
    const judging = Object.entries(images)
      .filter(([service]) => !hidden.includes(service))
      .map(([service, id]) => this.images.require({ service, id, isTasksOwn: design?.isTasksOwn }));
    const excepted = (await Promise.all(judging)).flat().filter(({ verdict }) => verdict === "excepted");
    return { ...admission, findings: [...findings, ...excepted] };
  }

  private get warmCount(): number {
    return this.run.record.environment.samples?.warm ?? 0;
  }

  /** What a sample is told of its sandbox, if there is room for it. */
  private async offer(sample: Sample, admission: Admission, atOnce: number): Promise<Reply> {
    const differences = this.differences(admission);
    const advice = await this.room.require(
      await this.harness(),
      admission,
      atOnce + (this.hasMatched ? this.warmCount : 0),
    );
    if (this.warmCount > 0 && !this.hasMatched) advice.push(NOT_KEPT_WARM);
    const warnings = [...differences, ...this.unsaid([...advice, ...(admission.findings ?? []).map(summarizeFinding)])];
    return { hidden: admission.hidden, warnings, note: noteOf(this.run, sample) };
  }

  /** The changes that have not been said yet, as one message or none. */
  private differences({ changes = [] }: Admission): string[] {
    const unsaid = this.unsaid(changes.map(formatChange));
    return unsaid.length > 0 ? [["the sandbox differs from the task as written:", ...unsaid].join("\n  ")] : [];
  }

  private async match({ kind, provider, ...given }: RequestOf<"match">): Promise<Reply> {
    this.hasMatched = true;
    return { fingerprint: await fingerprintOf(await this.harness(), { ...given, config: given.config ?? null }) };
  }

  /** A sandbox's requests take turns, so of two claims the second finds it taken. */
  private async claim({ name, sample: identity, fingerprint, atOnce }: RequestOf<"claim">): Promise<Reply> {
    const sample = this.samples.get(name);
    if (!sample?.admission || !sample.warm?.excepted || sample.identity) throw new Error(`${name} is not warm`);
    if (sample.warm.fingerprint !== fingerprint) throw new Error(`${name} was made from another configuration`);
    const lost = await spoilageOf(this.run, sample);
    if (lost !== undefined) return { lost };

    unmarkWarm(this.run, name);
    const admission = { ...sample.admission, changes: [...(sample.admission.changes ?? []), STARTED_AHEAD] };
    Object.assign(sample, { identity, admission });
    return this.recorded(sample, async () => {
      this.requireOpen();
      const offer = await this.offer(sample, admission, atOnce);
      return { ...offer, ...(sample.isInSetup ? { awaitsReady: true } : await this.verify(sample)) };
    });
  }

  private unsaid(warnings: string[]): string[] {
    return warnings.filter((warning) => !this.said.has(warning) && this.said.add(warning));
  }

  private adopt({ name, identities, sendsReady }: RequestOf<"adopt">): Promise<Reply> {
    const sample = this.samples.get(name);
    if (!sample?.admission || sample.request.isSetup) throw new Error(`${name} was not admitted`);
    const { admission, warm } = sample;
    return this.recorded(sample, async () => {
      const sandbox = await (await this.harness()).adopt(sample.request, identities);
      sample.sandbox = sandbox;
      this.requireOpen();
      if (this.run.record.environment.setup) {
        await beginSetup(this.run, sandbox);
        sample.isInSetup = true;
      }
      if (warm) {
        // A sample's own files and script are part of setup, so its door cannot be narrowed and tested yet.
        warm.excepted = sample.isInSetup ? [] : await this.templates.verifyAhead(admission, sandbox);
        return {};
      }
      if (!sample.isInSetup) return this.verify(sample);
      return sendsReady ? { awaitsReady: true } : this.verify(sample);
    });
  }

  private ready(name: string): Promise<Reply> {
    const sample = this.samples.get(name);
    if (!sample?.isInSetup) throw new Error(`${name} is not in setup`);
    return this.recorded(sample, () => this.verify(sample));
  }

  /** The last step before the agent's first action. */
  private async verify(sample: Sample): Promise<Reply> {
    const { admission, identity, sandbox } = sample;
    if (!admission || !identity || !sandbox) throw new Error(`${sample.request.name} was not adopted`);
    await leaveSetup(this.run, sample);
    const probes = await this.templates.verifyOnce(admission, sandbox);
    const rules = (admission.findings ?? []).filter(({ verdict }) => verdict === "excepted").map(({ rule }) => rule);
    const { provider } = await this.harness();
    this.requireOpen();
    journalWhileLive(this.run, {
      kind: "guarded",
      sample: identity,
      sandbox: sandbox.name,
      provider,
      template: admission.template,
      excepted: [...new Set([...rules, ...probes, ...(sample.warm?.excepted ?? [])])],
      changes: admission.changes,
    });
    if (admission.design) recordDesign(this.run, sandbox.name, admission.design);
    this.templates.beginUse(admission, sandbox.name);
    sample.isGuarded = true;
    return {};
  }

  private fail({ name, message }: RequestOf<"fail">): Reply {
    const sample = this.samples.get(name)?.identity;
    if (sample) journalWhileLive(this.run, { kind: "failed", sample, sandbox: name, message });
    return {};
  }

  /** A phase of the sample gets its part of the names that the sample was admitted with. */
  private switch({ name, allow }: RequestOf<"switch">): Promise<Reply> {
    const { run } = this;
    const sample = this.samples.get(name);
    const { admission, identity, sandbox } = sample ?? {};
    if (!sample?.isGuarded || !admission || !identity || !sandbox) throw new Error(`${name} was not adopted`);
    return this.recorded(sample, async () => {
      if (!sandbox.gateway) return {};
      const harness = await this.harness();
      if (!harness.switchGateway || run.record.environment.profile.network !== "N1") {
        throw new RejectedError({
          message: "the task's phases have different networks, which only the gateway of N1 on Docker can follow",
          fix: "Run it at N1 or N2, on Docker.",
        });
      }
      this.requireOpen();
      const gateway = await harness.switchGateway(sample.request, allow ?? undefined, async (names) => {
        await collectEgress(run, [sandbox]);
        recordOwnList(run, name, names);
        sample.admission = { ...admission, allow: names };
        journalWhileLive(run, { kind: "switched", sample: identity, sandbox: name, allow: names });
      });
      sample.sandbox = { ...sandbox, gateway };
      return {};
    });
  }

  private async check({ name, stopped }: RequestOf<"check">): Promise<Reply> {
    const sample = this.samples.get(name);
    if (sample?.sandbox && sample.isGuarded)
      sample.lost ??= (await conditionOf(this.run, sample.sandbox, stopped)).lost;
    return { lost: sample?.lost, isStopped: whyStopped(this.run, name) !== undefined || undefined };
  }

  private async save(request: RequestOf<"save">): Promise<Reply> {
    const sample = this.samples.get(request.name);
    if (sample?.warm && !sample.identity) return endUnused(this.run, sample);
    const reply = sample ? await this.saver.save(sample, request) : {};
    if (reply.isKept) this.samples.delete(request.name);
    return reply;
  }

  private async release(name: string): Promise<Reply> {
    const sample = this.samples.get(name);
    this.samples.delete(name);
    if (sample && endingOf(this.run) === undefined) await (await this.harness()).release?.(sample.request);
    return {};
  }
}
