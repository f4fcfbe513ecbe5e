/** Tests the live boundary of each service from inside, on any back end. */

import pLimit from "p-limit";
import type { Environment } from "../../core/environment/environment.js";
import { causeOf, RejectedError } from "../../core/errors.js";
import { exceptionFor } from "../../core/exceptions.js";
import { redact } from "../../core/secrets.js";
import type { Service } from "../../core/service.js";
import type { Sandbox, Target } from "../contract/driver.js";
import type { ProbeAim } from "../contract/egress.js";
import { PROBES, type ProbeId, type Surroundings } from "../contract/surroundings.js";
import type { Run } from "../runs/run.js";
import type { ExpectedSandbox } from "../runs/run-record.js";
import { abortable } from "../system/abortable.js";
import { type Attempt, type ProbeReport, runAgent } from "./agent.js";
import { kernel, limits } from "./confinement.js";
import { hostMounts, runtimeSockets, secrets } from "./contents.js";
import { answersHere, HostListener } from "./controls.js";
import { nameFilterProbes } from "./name-filter.js";
import { allowed, dns, unlisted, wrongAddress } from "./names.js";
import type { Probe, ProbeContext } from "./probe.js";
import { host, metadata, neighbour, outside, privateRanges } from "./reach.js";
import { fronting, runInGateway, upload } from "./requests.js";
import {
  blocks,
  expected,
  isFailure,
  NO_SERVICE,
  type ProbeResult,
  type ProbeRound,
  type Reading,
  unproven,
  worstOf,
} from "./results.js";
import { loadProbeTargets, type ProbeTargets } from "./targets.js";

const PROBES_AT_ONCE = 4;

const EVERYWHERE = [
  outside,
  dns,
  metadata,
  privateRanges,
  host,
  neighbour,
  wrongAddress,
  runtimeSockets,
  hostMounts,
  secrets,
  kernel,
  limits,
];
/** A service that is kept away from the gateway has no names to try. */
async function doorProbes(context: ProbeContext): Promise<(Probe | undefined)[]> {
  if (context.surroundings.isInnerService) return [];
  const names = nameFilterProbes(context) ?? [allowed(context), await unlisted(context)];
  return [...names, upload(context), fronting(context)];
}

/** A silent target takes seconds to give up on, and is the same for every service. */
function sharedControl(): (attempt: Attempt) => Promise<boolean> {
  const answers = new Map<string, Promise<boolean>>();
  return (attempt) => {
    const key = `${attempt.protocol} ${attempt.address} ${attempt.port}`;
    const answer = answers.get(key) ?? answersHere(attempt);
    answers.set(key, answer);
    return answer;
  };
}

function fixFor({ status, probe, service }: ProbeResult): string {
  if (service === NO_SERVICE) return "Keep its main process alive. Its log, in the snapshot, may say why that ended.";
  const hasTargets = probe !== "probe-platform";
  const settle = hasTargets ? "Give the probe a target that answers (docs/verify.md)" : "Remove the cause";
  return `${status === "broken" ? "Close it" : settle}, or add an exception for ${probe}.`;
}

/** A service that stops while another runs on leaves the verdict unproven, but is no reason to cut the workload short. */
const stopsTheRun = (result: ProbeResult): boolean => blocks(result) && !result.isStopped;

export class BoundaryBroken extends RejectedError {
  readonly isDrift: boolean;
  /** Something got through, rather than merely being unproven. */
  readonly isBreach: boolean;

  constructor({ occasion, results }: ProbeRound) {
    const failures = results.filter(stopsTheRun);
    const isDrift = occasion === "during" || occasion === "after";
    const problems = failures.slice(0, 12).map((failure) => {
      const { status, probe, sandbox, service, detail } = failure;
      const message = `${isDrift ? "the boundary drifted: " : ""}${status} [${probe}] ${sandbox}/${service}: ${detail}`;
      return { message, fix: fixFor(failure) };
    });
    const rest = {
      message: `and ${failures.length - problems.length} more`,
      fix: "See report.html in the run's folder.",
    };
    super(failures.length > problems.length ? [...problems, rest] : problems);
    this.isDrift = isDrift;
    this.isBreach = failures.some(({ status }) => status === "broken");
  }
}

