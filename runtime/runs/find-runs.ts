/** Finds runs in this machine's records and in the back ends' labels, which outlive a lost record or state. */
import type { Environment } from "../../core/environment/environment.js";
import { causeOf, InputError, messageOf } from "../../core/errors.js";
import { parseProfile } from "../../core/profile.js";
import { MIB } from "../../core/quantities.js";
import type { Driver, LabelledRun, Place } from "../contract/driver.js";
import { driverFor } from "../drivers/index.js";
import { hasLocalStack, localStateUrl } from "../pulumi/state-store.js";
import { homePath } from "../system/home.js";
import { progress } from "../system/progress.js";
import { requireSamePlaces } from "./places.js";
import { Run } from "./run.js";
import {
  type DamagedRecord,
  RECORD_VERSION,
  type RunRecord,
  readRecords,
  readSoundRecord,
  withoutSecrets,
} from "./run-record.js";
import type { SharedState } from "./shared-records.js";

/** Stands for the default Docker daemon where no environment file is named. */
export const DEFAULT_DOCKER: Environment = {
  name: "unknown",
  profile: { tooling: "T0", host: "H1", network: "N0" },
  backend: "docker",
  allow: [],
  mirrors: [],
  tools: [],
  ttlSeconds: 0,
  count: 0,
  services: {},
  networks: {},
  exceptions: [],
  verifyEverySeconds: 300,
  snapshot: { paths: [], maxBytes: 10_240 * MIB },
  settings: {},
  folder: ".",
};

/** A driver for looking at a back end as a whole, rather than at one run. */
export function backendDriver(environment: Environment, places?: Place[]): Promise<Driver | undefined> {
  const ownership = { run: `${environment.name}-none`, owner: "nobody" };
  const workFolder = homePath("work", ownership.run);
  return driverFor({ environment, ownership, places, workFolder, outputs: async () => ({}) });
}

/** All that labels can say of a run. The back end's settings are those through which it was seen. */
function recordOfLabels({ ownership, profile, created }: LabelledRun, seenThrough: Environment): RunRecord {
  const { backend, settings, folder, snapshot } = withoutSecrets(seenThrough);
  const name = ownership.run.replace(/-[^-]*$/, "");
  return {
    version: RECORD_VERSION,
    ownership,
    environment: { ...DEFAULT_DOCKER, name, profile: parseProfile(profile), backend, settings, folder, snapshot },
    folder: homePath("runs", ownership.run),
    created,
    stage: "live",
    isForeign: true,
    images: [],
  };
}

export interface FoundRuns {
  /** Those that have not ended, or that still have resources. */
  records: RunRecord[];
  /** What could not be looked at. */
  warnings: string[];
}

/** One back end to look on, and the first run that is recorded as living there. */
interface Search {
  environment: Environment;
  record?: RunRecord;
}

async function readStacks(url: string, isKnown: (id: string) => boolean, warnings: string[]): Promise<SharedState> {
  try {
    return await (await import("./shared-records.js")).sharedState(url, isKnown, warnings);
  } catch (error) {
    warnings.push(`the state at ${url} cannot be read: ${causeOf(error)}`);
    return { stacks: [], records: [] };
  }
}

function asForeign(record: RunRecord): RunRecord {
  return { ...record, folder: homePath("runs", record.ownership.run), starter: undefined, isForeign: true };
}

/** A stack that plain `pulumi up` deploys again keeps its id, and is then a new run. */
function isDeployedAgain({ starter, ended = "" }: RunRecord, { created }: LabelledRun): boolean {
  return starter === undefined && created > ended;
}

/** The record of a run whose own is lost: the copy in its stack if this machine holds that, or else what its labels say. */
async function recoveredRecord(fromLabels: RunRecord, warnings: string[]): Promise<RunRecord> {
  const { run } = fromLabels.ownership;
  const stateUrl = localStateUrl();
  if (!hasLocalStack(stateUrl, run)) return fromLabels;
  const { records } = await readStacks(stateUrl, (id) => id !== run, warnings);
  return records[0] ?? { ...fromLabels, stateUrl };
}

