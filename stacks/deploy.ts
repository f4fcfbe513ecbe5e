import type { BackendName } from "../core/backends/index.js";
import type { Environment } from "../core/environment/environment.js";
import type { Ownership } from "../core/ownership.js";

/** What a stack is made from. */
export interface Deployment<Placement = unknown> {
  environment: Environment;
  ownership: Ownership;
  /** Live facts that the back end's driver looked up, such as free addresses. Absent in an offline plan. */
  placement?: Placement;
  /** On Docker, asked once a service's image is on the daemon, and before the service is created. It must not throw. */
  mayStart?(service: string, imageId: string): Promise<boolean>;
}

export type StackOutputs = Record<string, unknown>;

/** A back end's Pulumi program. It declares no resource inside `apply` and calls no provider function. */
export interface BackendStack {
  /** What one run owns. */
  deployRun(deployment: Deployment<never>): StackOutputs | Promise<StackOutputs>;
  /** The controls that outlive runs, on back ends that have any. */
  deployPlatform?(environment: Environment): StackOutputs | Promise<StackOutputs>;
  /** Throws if `count` sandboxes cannot fit, where the file's own validation does not already say so. */
  requireRoom?(environment: Environment): void;
  /** The placement for a plain `pulumi up`, which must be the same each time. */
  standingPlacement?(deployment: Deployment<never>): Promise<unknown>;
}

/** Loaded on demand, so that a run pays only for its own back end's SDK. */
const STACKS: Record<BackendName, () => Promise<BackendStack>> = {
  docker: () => import("./docker.js"),
  kubernetes: () => import("./kubernetes.js"),
  ec2: () => import("./ec2.js"),
  proxmox: () => import("./proxmox.js"),
};

export async function stackFor({ backend }: Environment): Promise<BackendStack | undefined> {
  return backend && STACKS[backend]();
}

/** The SDK records a stack trace for each input of each resource, which takes longer than all else in a large program. */
function withoutStackTraces<Result>(declare: () => Result): Result {
  const limit = Error.stackTraceLimit;
  Error.stackTraceLimit = 0;
  try {
    return declare();
  } finally {
    Error.stackTraceLimit = limit;
  }
}

/** Declares a run's resources. H0 and T2 have none. */
export async function deployRun(deployment: Deployment): Promise<StackOutputs> {
  const stack = await stackFor(deployment.environment);
  return withoutStackTraces(() => stack?.deployRun(deployment as Deployment<never>)) ?? {};
}

/** Declares the platform stack's resources, if the back end has any. */
export async function deployPlatform(environment: Environment): Promise<StackOutputs> {
  return (await stackFor(environment))?.deployPlatform?.(environment) ?? {};
}
