import type { BackendName } from "../../core/backends/index.js";
import type { Driver, RunContext } from "../contract/driver.js";

/** Loaded on demand, so that a run pays only for its own back end's SDK. */
const DRIVERS: Record<BackendName, () => Promise<{ openDriver(context: RunContext): Driver | Promise<Driver> }>> = {
  docker: () => import("./docker/index.js"),
  kubernetes: () => import("./kubernetes/index.js"),
  ec2: () => import("./ec2/index.js"),
  proxmox: () => import("./proxmox/index.js"),
};

/** Undefined at H0 and T2, which have no back end. Opening a driver makes no request. */
export async function driverFor(context: RunContext): Promise<Driver | undefined> {
  const { backend } = context.environment;
  return backend && (await DRIVERS[backend]()).openDriver(context);
}
