import { Readable, type Writable } from "node:stream";
import { InputError } from "../../core/errors.js";
import { MIB } from "../../core/quantities.js";
import type { SnapshotEntry } from "../../runtime/evidence/run-folder.js";
import type { CommandEnd, CommandSettings } from "../../runtime/life-cycle/exec.js";
import type { RunSummary } from "../../runtime/life-cycle/summaries.js";
import type { LeftOut } from "../../runtime/life-cycle/unpack.js";
import type { ProbeResult } from "../../runtime/probes/results.js";
import { requireLive } from "../../runtime/runs/find-runs.js";
import type { Run, TargetChoice } from "../../runtime/runs/run.js";
import { Collector } from "../../runtime/system/collector.js";
import { interruptibly } from "../../runtime/system/interruption.js";

const MOST_KEPT_BYTES = 16 * MIB;

export interface ExecOptions extends CommandSettings {
  /** @default none */
  input?: string | Uint8Array | Readable;
  /** Takes the bytes, of any amount, in place of the result's text. It is not ended. */
  stdout?: Writable;
  stderr?: Writable;
}

export interface ExecResult extends CommandEnd {
  /** As UTF-8. The sandbox chose this text, so treat it as untrusted. */
  stdout: string;
  stderr: string;
  /** One of the two had more than 16 MiB, and holds only its start. */
  isCut: boolean;
}

export interface SandboxSummary {
  name: string;
  services: { name: string; isRunning: boolean }[];
}

export interface Verification {
  /** False if any probe is broken or unproven, and has no exception. */
  holds: boolean;
  results: ProbeResult[];
}

export interface DestroyOptions {
  /** Takes no snapshot. */
  discard?: boolean;
  /** Only records the end, for a run whose daemon or cluster is gone for good. */
  forget?: boolean;
  /** Overrides the environment's limit on a snapshot's size. */
  maxBytes?: number;
}

/** One run, from `up` or `open`. With `await using`, it is snapshotted and destroyed when its block ends. */
export class RunHandle {
  /** @internal */
  constructor(private readonly run: Run) {}

  get id(): string {
    return this.run.id;
  }

  /** Where its snapshots and evidence go. */
  get folder(): string {
    return this.run.record.folder;
  }

  private live(): Promise<Run> {
    this.run.refresh();
    return requireLive(this.run);
  }

  /** As `sandfleet ls --format json` shows it. */
  async summary(): Promise<RunSummary> {
    const { summaryOf } = await import("../../runtime/life-cycle/summaries.js");
    this.run.refresh();
    return summaryOf(this.run.record);
  }

  async sandboxes(): Promise<SandboxSummary[]> {
    const sandboxes = await (await this.live()).sandboxes();
    return sandboxes.map((sandbox) => ({
      name: sandbox.name,
      services: sandbox.services.map(({ name, isRunning }) => ({ name, isRunning })),
    }));
  }

  /** Runs a program with its arguments; no shell reads them. A status other than 0 is returned, and not thrown. */
  async exec(command: readonly string[], options: ExecOptions = {}): Promise<ExecResult> {
    const { execInRun } = await import("../../runtime/life-cycle/exec.js");
    const { input } = options;
    const stdout = new Collector(MOST_KEPT_BYTES);
    const stderr = new Collector(MOST_KEPT_BYTES);
    const end = await execInRun(await this.live(), command, options, {
      stdin:
        input === undefined || input instanceof Readable
          ? input
          : Readable.from([Buffer.from(input)], { objectMode: false }),
      stdout: options.stdout ?? stdout,
      stderr: options.stderr ?? stderr,
    });
    return { ...end, stdout: stdout.text, stderr: stderr.text, isCut: stdout.isCut || stderr.isCut };
  }

  /** As `exec`, with this process's own input and output. What reaches a terminal has its control characters escaped. */
  async execAttached(command: readonly string[], settings: CommandSettings = {}): Promise<CommandEnd> {
    const { execInRun } = await import("../../runtime/life-cycle/exec.js");
    return execInRun(await this.live(), command, settings);
  }

  /** As `cp -r`, from a path here to an absolute path in a sandbox. */
  async copyIn(source: string, destination: string, choice?: TargetChoice): Promise<void> {
    const { copyIn } = await import("../../runtime/life-cycle/copy.js");
    requireAbsolute(destination);
    const run = await this.live();
    await copyIn(run, await run.target(choice), source, destination);
  }

  /** As `cp -r`, the other way; from the last snapshot once the run has ended. Returns what was left out as unsafe to write here, such as a device. */
  async copyOut(source: string, destination: string, choice?: TargetChoice): Promise<LeftOut[]> {
    const { copyOut } = await import("../../runtime/life-cycle/copy.js");
    requireAbsolute(source);
    if ((await this.summary()).state === "ended") {
      const { copySaved } = await import("../../runtime/life-cycle/saved/read-files.js");
      const { openSaved } = await import("../../runtime/life-cycle/saved/find-saved.js");
      return copySaved(openSaved(this.id, choice), source, destination);
    }
    const run = await this.live();
    return copyOut(run, await run.target(choice), source, destination);
  }

  /** Probes the boundary again, and adds the round to the evidence. */
  async verify(): Promise<Verification> {
    const { verifyRun } = await import("../../runtime/life-cycle/verify.js");
    const { blocks } = await import("../../runtime/probes/results.js");
    const { results } = await verifyRun(await this.live());
    return { holds: !results.some(blocks), results };
  }

  /** Saves every sandbox into the run's folder, and leaves it running. */
  async snapshot(): Promise<SnapshotEntry[]> {
    const { snapshotNow } = await import("../../runtime/life-cycle/snapshot.js");
    const run = await this.live();
    // An interruption must not leave the services paused.
    return interruptibly(() => snapshotNow(run));
  }

  /** Probes, snapshots, removes everything and seals the evidence. If the snapshot fails, the run is kept and this throws. */
  async destroy(options: DestroyOptions = {}): Promise<RunSummary> {
    const { finishRun } = await import("../../runtime/life-cycle/finish.js");
    const { printEnding } = await import("../../runtime/life-cycle/summaries.js");
    const outcome = { kind: "destroyed", message: "destroyed on request" } as const;
    await interruptibly(() => finishRun(this.run, outcome, { ...options, evenIfFrozen: true }));
    printEnding(this.run);
    return this.summary();
  }

  /** A run that `sandfleet stop --keep` has frozen is left for whoever froze it. */
  async [Symbol.asyncDispose](): Promise<void> {
    const { state } = await this.summary();
    if (state !== "ended" && state !== "frozen") await this.destroy();
  }
}

function requireAbsolute(path: string): void {
  if (!path.startsWith("/"))
    throw new InputError({
      message: `${JSON.stringify(path)} is not an absolute path`,
      fix: "Start a sandbox's path with /.",
    });
}
