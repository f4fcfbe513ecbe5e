/** The stack of controls that outlive runs, such as a cluster's node pool or a datacenter's firewall. */
import { ceilingOf } from "../../core/ceiling.js";
import type { LoadedEnvironment } from "../../core/environment/environment.js";
import { InfrastructureError, InputError } from "../../core/errors.js";
import { requireAccepted } from "../../core/findings.js";
import { redact } from "../../core/secrets.js";
import { judgeEnvironment } from "../../policy-packs/sources/environment.js";
import { requireHealthy } from "../contract/checkups.js";
import { Engine, type StackPlace, UpdateFailure } from "../pulumi/engine.js";
import { currentStateUrl } from "../pulumi/state-store.js";
import { backendDriver, findRuns } from "../runs/find-runs.js";
import { homePath } from "../system/home.js";
import { progress } from "../system/progress.js";

async function withStack(
  loaded: LoadedEnvironment,
  work: (name: string, place: StackPlace) => Promise<void>,
): Promise<string> {
  const { stackFor } = await import("../../stacks/deploy.js");
  if (!(await stackFor(loaded.environment))?.deployPlatform) {
    throw new InputError({
      file: loaded.file,
      message: "this back end has no platform stack",
      fix: "Use `sandfleet up`.",
    });
  }
  const name = `${loaded.environment.name}-platform`;
  const driver = await backendDriver(loaded.environment);
  try {
    await work(name, { folder: homePath("platforms", name), stateUrl: currentStateUrl(), driver });
    return name;
  } catch (error) {
    if (!(error instanceof UpdateFailure)) throw error;
    const cause = driver?.explainFailure?.(error.diagnostics);
    if (typeof cause === "object") throw new InfrastructureError({ message: redact(cause.message), fix: cause.fix });
    throw new InfrastructureError({
      message: redact(error.message),
      fix: "Remove the cause and repeat the command; it goes on where it stopped.",
    });
  }
}

/** Creates or updates the platform stack, through the same gate as a run. Returns its name. */
export function platformUp(loaded: LoadedEnvironment, signal: AbortSignal): Promise<string> {
  const { environment } = loaded;
  return withStack(loaded, async (name, place) => {
    const [{ deployPlatform }, { planPlatform }] = await Promise.all([
      import("../../stacks/deploy.js"),
      import("../../stacks/plan.js"),
    ]);
    requireAccepted(judgeEnvironment(loaded, await planPlatform(environment)));
    requireHealthy((await place.driver?.platformCheckup?.()) ?? []);
    const engine = (await Engine.select(name, place)) ?? (await Engine.create(name, place));
    const gated = { program: () => deployPlatform(environment), ceiling: ceilingOf(environment), signal };
    await progress.step("Checking the plan with the policy packs", () => engine.preview(gated));
    await progress.step(`Deploying ${name}`, () => engine.up(gated));
    requireAccepted(judgeEnvironment(loaded, await engine.resources()));
  });
}

/** Refuses while a run of the same back end is or may be alive, since that would take its boundary away. */
export function platformDestroy(loaded: LoadedEnvironment, { assumeNoRuns = false } = {}): Promise<string> {
  const { environment } = loaded;
  return withStack(loaded, async (name, place) => {
    const { records, warnings } = await findRuns([environment], { onDefaultDaemon: false });
    const live = records
      .filter((record) => record.environment.backend === environment.backend)
      .map(({ ownership }) => ownership.run);
    if (live.length > 0) {
      throw new InputError({
        message: `these runs may depend on the platform: ${live.join(", ")}`,
        fix: "Destroy them first.",
      });
    }
    const engine = await Engine.select(name, place);
    if (!engine) return;
    if (warnings.length > 0 && !assumeNoRuns) {
      throw new InfrastructureError({
        message: `runs that depend on the platform may not have been seen: ${warnings[0]?.split("\n")[0]}`,
        fix: "Remove the cause. If there can be no run, as after a `platform up` that failed, add --assume-no-runs.",
      });
    }
    await progress.step(`Destroying ${name}`, () => engine.destroy());
    await engine.remove();
  });
}
