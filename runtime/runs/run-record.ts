/** What this machine remembers of a run, in `SANDFLEET_HOME/records/<id>.json`. A stored format. */

import { existsSync, readdirSync } from "node:fs";
import type { Approval, Environment } from "../../core/environment/environment.js";
import { InfrastructureError, messageOf } from "../../core/errors.js";
import { isRunId, type Ownership } from "../../core/ownership.js";
import { redact } from "../../core/secrets.js";
import { isRecord } from "../../policy-packs/values.js";
import type { Place } from "../contract/driver.js";
import { isProvablyDead } from "../system/holder.js";
import { homePath, readJsonIfSound, writeJson } from "../system/home.js";

export const RECORD_VERSION = 1;

/** How a run ended. `status` is what the command returned to its caller, where there was a command. */
export interface Outcome {
  kind:
    | "completed"
    | "command-failed"
    | "time-limit"
    | "out-of-memory"
    | "interrupted"
    | "rejected"
    | "drift"
    | "failed"
    | "destroyed"
    | "stopped"
    | "tripped"
    | "reaped";
  message: string;
  status?: number;
}

export interface ImageRecord {
  service: string;
  image: string;
  digest?: string;
}

/** A sandbox of the stack's own, and the services that ran in it when the run went live. */
export interface ExpectedSandbox {
  name: string;
  services: string[];
}

/** The snapshot that a run was made from. */
export interface RestoredFrom {
  /** The folder of the run that took it. */
  folder: string;
  sandbox: string;
  taken: string;
}

const STAGES = ["starting", "live", "kept", "saved", "ended"] as const;

export interface RunRecord {
  version: typeof RECORD_VERSION;
  ownership: Ownership;
  /** Without its secrets. */
  environment: Environment;
  file?: string;
  hash?: string;
  /** Absent if the environment needed none. */
  approval?: Approval;
  /** So an agent has been in its sandbox from the start. */
  restoredFrom?: RestoredFrom;
  /** The run's folder of evidence. */
  folder: string;
  created: string;
  /** `kept`: the last snapshot failed, and the sandboxes are stopped. `saved`: it is complete, and the destroy is not. */
  stage: (typeof STAGES)[number];
  /** The process that started the run, which alone may leave it `starting`. */
  starter?: string;
  /** Where Pulumi keeps the run's stack; absent if the run was found by its labels alone. */
  stateUrl?: string;
  /** Where its resources are. The first release did not record this, nor `sandboxes`. */
  places?: Place[];
  sandboxes?: ExpectedSandbox[];
  /** Those of `sandboxes` that something else removed before their last snapshot. */
  vanished?: string[];
  images: ImageRecord[];
  outcome?: Outcome;
  /** `stop --keep` froze it, so neither its own process nor its death ends it. */
  isFrozen?: boolean;
  /** It was destroyed with no last snapshot. */
  isDiscarded?: boolean;
  /** It was found in labels or shared state, rather than started from this `SANDFLEET_HOME`. */
  isForeign?: boolean;
  ended?: string;
  /** When `reap` deleted the snapshots' files, after `snapshot.retain`. */
  snapshotsDeleted?: string;
}

const recordFile = (id: string): string => homePath("records", `${id}.json`);

export function withoutSecrets(environment: Environment): Environment {
  const services = Object.entries(environment.services).map(([name, service]) => {
    const hidden = service.secretVariables?.map((variable) => [variable, "[secret]"]);
    return [
      name,
      hidden ? { ...service, environment: { ...service.environment, ...Object.fromEntries(hidden) } } : service,
    ];
  });
  return redacted({ ...environment, services: Object.fromEntries(services) });
}

/** A copy of JSON data with every credential in its strings taken out. */
export function redacted<Data>(data: Data): Data {
  return JSON.parse(JSON.stringify(data, (_key, value) => (typeof value === "string" ? redact(value) : value)));
}

export function saveRecord(record: RunRecord): void {
  writeJson(recordFile(record.ownership.run), record);
}

