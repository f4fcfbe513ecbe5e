import type { BackendName } from "../../core/backends/index.js";
import type { Place } from "../contract/driver.js";

interface QuickFreeze {
  /** Returns the sandboxes, all frozen. If it returns nothing or throws, the driver's `suspend` takes over. */
  freezeQuickly(run: string, places: Place[]): Promise<string[] | undefined>;
}

/** The back ends that can freeze a run in the usual case before their driver has loaded. */
export const QUICK_FREEZES: Partial<Record<BackendName, () => Promise<QuickFreeze>>> = {
  docker: () => import("./docker/quick-freeze.js"),
};
