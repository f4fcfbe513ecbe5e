/** Whether the back end and the run's folder have room for the samples that will run at once. */
import { statfsSync } from "node:fs";
import { InfrastructureError } from "../../core/errors.js";
import { formatBytes, MIB } from "../../core/quantities.js";
import { requireHealthy } from "../contract/checkups.js";
import type { Checkup } from "../contract/driver.js";
import type { Admission, Harness } from "../contract/harness.js";

/** Room for the run's own records. A snapshot's size cannot be known beforehand. */
const LEAST_FREE_BYTES = 64 * MIB;

export class Room {
  private readonly capacities = new Map<string, Promise<Checkup[]>>();

  constructor(private readonly folder: string) {}

  /** The back end is asked before a template's first sample. Returns its advice. */
  async require(harness: Harness, { template, services }: Admission, atOnce: number): Promise<string[]> {
    const key = `${template} ${atOnce}`;
    const checking = this.capacities.get(key) ?? harness.capacity?.(atOnce, services) ?? Promise.resolve([]);
    this.capacities.set(key, checking);
    const checks = await checking.catch((error: unknown) => {
      this.capacities.delete(key);
      throw error;
    });
    requireHealthy(checks.filter(({ status }) => status === "problem"));

    const { bavail, bsize } = statfsSync(this.folder);
    if (bavail * bsize < LEAST_FREE_BYTES) {
      throw new InfrastructureError({
        file: this.folder,
        message: `only ${formatBytes(bavail * bsize)} is free for the run's folder`,
        fix: "Free some space, or choose another --out.",
      });
    }
    return checks.filter(({ status }) => status === "advice").map(({ message, fix = "" }) => `${message} ${fix}`);
  }
}