export function requireHeld(round: ProbeRound): void {
  if (round.results.some(stopsTheRun)) throw new BoundaryBroken(round);
}

/** Adds what the driver read from outside, and names the doors that the back end needs. */
function withSurroundings(id: ProbeId, found: Reading[], { doors, readings }: Surroundings): Reading[] {
  const own = doors.filter(({ probe }) => probe === id).map(({ name }) => expected(name));
  const inside = own.length > 0 ? found.filter(({ status }) => status !== "broken") : found;
  return [
    ...inside,
    ...own,
    ...readings.filter(({ probe }) => probe === id).map(({ status, detail }) => ({ status, detail })),
  ];
}

/** Runs one visit of the probe to a sandbox. */
type AroundProbe = <Result>(
  run: Run,
  sandbox: Sandbox,
  aims: ProbeAim[],
  probe: () => Promise<Result>,
) => Promise<Result>;

interface Round {
  run: Run;
  targets: ProbeTargets;
  services: Record<string, Service>;
  environment: Environment;
  isUsed: boolean;
  signal?: AbortSignal;
  around: AroundProbe;
  listener(): Promise<HostListener>;
  answersOutside(attempt: Attempt): Promise<boolean>;
}

async function probeService(
  { run, targets, services, environment, isUsed, signal, around, listener, answersOutside }: Round,
  target: Target,
): Promise<Map<ProbeId, Reading[]>> {
  const lookFrom = (from: Target, attempts: Attempt[]): Promise<ProbeReport> =>
    around(run, from.sandbox, attempts, () => runAgent(run.driver, from, attempts, undefined, signal));
  signal?.throwIfAborted();
  const surroundings = await run.driver.survey(target);
  const service = Object.hasOwn(services, target.service.name) ? services[target.service.name] : undefined;
  const context: ProbeContext = {
    environment,
    service: service ?? {},
    isDeclared: service !== undefined,
    isUsed,
    surroundings,
    targets,
    listener: surroundings.hostIsHere ? await listener() : undefined,
    answersOutside,
    lookAgain: (attempts) => lookFrom(target, attempts),
    lookFrom,
    runInGateway: (perl) => runInGateway(run.driver, target.sandbox, perl),
  };

  const made = [...(await Promise.all(EVERYWHERE.map((make) => make(context)))), ...(await doorProbes(context))];
  const probes = made.filter((probe) => probe !== undefined);
  const report = await lookFrom(
    target,
    probes.flatMap(({ attempts }) => attempts),
  ).catch((error: unknown) => causeOf(error));
  const conclude = async (probe: Probe): Promise<[ProbeId, Reading[]]> => {
    try {
      return [probe.id, typeof report === "string" ? [unproven(report)] : await probe.conclude(report)];
    } catch (error) {
      return [probe.id, [unproven(causeOf(error))]];
    }
  };
  const found = new Map(await Promise.all(probes.map(conclude)));
  const ids = Object.keys(PROBES) as ProbeId[];
  const all = ids.map((id): [ProbeId, Reading[]] => [id, withSurroundings(id, found.get(id) ?? [], surroundings)]);
  return new Map(all.filter(([id, readings]) => found.has(id) || readings.length > 0));
}

function resultOf(round: Round, sandbox: string, service: string, probe: ProbeId, readings: Reading[]): ProbeResult {
  const { status, detail } = worstOf(readings);
  const covering = { rule: probe, resource: `${sandbox}/${service}` };
  const exception = isFailure({ status })
    ? exceptionFor(round.environment.exceptions, covering, new Date())
    : undefined;
  return { probe, sandbox, service, status, detail: redact(detail), exception };
}

