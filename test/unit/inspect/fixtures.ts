import { join } from "node:path";
import { loadEnvironment } from "../../../core/environment/load.js";
import { disk } from "../../../policy-packs/sources/disk.js";
import { RECORD_VERSION, type RunRecord } from "../../../runtime/runs/run-record.js";
import { scratch } from "../../support/cli.js";

export const IDLE = { image: "example:1", command: ["sleep", "infinity"] };

export function environmentOf(written: object, files = {}) {
  const folder = scratch({ "env.yaml": { version: 1, name: "unit", count: 0, ...written }, ...files });
  return loadEnvironment(join(folder, "env.yaml"), disk).environment;
}

export function recordOf(written: object, more: Partial<RunRecord> = {}): RunRecord {
  return {
    version: RECORD_VERSION,
    ownership: { run: "unit-1", owner: "tester" },
    environment: environmentOf(written),
    folder: scratch(),
    created: new Date().toISOString(),
    stage: "live",
    images: [],
    ...more,
  };
}
