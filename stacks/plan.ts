import type { Environment } from "../core/environment/environment.js";
import type { Preview, ResourceState } from "../policy-packs/sources/pulumi.js";
import { type Deployment, deployPlatform, deployRun, stackFor } from "./deploy.js";
import { recordProgram } from "./offline-engine.js";

export interface PlanOptions {
  /** Include the platform stack, if the back end has one. */
  platform?: boolean;
}

/** The resources of one particular run. */
export function planDeployment(deployment: Deployment, { platform }: PlanOptions = {}): Promise<ResourceState[]> {
  return recordProgram(async () => {
    if (platform) await deployPlatform(deployment.environment);
    await deployRun(deployment);
  }, deployment.ownership.run);
}

function anyOwner({ name, ttlSeconds }: Environment): Deployment["ownership"] {
  return { run: `${name}-plan`, owner: "plan", ttlSeconds };
}

/** The resources that any run of the environment would create. Needs no engine, credentials or network. */
export function planEnvironment(environment: Environment, options?: PlanOptions): Promise<ResourceState[]> {
  return planDeployment({ environment, ownership: anyOwner(environment) }, options);
}

/** The second sandbox shows what two of them share, and any further one is the same but for its name and addresses. */
const TELLING_SANDBOXES = 2;

/** As `planEnvironment`, with only as many sandboxes as the rules can tell apart. */
export async function planSample(
  environment: Environment,
  ownership: Deployment["ownership"] = anyOwner(environment),
): Promise<ResourceState[]> {
  (await stackFor(environment))?.requireRoom?.(environment);
  const count = Math.min(environment.count, TELLING_SANDBOXES);
  return planDeployment({ environment: { ...environment, count }, ownership });
}

export function planPlatform(environment: Environment): Promise<ResourceState[]> {
  return recordProgram(() => deployPlatform(environment), `${environment.name}-platform`);
}

/** In the shape of `pulumi preview --json --show-sames`. */
export function previewOf(states: ResourceState[]): Preview {
  return {
    steps: states.map((newState) => ({ op: "create", urn: newState.urn, provider: newState.provider, newState })),
    changeSummary: { create: states.length },
  };
}