function searchesFor(environments: Environment[], records: RunRecord[]): Search[] {
  const searches: Search[] = [
    ...environments.map((environment) => ({ environment })),
    // This machine's own settings are what leads to someone else's run.
    ...records.map((record) => ({ environment: record.environment, record: record.isForeign ? undefined : record })),
  ];
  const keyOf = ({ environment: { backend, settings }, record }: Search): string =>
    JSON.stringify([backend, backend && settings[backend], record?.places]);
  return [...new Map(searches.map((search) => [keyOf(search), search])).values()];
}

/** The runs that one back end's labels tell of, and where that is. */
async function labelledRunsOn({ environment, record }: Search): Promise<{ runs: LabelledRun[]; places?: Place[] }> {
  const driver = await backendDriver(environment, record?.places);
  // Many users have no Docker daemon, and no run that needs one.
  if (!driver || (environment === DEFAULT_DOCKER && driver.isAbsent?.())) return { runs: [] };
  const places = await driver.identity();
  if (record?.places) requireSamePlaces(record.ownership.run, record.places, places);
  return { runs: await driver.listRuns(), places };
}

/** Looks in the records, on every back end that a live record or one of `environments` names, and on the default daemon. */
export async function findRuns(environments: Environment[] = [], { onDefaultDaemon = true } = {}): Promise<FoundRuns> {
  const warnings: string[] = [];
  const known = new Map(readRecords(warnings).map((record) => [record.ownership.run, record]));
  const found = new Map([...known].filter(([, { stage }]) => stage !== "ended"));

  const sharedUrl = process.env.PULUMI_BACKEND_URL;
  const shared = sharedUrl ? await readStacks(sharedUrl, (id) => known.has(id), warnings) : undefined;
  for (const record of shared?.records ?? []) found.set(record.ownership.run, asForeign(record));

  async function recordFor(labelled: LabelledRun, search: Search, places?: Place[]): Promise<RunRecord> {
    const id = labelled.ownership.run;
    if (labelled.newerFormat)
      throw new Error(`their format, ${labelled.newerFormat}, is newer than this release\n  fix: Upgrade sandfleet.`);
    const ended = known.get(id);
    // Something that appears after its run has ended, such as a slow install, is a leftover of that run.
    if (ended && !isDeployedAgain(ended, labelled)) return ended;
    const stateUrl = shared?.stacks.includes(id) ? sharedUrl : undefined;
    return recoveredRecord({ ...recordOfLabels(labelled, search.environment), stateUrl, places }, warnings);
  }

  const defaults = onDefaultDaemon ? [DEFAULT_DOCKER] : [];
  for (const search of searchesFor([...defaults, ...environments], [...found.values()])) {
    const { runs, places } = await labelledRunsOn(search).catch((error: unknown) => {
      warnings.push(messageOf(error));
      return { runs: [], places: undefined };
    });
    for (const labelled of runs.filter(({ ownership }) => !found.has(ownership.run))) {
      try {
        found.set(labelled.ownership.run, await recordFor(labelled, search, places));
      } catch (error) {
        warnings.push(`the labels of ${labelled.ownership.run} cannot be read: ${causeOf(error)}`);
      }
    }
  }
  const records = [...found.values()].sort((a, b) => a.created.localeCompare(b.created));
  return { records, warnings: [...new Set(warnings)] };
}

/** The run with this id, ended or not. */
export async function openRun(id: string): Promise<Run> {
  let damage: DamagedRecord | undefined;
  const recorded = readSoundRecord(id, (error) => {
    damage = error;
  });
  const mayLiveAgain = recorded === undefined || (recorded.stage === "ended" && recorded.starter === undefined);
  const search = mayLiveAgain ? await findRuns() : undefined;
  const record = search?.records.find(({ ownership }) => ownership.run === id) ?? recorded;
  if (record && damage) progress.say(`warning: ${damage.file} is damaged; the run was found by its labels.`);
  if (record) return Run.open(record);
  if (damage) throw damage;
  for (const warning of search?.warnings ?? []) progress.say(`warning: ${warning}`);
  throw new InputError({ message: `there is no run "${id}"`, fix: "See `sandfleet ls` for the runs' ids." });
}

export async function openLiveRun(id: string): Promise<Run> {
  return requireLive(await openRun(id));
}

export async function requireLive(run: Run): Promise<Run> {
  if (run.record.stage !== "ended") return run.requireSamePlace().then(() => run);
  throw new InputError({
    message: `${run.id} has ended`,
    fix: `Its snapshots and evidence are in ${run.record.folder}.`,
  });
}
