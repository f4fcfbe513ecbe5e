/** What a back end does for a live run. The life cycle, probes and evidence are written once, against this. */
import type { Readable, Writable } from "node:stream";
import type { Door } from "../../core/door.js";
import type { Environment } from "../../core/environment/environment.js";
import type { Problem } from "../../core/errors.js";
import type { Ownership } from "../../core/ownership.js";
import type { EgressLog, ProbeAim } from "./egress.js";
import type { Harness } from "./harness.js";
import type { ImageFiles, RestoredImage, SnapshotSink } from "./snapshot.js";
import type { Surroundings } from "./surroundings.js";
import type { BlockedAttempts, DiskUse } from "./usage.js";

/** One daemon, cluster or account that holds a run's resources. It is stored in the run's record, and has no secret. */
export interface Place {
  /** Its name within the run, such as that of one of `docker.hosts`. */
  name: string;
  address: string;
  /** What it calls itself, which differs if another comes to answer at that address. */
  id?: string;
  /** Whatever else the driver needs to reach it again, such as the path of a certificate or the name of a context. */
  access?: Record<string, string>;
}

/** What a driver is opened with. For `doctor`, `ls` and `reap` the run may be one that does not exist. */
export interface RunContext {
  environment: Environment;
  ownership: Ownership;
  /** What `identity` said as the run began. The driver goes there, whatever variables and contexts say now. */
  places?: Place[];
  /** A private folder that lasts as long as the run, for generated files. It is not part of the evidence. */
  workFolder: string;
  /** The stack's outputs, secrets included; empty if its state is lost. Slow the first time. */
  outputs(): Promise<Record<string, unknown>>;
}

export interface Checkup {
  name: string;
  /** A `problem` stops `up` before anything is created. */
  status: "ok" | "advice" | "problem";
  message: string;
  fix?: string;
  /** The problem is a control of the platform that is missing or too weak, so the run is rejected rather than failed. */
  isBoundary?: boolean;
}

export interface LiveService {
  name: string;
  /** The back end's own id for the container, pod or VM. */
  id: string;
  /** Which of the back end's hosts it is on, where there are several. */
  host?: string;
  isRunning: boolean;
  image: string;
  /** What the image resolved to, read from outside. */
  imageDigest?: string;
  /** The most that it may write. */
  diskBytes?: number;
}

export interface Sandbox {
  /** Safe as a file name. */
  name: string;
  /** Without the gateway. */
  services: LiveService[];
  gateway?: LiveService;
}

export interface Target {
  sandbox: Sandbox;
  service: LiveService;
}

export interface ExecOptions {
  /** `name`, `uid` or `uid:gid`, in place of the service's. */
  user?: string;
  stdin?: Readable;
  /** The driver writes to these and does not end them. */
  stdout: Writable;
  stderr: Writable;
  /** On abort the driver stops waiting and rejects. The command may go on until the sandbox is stopped. */
  signal?: AbortSignal;
}

export interface ExecResult {
  status: number;
  /** The kernel killed a process for memory while the command ran, whatever the command then returned. */
  outOfMemory?: boolean;
}

export type { SnapshotSink };

/** A run that the back end's labels tell of. */
export interface LabelledRun {
  ownership: Ownership;
  profile: string;
  created: string;
  /** The labels are of this later format, so only the run's id is known. */
  newerFormat?: number;
}

/** An error that the engine reported. `resource` is the Pulumi name of the resource, if it concerns one. */
export interface Diagnostic {
  resource?: string;
  message: string;
}

export interface Driver {
  /** Versions, credentials, capacity and the platform stack's controls, read live. It changes nothing. */
  checkup(): Promise<Checkup[]>;
  /** What must hold before the platform stack is deployed, read live. It changes nothing. */
  platformCheckup?(): Promise<Checkup[]>;
  /** Where the driver's requests go, read live. No step of a run goes on if that is not where the run began. */
  identity(): Promise<Place[]>;
  /** This machine has no such back end at all, as when Docker is not installed. It makes no request. */
  isAbsent?(): boolean;
  /** More variables for the Pulumi CLI, for settings that a provider takes in no other way. */
  engineVariables?(): Promise<Record<string, string>>;
  /** Live facts for the Pulumi program. Asked again, with a higher `attempt`, after a collision. */
  place?(attempt: number): Promise<unknown>;
  /** A failed update in the user's terms, or `collision` if another run took the same names or addresses. */
  explainFailure?(diagnostics: Diagnostic[]): (Problem & { path?: string[] }) | "collision" | undefined;
  /** Resolves when the sandboxes take commands, and throws if a service did not stay up. */
  waitUntilReady(signal?: AbortSignal): Promise<void>;

