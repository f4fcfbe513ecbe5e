/** The first half of a run: judge, preview with the packs, create, and judge what was created. */

import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, statSync } from "node:fs";
import { userInfo } from "node:os";
import { resolve } from "node:path";
import { ceilingOf } from "../../core/ceiling.js";
import type { LoadedEnvironment } from "../../core/environment/environment.js";
import { secretValuesOf } from "../../core/environment/environment.js";
import { InfrastructureError, InputError } from "../../core/errors.js";
import { requireAccepted, summarizeFinding } from "../../core/findings.js";
import { readCredentials } from "../../core/inspection.js";
import { redact } from "../../core/secrets.js";
import { requireApproval } from "../../policy-packs/approval/index.js";
import { judgeEnvironment } from "../../policy-packs/sources/environment.js";
import { requireHealthy } from "../contract/checkups.js";
import type { Sandbox } from "../contract/driver.js";
import { RunFolder } from "../evidence/run-folder.js";
import { type Engine, outputsOf, UpdateFailure } from "../pulumi/engine.js";
import { currentStateUrl } from "../pulumi/state-store.js";
import { requireDistinctPlaces } from "../runs/places.js";
import { Run } from "../runs/run.js";
import { type ImageRecord, RECORD_VERSION, type RestoredFrom, withoutSecrets } from "../runs/run-record.js";
import { holderOf } from "../system/holder.js";
import { homePath } from "../system/home.js";
import { progress } from "../system/progress.js";
import { ImageGate } from "./images/judge.js";
import { requireNotifiable } from "./tripwires/notify.js";

const MOST_PLACEMENTS = 8;

export interface StartOptions {
  /** The run's folder. @default one under `SANDFLEET_HOME` */
  out?: string;
  /** The run ends with this process, so `reap` may take it as soon as the process is dead. */
  isHeld: boolean;
  /** For a run that is made from a snapshot: which, and the environment that an approval must cover. */
  restored?: { from: RestoredFrom; under: LoadedEnvironment };
}

function currentOwner(): string {
  try {
    return process.env.SANDFLEET_OWNER || userInfo().username;
  } catch {
    return `uid-${process.getuid?.()}`;
  }
}

/** Everything that can be refused before anything exists. It writes nothing until all of that has passed. */
export async function prepareRun(loaded: LoadedEnvironment, { out, isHeld, restored }: StartOptions): Promise<Run> {
  const { environment } = loaded;
  const approval = requireApproval(restored?.under ?? loaded);
  if (approval) progress.say(`Approved by ${approval.approver} until ${approval.expires}`);
  const id = `${environment.name}-${randomBytes(4).toString("hex")}`;
  const folder = out === undefined ? homePath("runs", id) : resolve(out);
  const folderInUse = new InputError({
    file: out,
    message: "this is not an empty folder",
    fix: "Give each run a new folder.",
  });
  if (existsSync(folder) && (!statSync(folder).isDirectory() || readdirSync(folder).length > 0)) throw folderInUse;
  // Before the record and the plan are written, since they would hold a value that a service is given.
  readCredentials(environment, environment.services, process.env);
  requireNotifiable(loaded);
  const now = Date.now();
  const expires = new Date(now + environment.ttlSeconds * 1000).toISOString();
  const run = await Run.open({
    version: RECORD_VERSION,
    ownership: { run: id, owner: currentOwner(), expires, holder: isHeld ? holderOf() : undefined },
    environment: withoutSecrets(environment),
    file: resolve(loaded.file),
    hash: loaded.hash,
    approval,
    restoredFrom: restored?.from,
    folder,
    created: new Date(now).toISOString(),
    stage: "starting",
    starter: holderOf(),
    images: [],
  });

  const { planSample } = await import("../../stacks/plan.js");
  const findings = judgeEnvironment(loaded, await planSample(environment, run.record.ownership));
  requireAccepted(findings);
  for (const finding of findings) progress.say(summarizeFinding(finding));
  if (run.hasDriver) requireHealthy(await run.driver.checkup());
  const places = run.hasDriver ? await run.driver.identity() : undefined;
  requireDistinctPlaces(places ?? [], loaded.locate([`${environment.backend}`, "hosts"]));

  if (!new RunFolder(folder).claim(findings)) throw folderInUse;
  run.update({ places });
  return Run.open(run.record);
}

