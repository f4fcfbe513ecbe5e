/** What this machine remembers of a run, in `SANDFLEET_HOME/records/<id>.json`. A stored format. */
import { existsSync, readdirSync } from "node:fs";
import type { Environment } from "../../core/environment/environment.js";
import { InfrastructureError, messageOf } from "../../core/errors.js";
import { isRunId, type Ownership } from "../../core/ownership.js";
import { redact } from "../../core/secrets.js";
import { isProvablyDead } from "../system/holder.js";
import { homePath, readIfPresent, writeJson } from "../system/home.js";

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
    | "reaped";
  message: string;
  status?: number;
}

export interface ImageRecord {
  service: string;
  image: string;
  digest?: string;
}

export interface RunRecord {
  version: typeof RECORD_VERSION;
  ownership: Ownership;
  /** Without its secrets. */
  environment: Environment;
  file?: string;
  hash?: string;
  /** The run's folder of evidence. */
  folder: string;
  created: string;
  /** `kept`: the last snapshot failed, and the sandboxes are stopped. `saved`: it is complete, and the destroy is not. */
  stage: "starting" | "live" | "kept" | "saved" | "ended";
  /** The process that started the run, which alone may leave it `starting`. */
  starter?: string;
  /** Where Pulumi keeps the run's stack; absent if the run was found by its labels alone. */
  stateUrl?: string;
  images: ImageRecord[];
  outcome?: Outcome;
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

export function readRecord(id: string): RunRecord | undefined {
  const file = recordFile(id);
  const text = isRunId(id) ? readIfPresent(file) : undefined;
  if (text === undefined) return undefined;
  let record: Partial<RunRecord> | null;
  try {
    record = JSON.parse(text);
  } catch {
    throw new InfrastructureError({
      file,
      message: "the record is damaged",
      fix: "Delete it; the run is still found by its labels.",
    });
  }
  if (record?.version !== RECORD_VERSION) {
    throw new InfrastructureError({
      file,
      message: "the record is in a format that this release cannot read",
      fix: "Upgrade sandfleet.",
    });
  }
  return record as RunRecord;
}

/** Every record on this machine. One that cannot be read adds a warning. */
export function readRecords(warnings: string[]): RunRecord[] {
  const folder = homePath("records");
  return (existsSync(folder) ? readdirSync(folder) : []).flatMap((name) => {
    try {
      return (name.endsWith(".json") && readRecord(name.slice(0, -".json".length))) || [];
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
