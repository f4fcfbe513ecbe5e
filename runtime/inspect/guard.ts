/** Gives the plugin its verdicts: admit, adopt and verify, save, release. */
import { statfsSync } from "node:fs";
import { causeOf, InfrastructureError, InputError, messageOf, RejectedError } from "../../core/errors.js";
import { summarizeFinding } from "../../core/findings.js";
import { formatProfile } from "../../core/profile.js";
import { formatBytes, MIB } from "../../core/quantities.js";
import { requireHealthy } from "../contract/checkups.js";
import type { Checkup, Sandbox } from "../contract/driver.js";
import type { Admission, Harness, SampleRequest } from "../contract/harness.js";
import { saveEgress } from "../evidence/egress.js";
import { snapshotSandbox } from "../life-cycle/snapshot.js";
import type { Run } from "../runs/run.js";
import { isOrphaned } from "../runs/run-record.js";
import { addToJournal } from "./journal.js";
import { driftOf, reportDrift } from "./presence.js";
import type { Reply, Request, RequestOf, SampleIdentity, SnapshotMode } from "./protocol.js";
import { Templates } from "./templates.js";

/** Room for the run's own records. A snapshot's size cannot be known beforehand. */
const LEAST_FREE_BYTES = 64 * MIB;

class Cancelled extends Error {}

interface Sample {
  request: SampleRequest;
  cancel: AbortController;
  identity?: SampleIdentity;
  admission?: Admission;
  sandbox?: Sandbox;
  isGuarded?: boolean;
}

export class Guard {
  private readonly samples = new Map<string, Sample>();
  private readonly turns = new Map<string, Promise<unknown>>();
  private readonly capacities = new Map<string, Promise<Checkup[]>>();
  private readonly said = new Set<string>();
  private readonly templates: Templates;
  private opened?: Promise<Harness>;

  constructor(
    private readonly run: Run,
    private readonly snapshots: SnapshotMode,
  ) {
    this.templates = new Templates(run);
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
    this.run.refresh();
    const { stage, folder } = this.run.record;
    // From here on the folder is sealed, and whoever ends the run removes its sandboxes.
    if (stage !== "live") throw new InputError({ message: `${this.run.id} is not live`, fix: "Start a new run." });
    switch (request.kind) {
      case "log":
        addToJournal(folder, request);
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
  private async recorded(sample: Sample, step: () => Promise<Reply>): Promise<Reply> {
    try {
      return await step();
    } catch (error) {
      if (error instanceof Cancelled) throw error;
      const kind = error instanceof RejectedError || error instanceof InputError ? "refused" : "failed";
      const entry = { kind, sandbox: sample.request.name, message: messageOf(error) } as const;
      if (sample.identity) addToJournal(this.run.record.folder, { ...entry, sample: sample.identity });
      throw error;
    }
  }

  private requireOpen(): void {
    const { run } = this;
    const fix = "Start a new run.";
    const drift = driftOf(run);
    if (drift !== undefined) throw new RejectedError({ message: drift, fix });
    if (run.record.outcome || run.timeLeft <= 0 || isOrphaned(run.record))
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
      if (!sample.identity) return { config: admission.config };

      const advice = await this.requireRoom(harness, admission, atOnce);
      const warnings = [...advice, ...(admission.findings ?? []).map(summarizeFinding)];
      return { config: admission.config, hidden: admission.hidden, warnings: this.unsaid(warnings) };
    });
  }

  /** Checked before a template's first sample, for as many as will run at once. Returns the advice. */
  private async requireRoom(harness: Harness, { template, services }: Admission, atOnce: number): Promise<string[]> {
    const key = `${template} ${atOnce}`;
    const checking = this.capacities.get(key) ?? harness.capacity?.(atOnce, services) ?? Promise.resolve([]);
    this.capacities.set(key, checking);
    const checks = await checking.catch((error: unknown) => {
      this.capacities.delete(key);
      throw error;
    });
    requireHealthy(checks.filter(({ status }) => status === "problem"));

    const { folder } = this.run.record;
    const { bavail, bsize } = statfsSync(folder);
    if (bavail * bsize < LEAST_FREE_BYTES) {
      const message = `only ${formatBytes(bavail * bsize)} is free for the run's folder`;
      throw new InfrastructureError({ file: folder, message, fix: "Free some space, or choose another --out." });
    }
    return checks.filter(({ status }) => status === "advice").map(({ message, fix = "" }) => `${message} ${fix}`);
  }

  private unsaid(warnings: string[]): string[] {
    return warnings.filter((warning) => !this.said.has(warning) && this.said.add(warning));
  }

  private adopt({ name, identities }: RequestOf<"adopt">): Promise<Reply> {
    const sample = this.samples.get(name);
    const { admission, identity } = sample ?? {};
    if (!sample || !admission || !identity) throw new Error(`${name} was not admitted`);
    return this.recorded(sample, async () => {
      const harness = await this.harness();
      const sandbox = await harness.adopt(sample.request, identities);
      sample.sandbox = sandbox;
      const probes = await this.templates.verifyOnce(admission, sandbox);
      const rules = (admission.findings ?? []).filter(({ verdict }) => verdict === "excepted").map(({ rule }) => rule);
      this.requireOpen();
      addToJournal(this.run.record.folder, {
        kind: "guarded",
        sample: identity,
        sandbox: sandbox.name,
        provider: harness.provider,
        template: admission.template,
        excepted: [...new Set([...rules, ...probes])],
      });
      sample.isGuarded = true;
      return {};
    });
  }

  private fail({ name, message }: RequestOf<"fail">): Reply {
    const sample = this.samples.get(name)?.identity;
    if (sample) addToJournal(this.run.record.folder, { kind: "failed", sample, sandbox: name, message });
    return {};
  }

  /** If this throws, the plugin keeps the sandbox from the provider's clean-up. */
  private async save({ name, hasFailed }: RequestOf<"save">): Promise<Reply> {
    const { run } = this;
    const { admission, identity, isGuarded, ...sample } = this.samples.get(name) ?? ({} as Partial<Sample>);
    // A sample that was cancelled before it was adopted may have its labels already.
    const sandbox = sample.sandbox ?? (await run.sandboxes()).find((candidate) => candidate.name === name);
    if (!sandbox || !admission || !identity) return {};
    const about = { sample: identity, sandbox: sandbox.name };
    const warnings: string[] = [];

    try {
      const killed = (await run.driver.outOfMemory?.(sandbox).catch(() => [])) ?? [];
      if (killed.length > 0) {
        addToJournal(run.record.folder, { kind: "out-of-memory", ...about, services: killed });
        warnings.push(`the kernel killed a process for memory in ${killed.join(", ")} of ${sandbox.name}`);
      }
      const drift = isGuarded ? await this.templates.verifyIfDue(admission, sandbox.name).catch(causeOf) : undefined;
      if (drift) {
        reportDrift(run, drift);
        addToJournal(run.record.folder, { kind: "drift", ...about, message: drift });
        warnings.push(drift);
      }
      await saveEgress(run, [sandbox]);
      if (this.snapshots === "all" || (this.snapshots === "failed" && (hasFailed || drift)))
        await snapshotSandbox(run, sandbox, { label: "samples", last: true });
      return { warnings };
    } catch (error) {
      await run.driver.stop(sandbox).catch(() => {});
      throw new Error(causeOf(error));
    }
  }

  private async release(name: string): Promise<Reply> {
    const sample = this.samples.get(name);
    this.samples.delete(name);
    if (sample) await (await this.harness()).release?.(sample.request);
    return {};
  }
}
