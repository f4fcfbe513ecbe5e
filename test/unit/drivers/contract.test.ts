import { join } from "node:path";
import { vi } from "vitest";
import { loadEnvironment } from "../../../core/environment/load.js";
import { disk } from "../../../policy-packs/sources/disk.js";
import { Run } from "../../../runtime/runs/run.js";
import { RECORD_VERSION } from "../../../runtime/runs/run-record.js";
import { scratch } from "../../support/cli.js";
import { driverContract } from "../../support/driver-contract.js";
import { environmentFile, IDLE } from "../../support/lab.js";
import { MemoryBackend } from "../../support/memory-driver.js";

const backend = new MemoryBackend();
vi.mock("../../../runtime/drivers/index.js", () => ({ driverFor: async (context) => backend.openDriver(context) }));

driverContract(
  "in-memory",
  async () => {
    vi.stubEnv("SANDFLEET_HOME", scratch());
    const file = environmentFile({ name: "box", profile: "T0.H1.N2", count: 2, services: { default: IDLE } });
    const { environment } = loadEnvironment(file, disk);
    const ownership = { run: "box-abc", owner: "me", expires: "2999-01-01T00:00:00.000Z" };
    backend.deploy({ environment, ownership });
    const record = { version: RECORD_VERSION, environment, ownership, stage: "live", images: [] };
    const run = await Run.open({ ...record, created: new Date().toISOString(), folder: join(scratch(), "out") });
    run.update({ places: await run.driver.identity() });
    return run.id;
  },
  { hasPrograms: false },
);
