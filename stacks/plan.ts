import type { Environment } from "../core/environment/environment.js";
import type { Preview, ResourceState } from "../policy-packs/sources/pulumi.js";
import { type Deployment, deployPlatform, deployRun } from "./deploy.js";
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

/** The resources that any run of the environment would create. Needs no engine, credentials or network. */
export function planEnvironment(environment: Environment, options?: PlanOptions): Promise<ResourceState[]> {
  const ownership = { run: `${environment.name}-plan`, owner: "plan", ttlSeconds: environment.ttlSeconds };
  return planDeployment({ environment, ownership }, options);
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
