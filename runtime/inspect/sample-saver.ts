/** A sample's end: its last probes, its snapshot and egress log, and its note. */

import { causeOf } from "../../core/errors.js";
import { blockedIn } from "../evidence/blocked-collector.js";
import { saveEgress } from "../evidence/egress-collector.js";
import { eventsOf, type SampleNote } from "../evidence/sample-note.js";
import { snapshotSandbox } from "../life-cycle/snapshot.js";
import { settle, whyStopped } from "../life-cycle/tripwires/stopped.js";
import { tripOnDrift } from "../life-cycle/tripwires/trip.js";
import { blocks, type ProbeResult, type ProbeRound } from "../probes/results.js";
import { BoundaryBroken } from "../probes/verify.js";
import type { Run } from "../runs/run.js";
import { InjectedTools } from "./injected-tools.js";
import { reportDrift } from "./presence.js";
import type { Reply, RequestOf, SampleIdentity, SnapshotMode } from "./protocol.js";
import { journalWhileLive, leaveSetup, noteOf, type Sample } from "./sample.js";
import { conditionOf, endingOf, observe, refusalsIn, snapshotPlace } from "./sample-end.js";
import { checkStoredRefusals, checkWires, withIncidents } from "./sample-wires.js";
import type { Templates } from "./templates.js";

type StartedSample = Sample & Required<Pick<Sample, "identity" | "admission" | "sandbox">>;

/** A credential that the agent made is its sample's own affair. */
const isOpening = (result: ProbeResult): boolean =>
  blocks(result) && result.status === "broken" && result.probe !== "probe-secrets";

export class SampleSaver {
  private readonly tools: InjectedTools;

  constructor(
    private readonly run: Run,
    private readonly templates: Templates,
    private readonly snapshots: SnapshotMode,
  ) {
    this.tools = new InjectedTools(run.record.folder);
  }

  async save(sample: Sample, request: RequestOf<"save">): Promise<Reply> {
    const { admission, identity } = sample;
    if (!admission || !identity) return {};
    const ending = endingOf(this.run);
    if (ending !== undefined) return this.leave(sample, ending);
    await leaveSetup(this.run, sample);
    // A sample that was cancelled before it was adopted may have its labels already.
    const sandbox = sample.sandbox ?? (await this.run.sandboxes()).find(({ name }) => name === request.name);
    return sandbox ? this.saveStarted({ ...sample, admission, identity, sandbox }, request) : {};
  }

  /** Whoever ends the run snapshots its sandboxes and removes them, but cannot have seen one that started later. */
  private async leave(sample: Sample, lost: string): Promise<Reply> {
    if (this.run.record.stage === "ended") await this.run.driver.sweep().catch(() => {});
    const unknown = ["what the sandbox met at the boundary, which the run's folder may say"];
    const note = withIncidents(this.run, sample.request.name, { ...noteOf(this.run, sample), lost, unknown });
    return { lost, isKept: true, note };
  }

  private async saveStarted(sample: StartedSample, request: RequestOf<"save">): Promise<Reply> {
    const { run } = this;
    const { admission, identity, sandbox, isGuarded } = sample;
    const about = { sample: identity, sandbox: sandbox.name };
    const condition = await conditionOf(run, sandbox, request.stopped);
    const ending = endingOf(run);
    if (ending !== undefined) return this.leave(sample, ending);

    const { current } = condition;
    const subject = { sandbox: current ?? sandbox, sample: identity.id };
    const lostEarlier = isGuarded ? (sample.lost ?? condition.lost) : undefined;
    const usable = isGuarded && lostEarlier === undefined ? current : undefined;
    let note: SampleNote = noteOf(run, sample);
    const warnings: string[] = [];
    let error: string | undefined;
    try {
      const [round, observation] = await Promise.all([
        this.templates.endUse(admission, sandbox.name, usable),
        usable && observe(run, sandbox, usable),
      ]);
      Object.assign(note, observation);
      note.stopped = note.stopped.filter((service) => !request.stopped?.includes(service));
      if (request.isOutOfTime || run.timeLeft <= 0) note.limits.push({ kind: "time", services: [] });
      if (usable) await checkWires(run, subject, note);
      if (round) await tripOnDrift(run, round, [subject], round.results.some(isOpening));
      const trouble = round && this.judgeRound(round, about);
      if (trouble) warnings.push(trouble);

      const isLost = (lostEarlier ?? whyStopped(run, sandbox.name)) !== undefined;
      const hasFailed = request.hasFailed || isLost || trouble !== undefined;
      if (current && (this.snapshots === "all" || (this.snapshots === "failed" && hasFailed))) {
        const harnessTools = request.tools && (await this.tools.keep(request.tools));
        const entries = await snapshotSandbox(run, current, { label: "samples", last: true, harnessTools });
        note.snapshot = snapshotPlace(run, entries);
      }
    } catch (failure) {
      await run.driver.stop(sandbox).catch(() => {});
      error = causeOf(failure);
      note.unknown.push(error);
    }
    // After the snapshot, which stops whatever the agent left running.
    const { refused, unknown } = refusalsIn([
      ...(await saveEgress(run, [subject.sandbox])),
      ...blockedIn(run, sandbox.name),
    ]);
    note.refused = refused;
    note.unknown.push(...unknown);

    if (isGuarded) await checkStoredRefusals(run, subject);
    const stop = settle(run, sandbox.name);
    if (run.record.outcome?.kind === "tripped") return this.leave(sample, `${endingOf(run)}`);
    const lost = stop ?? lostEarlier;
    const isStopped = stop !== undefined || undefined;
    note = withIncidents(run, sandbox.name, { ...note, lost });

    if (lost !== undefined) journalWhileLive(run, { kind: "lost", ...about, message: lost, isStopped });
    journalWhileLive(run, { kind: "ended", ...about, note, isUnused: request.isUnused });
    const events = eventsOf({ ...note, lost: undefined });
    if (events.length > 0) warnings.push(`sample ${identity.id} of ${identity.task} ${events.join("; ")}`);
    return { error, warnings, note, lost, isStopped };
  }

  /** Only an opening of the boundary stops the run. Any other failure stays with its sample. Returns what to tell the user. */
  private judgeRound(round: ProbeRound, about: { sample: SampleIdentity; sandbox: string }): string | undefined {
    const failures = round.results.filter(blocks);
    const broken = failures.filter(({ status }) => status === "broken");
    if (broken.length > 0) {
      const message = causeOf(new BoundaryBroken({ ...round, results: broken }));
      if (broken.some(isOpening)) reportDrift(this.run, message);
      journalWhileLive(this.run, { kind: "drift", ...about, message });
      return message;
    }
    if (failures.length === 0) return undefined;
    const details = failures.map(({ probe, service, detail }) => `[${probe}] ${service}: ${detail}`);
    const message = `the boundary of ${about.sandbox} could not be tested at its end: ${details.slice(0, 3).join("; ")}`;
    journalWhileLive(this.run, { kind: "untested", ...about, message });
    return message;
  }
}
