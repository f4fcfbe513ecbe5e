/** Finds runs in this machine's records and in the back ends' labels, which outlive a lost record or state. */
import type { Environment } from "../../core/environment/environment.js";
import { causeOf, InputError, messageOf } from "../../core/errors.js";
import { parseProfile } from "../../core/profile.js";
import { MIB } from "../../core/quantities.js";
import type { Driver, LabelledRun } from "../contract/driver.js";
import { driverFor } from "../drivers/index.js";
import { homePath } from "../system/home.js";
import { Run } from "./run.js";
import { RECORD_VERSION, type RunRecord, readRecord, readRecords, withoutSecrets } from "./run-record.js";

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

/** A driver for looking at a back end as a whole. */
export function lookoutFor(environment: Environment): Promise<Driver | undefined> {
  const ownership = { run: `${environment.name}-none`, owner: "nobody" };
  return driverFor({ environment, ownership, workFolder: homePath("work", ownership.run), outputs: async () => ({}) });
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

/** Looks in the records, and on every back end that a live record or one of `environments` names. */
export async function findRuns(environments: Environment[] = []): Promise<FoundRuns> {
  const warnings: string[] = [];
  const known = new Map(readRecords(warnings).map((record) => [record.ownership.run, record]));
  const found = new Map([...known].filter(([, { stage }]) => stage !== "ended"));

  const sharedUrl = process.env.PULUMI_BACKEND_URL;
  const shared = sharedUrl
    ? await (await import("./shared-records.js"))
        .sharedState(sharedUrl, (id) => known.has(id), warnings)
        .catch((error: unknown) => {
          warnings.push(`the shared state cannot be read: ${causeOf(error)}`);
        })
    : undefined;
  for (const record of shared?.records ?? []) found.set(record.ownership.run, record);

  const placeOf = ({ backend, settings }: Environment): string =>
    JSON.stringify([backend, backend && settings[backend]]);
  const named = [...environments, ...[...found.values()].map(({ environment }) => environment)];
  const places = new Map([DEFAULT_DOCKER, ...named].map((environment) => [placeOf(environment), environment]));
  for (const environment of places.values()) {
    try {
      for (const labelled of (await (await lookoutFor(environment))?.listRuns()) ?? []) {
        const id = labelled.ownership.run;
        // A stack that plain `pulumi up` deploys again keeps its id, and is then a new run.
        const earlier = known.get(id);
        const ended = earlier?.starter === undefined && labelled.created > (earlier?.ended ?? "") ? undefined : earlier;
        // Something that appears after its run has ended, such as a slow install, is a leftover of that run.
        if (!found.has(id))
          found.set(
            id,
            ended ?? {
              ...recordOfLabels(labelled, environment),
              stateUrl: shared?.stacks.includes(id) ? sharedUrl : undefined,
            },
          );
      }
    } catch (error) {
      // Many users have no Docker daemon, and no run that needs one.
      if (environment !== DEFAULT_DOCKER) warnings.push(messageOf(error));
    }
  }
  return { records: [...found.values()].sort((a, b) => a.created.localeCompare(b.created)), warnings };
}

/** The run with this id, ended or not. */
export async function openRun(id: string): Promise<Run> {
  const recorded = readRecord(id);
  const mayLiveAgain = recorded === undefined || (recorded.stage === "ended" && recorded.starter === undefined);
  const found = mayLiveAgain ? (await findRuns()).records.find(({ ownership }) => ownership.run === id) : undefined;
  const record = found ?? recorded;
  if (!record)
    throw new InputError({ message: `there is no run "${id}"`, fix: "See `sandfleet ls` for the runs' ids." });
  return Run.open(record);
}

export async function openLiveRun(id: string): Promise<Run> {
  const run = await openRun(id);
  if (run.record.stage !== "ended") return run;
  throw new InputError({ message: `${id} has ended`, fix: `Its snapshots and evidence are in ${run.record.folder}.` });
}