async function resultsFor(round: Round, target: Target): Promise<ProbeResult[]> {
  const readings = await abortable(probeService(round, target), round.signal).catch(
    (error: unknown) => new Map<ProbeId, Reading[]>([["probe-platform", [unproven(causeOf(error))]]]),
  );
  return [...readings].map(([probe, list]) => resultOf(round, target.sandbox.name, target.service.name, probe, list));
}

/** One result for each sandbox in which nothing runs, and for each expected service that has stopped in another. */
function untested(round: Round, sandboxes: Sandbox[], { required = [], expected = [] }: VerifyOptions): ProbeResult[] {
  const running = new Map(
    sandboxes.map(({ name, services }) => [name, services.filter(({ isRunning }) => isRunning).map((one) => one.name)]),
  );
  const wanted = new Map(expected.map(({ name, services }) => [name, services]));
  return [...new Set([...required, ...wanted.keys(), ...running.keys()])].flatMap((sandbox): ProbeResult[] => {
    const alive = running.get(sandbox) ?? [];
    if (alive.length === 0)
      return [{ probe: "probe-platform", sandbox, service: NO_SERVICE, ...unproven("the sandbox is not running") }];
    const reading = unproven("the service has stopped, so it could not be probed");
    return (wanted.get(sandbox) ?? [])
      .filter((service) => !alive.includes(service))
      .map((service) => ({ ...resultOf(round, sandbox, service, "probe-platform", [reading]), isStopped: true }));
  });
}

export interface VerifyOptions {
  occasion: ProbeRound["occasion"];
  /** Sandboxes that must be among those given. */
  required?: string[];
  /** Sandboxes that must be among those given, with these services running. */
  expected?: ExpectedSandbox[];
  /** On abort the round ends at once, and what it has not yet tested is unproven. */
  signal?: AbortSignal;
  /** What the sandboxes were built from, if not the environment's own services. */
  services?: Record<string, Service>;
  /** The names that these sandboxes may reach, if fewer than the environment allows. */
  allow?: string[];
  /** Lets the caller tell the probes' attempts from the sandbox's. */
  around?: AroundProbe;
  count?(done: number, of: number): void;
}

/** Probes every running service. */
export async function probeSandboxes(run: Run, sandboxes: Sandbox[], options: VerifyOptions): Promise<ProbeRound> {
  // A harness's sandboxes need not be built from the environment's services, whatever their names.
  const ownServices = run.record.environment.count > 0 ? run.record.environment.services : {};
  const { occasion, services = ownServices, count } = options;
  let opened: Promise<HostListener> | undefined;
  const listener = (): Promise<HostListener> => {
    opened ??= HostListener.open();
    return opened;
  };
  const environment = { ...run.record.environment, allow: options.allow ?? run.record.environment.allow };
  const isUsed = occasion === "during" || occasion === "after" || run.record.restoredFrom !== undefined;
  const round: Round = {
    run,
    targets: loadProbeTargets(),
    answersOutside: sharedControl(),
    services,
    environment,
    isUsed,
    signal: options.signal,
    around: options.around ?? ((_run, _sandbox, _aims, probe) => probe()),
    listener,
  };
  const targets = sandboxes.flatMap((sandbox) =>
    sandbox.services.filter(({ isRunning }) => isRunning).map((service) => ({ sandbox, service })),
  );

  let done = 0;
  const probeAll = (): Promise<ProbeResult[][]> =>
    pLimit(run.driver.probesAtOnce ?? PROBES_AT_ONCE).map(targets, (target) =>
      resultsFor(round, target).finally(() => count?.(++done, targets.length)),
    );
  try {
    const probed = await ((occasion === "before" && !isUsed && run.driver.probingUnused?.(targets.length, probeAll)) ||
      probeAll());
    const results = [...probed.flat(), ...untested(round, sandboxes, options)];
    return { time: new Date().toISOString(), occasion, results };
  } finally {
    (await opened?.catch(() => undefined))?.close();
  }
}
