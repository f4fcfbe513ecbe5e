/** `sandfleet stop`: freezes every run that is asked for, and only then snapshots and destroys any of them. */
import pLimit from "p-limit";
import { messageOf } from "../../core/errors.js";
import { type RunRecord, readRecords, readSoundRecord } from "../runs/run-record.js";
import { progress } from "../system/progress.js";
import { type Freeze, freezeRun, openRecorded, STOPPED } from "./freeze.js";

export interface StopOptions {
  /** Leave the sandboxes frozen. */
  keep?: boolean;
}

export interface Stopped extends Freeze {
  run: string;
  state: RunRecord["stage"];
  folder: string;
  /** Why the snapshot or the destroy failed. */
  error?: string;
}

interface FrozenRun extends Freeze {
  record: RunRecord;
}

async function freeze(record: RunRecord, options: StopOptions): Promise<FrozenRun> {
  if (record.stage === "ended") return { record, frozen: [], failures: [] };
  const id = record.ownership.run;
  const result = await freezeRun(record, options);
  progress.say(`Frozen: ${result.frozen.length} of ${id}`);
  for (const failure of result.failures) progress.say(`warning: ${id} may still be running: ${failure}`);
  return result;
}

async function end({ record, frozen, failures }: FrozenRun, { keep }: StopOptions): Promise<Stopped> {
  const run = await openRecorded(record);
  const { finishRun } = await import("./finish.js");
  const error = await finishRun(run, STOPPED, { evenIfFrozen: !keep }).then(() => undefined, messageOf);
  return { run: run.id, state: run.record.stage, folder: run.record.folder, frozen: frozen.sort(), failures, error };
}

export async function stopRun(id: string, options: StopOptions): Promise<Stopped> {
  const recorded = readSoundRecord(id);
  const isPlain = recorded !== undefined && recorded.stage !== "ended";
  const record = isPlain ? recorded : (await (await import("../runs/find-runs.js")).openRun(id)).record;
  return end(await freeze(record, options), options);
}

/** Every run that `ls` lists. The recorded ones do not wait for the search, which a dead back end can hold up. */
export async function stopEveryRun(options: StopOptions): Promise<{ stopped: Stopped[]; warnings: string[] }> {
  const warnings: string[] = [];
  const begun = new Set<string>();
  const freezeEach = async (records: RunRecord[]): Promise<FrozenRun[]> => {
    const fresh = records.filter(({ stage, ownership }) => stage !== "ended" && !begun.has(ownership.run));
    for (const { ownership } of fresh) begun.add(ownership.run);
    const results = await Promise.allSettled(fresh.map((record) => freeze(record, options)));
    for (const result of results) if (result.status === "rejected") warnings.push(messageOf(result.reason));
    return results.flatMap((result) => (result.status === "fulfilled" ? [result.value] : []));
  };
  const recorded = freezeEach(readRecords([]));
  const others = import("../runs/find-runs.js").then(async ({ findRuns }) => {
    const found = await findRuns();
    warnings.push(...found.warnings);
    return freezeEach(found.records);
  });
  const frozen = (await Promise.all([recorded, others])).flat();
  return { stopped: await pLimit(4).map(frozen, (run) => end(run, options)), warnings };
}