  /** Every run on this back end, whoever owns it. */
  listRuns(): Promise<LabelledRun[]>;
  /** This run's sandboxes in order, found by label so that no state is needed. A harness's count too. */
  sandboxes(): Promise<Sandbox[]>;

  exec(target: Target, command: string[], options: ExecOptions): Promise<ExecResult>;
  /** The services in which the kernel has killed a process for memory, where the back end can tell. */
  outOfMemory?(sandbox: Sandbox): Promise<string[]>;
  /** The services that have been refused a new process, where the back end can tell. */
  outOfProcesses?(sandbox: Sandbox): Promise<string[]>;
  /** What a service with `diskBytes` has written. */
  diskUse?(target: Target): Promise<DiskUse>;
  /** The stopped services that did not end by themselves, where the back end can tell. */
  killedFromOutside?(sandbox: Sandbox): Promise<string[]>;
  isDirectory(target: Target, path: string): Promise<boolean>;
  /** `upload` refuses by itself to put a folder where a file is, so the image needs no tool to check that. */
  readonly uploadKeepsFiles?: boolean;
  /** Unpacks a tar stream into an existing directory. */
  upload(target: Target, directory: string, tar: Readable): Promise<void>;
  /** A tar stream whose one top entry is the file or directory at `path`. */
  download(target: Target, path: string): Promise<Readable>;

  /** What can be seen of a service's boundary from outside. */
  survey(target: Target): Promise<Surroundings>;
  /**
   * Runs a Perl program with the service's view of the network and files, leaves nothing there, and returns its stdout.
   * `aims` is what the program will try to reach.
   */
  runProbe(target: Target, perl: string, signal: AbortSignal, aims?: ProbeAim[]): Promise<string>;
  /** Wraps a round of `count` services in which no agent has acted yet, for a back end that can probe those faster. */
  probingUnused?<Result>(count: number, round: () => Promise<Result>): Promise<Result>;
  /** How many services may be probed at once. @default 4 */
  readonly probesAtOnce?: number;
  /**
   * What a sandbox at N1 has asked for since the read that returned `cursor`, or since its start. It throws if the log
   * cannot be read, as when the gateway is gone; the same cursor is then tried again.
   */
  egressLog(sandbox: Sandbox, cursor?: string): Promise<EgressLog>;
  /** How often the log should be read, for a back end that keeps little of it. @default 60 */
  readonly egressEverySeconds?: number;
  /** Attempts on bare addresses, where the back end counts them apart from its egress log. */
  blockedAttempts?(sandbox: Sandbox): Promise<BlockedAttempts>;

  /** Saves each piece through `sink.part`. The `last` snapshot may stop the sandbox; any other leaves it running. */
  snapshot(sandbox: Sandbox, sink: SnapshotSink, options: { last: boolean }): Promise<void>;
  /**
   * Cuts the sandbox off and freezes it, as fast as can be. `stop` and `snapshot` must work on it afterwards, and it
   * can be repeated. Without this, `sandfleet stop` uses `stop`.
   */
  suspend?(sandbox: Sandbox): Promise<void>;
  /** Opens the image that a snapshot names, if the back end still has it. */
  openImage?(id: string): Promise<ImageFiles>;
  /** An image by its id, as `docker save` writes it. */
  saveImage?(id: string): Promise<Readable>;
  /** For `restore`: makes an image, which goes with the run, of another image and a snapshot. */
  restoreImage?(image: RestoredImage): Promise<void>;
  /** For `restore`: gives each service of the sandbox, which has not yet started, the disks of the snapshot with that id. */
  restoreDisks?(sandbox: Sandbox, snapshots: Record<string, string>): Promise<void>;
  /** Ends everything that runs in the sandbox, and keeps what it wrote. */
  stop(sandbox: Sandbox): Promise<void>;
  /** The wider door of `setup`, on a back end that has one. */
  setupDoor?: {
    /** Resolves once the sandbox reaches what `door` allows. */
    open(sandbox: Sandbox, door: Door): Promise<void>;
    /** Puts the standing door back, cuts every open connection, and returns the wider door's log, if it was open. */
    close(sandbox: Sandbox): Promise<Omit<EgressLog, "cursor">>;
  };
  /** Removes what a harness made, before Pulumi destroys the networks that it stands on. */
  removeUnmanaged?(): Promise<void>;
  /** Removes whatever still has this run's label, snapshots apart, and names what it found. Called until that is nothing. */
  sweep(): Promise<string[]>;
  /** Whether a destroy failed only on resources that are confirmed to be gone, which the provider cannot tell. */
  failedOnWhatIsGone?(diagnostics: Diagnostic[]): Promise<boolean>;

  /** Names each container of no run that appears until the signal aborts. Resolves once it is watching. */
  watchOtherContainers?(onContainer: (container: string) => void, signal: AbortSignal): Promise<void>;
  harness(): Promise<Harness>;
}