/** A record that is cut off or of the wrong shape. Its run can still be found, and ended, without it. */
export class DamagedRecord extends InfrastructureError {
  constructor(readonly file: string) {
    super({ file, message: "the record is damaged", fix: "Delete it; the run is still found by its labels." });
  }
}

const isText = (value: unknown): boolean => typeof value === "string";
const isOptionalText = (value: unknown): boolean => value === undefined || isText(value);
const isListOfRecords = (value: unknown): boolean => Array.isArray(value) && value.every(isRecord);

function isEnvironment(value: unknown): boolean {
  if (!isRecord(value) || !isRecord(value.profile)) return false;
  const { tooling, host, network } = value.profile;
  return (
    [value.name, tooling, host, network].every(isText) &&
    [value.allow, value.mirrors, value.tools, value.exceptions].every(Array.isArray) &&
    [value.services, value.snapshot, value.settings].every(isRecord) &&
    typeof value.count === "number" &&
    isOptionalText(value.backend)
  );
}

/** Checked by hand, since the schema library takes longer to load than `ls` takes to run. */
export function isRecordOf(id: string, value: unknown): value is RunRecord {
  if (!isRecord(value) || value.version !== RECORD_VERSION || !isRecord(value.ownership)) return false;
  const { run, owner, expires, holder } = value.ownership;
  return (
    run === id &&
    [owner, value.folder, value.created].every(isText) &&
    [expires, holder, value.starter, value.stateUrl, value.ended].every(isOptionalText) &&
    [value.images, value.places ?? [], value.sandboxes ?? []].every(isListOfRecords) &&
    STAGES.some((stage) => stage === value.stage) &&
    isEnvironment(value.environment)
  );
}

export function readRecord(id: string): RunRecord | undefined {
  const file = recordFile(id);
  if (!isRunId(id) || !existsSync(file)) return undefined;
  const record = readJsonIfSound(file);
  if (isRecordOf(id, record)) return record;
  if (!isRecord(record) || !(Number(record.version) > RECORD_VERSION)) throw new DamagedRecord(file);
  throw new InfrastructureError({
    file,
    message: "the record is in a format that this release cannot read",
    fix: "Upgrade sandfleet.",
  });
}

/** Undefined for a damaged record too, which the next update replaces. One of a newer format is still refused. */
export function readSoundRecord(id: string, onDamage?: (damage: DamagedRecord) => void): RunRecord | undefined {
  try {
    return readRecord(id);
  } catch (error) {
    if (!(error instanceof DamagedRecord)) throw error;
    onDamage?.(error);
    return undefined;
  }
}

/** With what other processes have recorded since. */
export function latestOf(record: RunRecord): RunRecord {
  const stored = readSoundRecord(record.ownership.run);
  const isEarlierRun = stored?.ended !== undefined && stored.ended < record.created;
  return stored && !isEarlierRun ? stored : record;
}

export function recordedIds(): string[] {
  const folder = homePath("records");
  const names = existsSync(folder) ? readdirSync(folder) : [];
  return names.filter((name) => name.endsWith(".json")).map((name) => name.slice(0, -".json".length));
}

/** Every record on this machine. One that cannot be read adds a warning. */
export function readRecords(warnings: string[]): RunRecord[] {
  return recordedIds().flatMap((id) => {
    try {
      return readRecord(id) ?? [];
    } catch (error) {
      warnings.push(messageOf(error));
      return [];
    }
  });
}

/** Whether the process that owns a run is provably dead, so that nobody else will end it. */
export function isOrphaned({ ownership, stage, starter }: RunRecord): boolean {
  const owner = ownership.holder ?? (stage === "starting" ? starter : undefined);
  return owner !== undefined && isProvablyDead(owner);
}

/** Labels tell a run's profile, and nothing else of its environment. */
export function isKnownOnlyByLabels({ isForeign, hash }: RunRecord): boolean {
  return isForeign === true && hash === undefined;
}