export function imagesOf(sandboxes: Sandbox[], earlier: ImageRecord[] = []): ImageRecord[] {
  const images = sandboxes
    .flatMap(({ services, gateway }) => [...services, ...(gateway ? [gateway] : [])])
    .map(({ name, image, imageDigest }) => ({ service: name, image, digest: imageDigest }));
  return [...new Map([...earlier, ...images].map((image) => [JSON.stringify(image), image])).values()];
}

async function deploy(
  run: Run,
  loaded: LoadedEnvironment,
  engine: Engine,
  attempt: number,
  signal: AbortSignal,
): Promise<void> {
  const { environment } = loaded;
  const [{ deployRun }, { planDeployment, previewOf }] = await Promise.all([
    import("../../stacks/deploy.js"),
    import("../../stacks/plan.js"),
  ]);
  const deployment = { environment, ownership: run.record.ownership, placement: await run.driver.place?.(attempt) };
  const plan = await planDeployment(deployment);
  new RunFolder(run.record.folder).savePlan(previewOf(plan));

  const images = new ImageGate(run);
  const refusals: unknown[] = [];
  const mayStart = (service: string, id: string): Promise<boolean> => {
    const position = loaded.locate(["services", service, environment.services[service]?.build ? "build" : "image"]);
    return images.require({ service, id, position }).then(
      () => true,
      (refusal: unknown) => {
        refusals.push(refusal);
        return false;
      },
    );
  };
  // A restored service's image has what an agent wrote. The one that it began as has been scanned.
  const live = run.record.restoredFrom ? deployment : { ...deployment, mayStart };

  const gated = {
    // With the record among the outputs, whoever shares the state can end the run.
    program: async () => ({ ...(await deployRun(live)), sandfleetRecord: JSON.stringify(run.record) }),
    ceiling: ceilingOf(environment),
    signal,
  };
  try {
    // A harness's stack at N2 has only outputs, so a preview could stop nothing.
    if (plan.some(({ custom }) => custom))
      await progress.step("Checking the plan with the policy packs", () => engine.preview(gated));
    await progress.step(`Creating ${run.id}`, (count) => {
      let done = 0;
      return engine.up({ ...gated, onResource: () => count(++done, plan.length) });
    });
  } catch (error) {
    signal.throwIfAborted();
    if (refusals.length > 0) throw refusals[0];
    if (!(error instanceof UpdateFailure)) throw error;
    const cause = run.driver.explainFailure?.(error.diagnostics);
    if (cause === "collision" && attempt < MOST_PLACEMENTS) {
      await progress.step("Another run took the same names or addresses; starting again", () => engine.destroy());
      return deploy(run, loaded, engine, attempt + 1, signal);
    }
    const { path, ...problem } =
      typeof cause === "object"
        ? cause
        : { path: undefined, message: error.message, fix: "Run `sandfleet doctor ENV`." };
    const message = redact(problem.message, secretValuesOf(environment));
    throw new InfrastructureError({ ...problem, ...(path && loaded.locate(path)), message });
  }
}

/** Creates a prepared run's resources. After a failure the caller must still finish the run. */
export async function createResources(
  run: Run,
  loaded: LoadedEnvironment,
  signal: AbortSignal,
  beforeStart?: (run: Run) => Promise<void>,
): Promise<void> {
  if (!run.hasDriver) return;
  const engine = await run.createEngine(currentStateUrl());
  await deploy(run, loaded, engine, 1, signal);

  // The preview could not see values that were computed on the way.
  const resources = await engine.resources();
  run.rememberOutputs(outputsOf(resources));
  const findings = judgeEnvironment(loaded, resources);
  new RunFolder(run.record.folder).saveFindings(findings);
  requireAccepted(findings);

  await beforeStart?.(run);
  await run.driver.waitUntilReady(signal);
  run.update({ images: imagesOf(await run.sandboxes()) });
}
