/** Finds the names that a trusted command needs, by running it with every public name open and logged. */
import { accessSync, constants, existsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { finished } from "node:stream/promises";
import { BACKENDS } from "../../core/backends/index.js";
import { domainsCover } from "../../core/domains.js";
import { rulesInForce } from "../../core/door.js";
import type { Environment, LoadedEnvironment } from "../../core/environment/environment.js";
import { loadEnvironment } from "../../core/environment/load.js";
import { InputError } from "../../core/errors.js";
import { printable } from "../../core/printable.js";
import { disk } from "../../policy-packs/sources/disk.js";
import {
  currentEgress,
  type Denial,
  destinationOf,
  explainDenial,
  isDomain,
  summarizeDenials,
} from "../evidence/egress.js";
import type { EgressEvent } from "../evidence/egress-events.js";
import type { Run } from "../runs/run.js";
import type { Outcome } from "../runs/run-record.js";
import { readIfPresent } from "../system/home.js";
import { sandboxOutput } from "../system/sandbox-output.js";
import type { Workload } from "./life-cycle.js";
import { setupRequests } from "./setup.js";
import { commandOutcome } from "./workload.js";

export interface Learned {
  run: string;
  allow: string[];
  /** Names that only setup needed. */
  setup: string[];
  /** What no entry of `allow` would let through, such as another port or a private address. */
  refused: Denial[];
  /** Why the list may lack names. */
  gaps: string[];
}

const FILE_HEADING = "# Written by `sandfleet learn`.";

/** The same sandbox at N0, behind the gateway that logs names. Credentials still go where they did. */
function opened(environment: Environment, count: number): Environment {
  const credentials = rulesInForce(environment).filter(({ credential }) => credential);
  const allow = [...new Set(credentials.map(({ name }) => name))];
  return {
    ...environment,
    profile: { ...environment.profile, network: "N0" },
    logsNames: true,
    count,
    allow,
    inspected: allow.length > 0 ? [...credentials, ...allow.map((name) => ({ name }))] : undefined,
    setup: environment.setup && { allow: [], command: environment.setup.command },
  };
}

/** Under a harness the sandboxes are its samples. Otherwise one is enough. */
export function loadForLearning(file: string, isHarness: boolean): LoadedEnvironment {
  const loaded = loadEnvironment(file, disk);
  const { environment, locate } = loaded;
  const backend = environment.backend && BACKENDS[environment.backend];
  if (!backend?.doorForms?.includes("learning")) {
    const message = `\`learn\` cannot log every name ${backend ? `on the ${environment.backend} back end` : "without a sandbox"}`;
    throw new InputError({ ...locate(["profile"]), message, fix: "Learn the list with a copy of this file at H1." });
  }
  const learning = opened(environment, isHarness ? 0 : 1);
  const [fault] = backend.faults(learning);
  if (fault)
    throw new InputError({ ...locate(fault.path), ...fault, message: `\`${fault.path.join(".")}\` ${fault.message}` });
  if (!isHarness && Object.keys(environment.services).length === 0) {
    const message = "there is no service to run the command in";
    throw new InputError({ ...locate(["services"]), message, fix: "Add one, or add --harness." });
  }
  return { ...loaded, environment: learning };
}

/** The command's output goes to standard error, so that standard output has the list alone. */
export function learningWorkload(command: string[]): Workload {
  return async (run, signal) => {
    const output = sandboxOutput(process.stderr);
    try {
      const { status } = await run.driver.exec(await run.target(), command, { stdout: output, stderr: output, signal });
      return commandOutcome(status);
    } catch (error) {
      signal.throwIfAborted();
      throw error;
    } finally {
      await finished(output.end());
    }
  };
}

/** A name that was only looked up was not needed: resolvers try names that nobody asked for. */
function namesReached(events: EgressEvent[], { mirrors }: Environment): string[] {
  const isMirror = ({ name, port }: EgressEvent): boolean =>
    mirrors.some((mirror) => mirror.name === name && mirror.port === port);
  const reached = events.filter(
    (event) => event.kind === "connection" && ["allowed", "unreachable"].includes(event.verdict) && !isMirror(event),
  );
  return [...new Set(reached.filter(({ probe }) => !probe).map(({ name }) => name))].filter(isDomain).sort();
}

export async function learnedFrom(run: Run, outcome: Outcome): Promise<Learned> {
  const { environment } = run.record;
  const events = await currentEgress(run);
  const duringSetup = setupRequests(run);
  const allow = namesReached(events, environment);
  const { denied, unavailable } = summarizeDenials([...duringSetup, ...events]);
  const floods = [...duringSetup, ...events].some(({ flood }) => flood);
  return {
    run: run.id,
    allow,
    setup: namesReached(duringSetup, environment).filter((name) => !domainsCover(allow, name)),
    refused: denied,
    gaps: [
      ...(outcome.status === 0 ? [] : [outcome.message]),
      ...unavailable.map(({ reason }) => reason),
      ...(floods ? ["there were too many requests to keep every name"] : []),
    ],
  };
}

function notes({ refused, gaps }: Learned): string[] {
  return [
    ...gaps.map((reason) => `The list may not be whole: ${reason}`),
    ...refused.map((denial) => `Not reached: ${destinationOf(denial) || "no name"}: ${explainDenial(denial)}`),
  ].map((note) => `# ${printable(note)}`);
}

/** YAML for the environment file. */
export function learnedText(learned: Learned): string {
  const list = (indent: string, names: string[]): string[] =>
    names.length === 0 ? [`${indent}allow: []`] : [`${indent}allow:`, ...names.map((name) => `${indent}  - ${name}`)];
  const setup = learned.setup.length > 0 ? ["setup:", ...list("  ", learned.setup)] : [];
  return [...notes(learned), ...list("", learned.allow), ...setup].join("\n");
}

/** A file to `include`. */
export function learnedFile(learned: Learned): string {
  const setup = learned.setup.map((name) => `# Only setup needed ${name}`);
  return `${[FILE_HEADING, ...notes(learned), ...setup, ...learned.allow].join("\n")}\n`;
}

/** Asked before the run, so that its work is not lost. A list that a person wrote is never replaced. */
export function requireReplaceable(file: string): void {
  try {
    accessSync(dirname(file), constants.W_OK);
  } catch {
    throw new InputError({
      file,
      message: "its folder does not exist, or cannot be written",
      fix: "Choose another path.",
    });
  }
  if (!existsSync(file)) return;
  const text = statSync(file).isFile() ? readIfPresent(file) : undefined;
  if (text?.trim() === "" || text?.startsWith(FILE_HEADING)) return;
  throw new InputError({ file, message: "this exists, and `learn` did not write it", fix: "Choose another path." });
}
