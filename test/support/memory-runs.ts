/** Whole runs on the in-memory back end. A test file that imports this first gets it in place of every driver and of Pulumi. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, beforeEach, vi } from "vitest";
import type { RunContext } from "../../runtime/contract/driver.js";
import { scratch } from "./cli.js";
import { MemoryBackend, type MemorySandbox } from "./memory-driver.js";

export const world = {
  /** Where a driver goes unless its run has a recorded place. */
  backend: new MemoryBackend(),
  /** The others that can be reached. */
  others: [] as MemoryBackend[],
  stacks: new Set<string>(),
  /** Called when a stack has made its sandboxes, and as it is about to destroy them. */
  onCreated: (_sandboxes: MemorySandbox[]): unknown => undefined,
  onDestroy: (): unknown => undefined,
  /** What sandfleet has said on stderr. */
  said: "",
};

const deployed = new Map<string, { context: RunContext; backend: MemoryBackend }>();

vi.mock("../../runtime/drivers/index.js", () => ({
  async driverFor(context: RunContext) {
    const recorded = world.others.find(({ address }) => address === context.places?.[0]?.address);
    const backend = recorded ?? world.backend;
    if (!world.stacks.has(context.ownership.run)) deployed.set(context.ownership.run, { context, backend });
    return backend.openDriver(context);
  },
}));

vi.mock("../../runtime/pulumi/engine.js", async (original) => {
  const engineOf = (name: string) => {
    const { context, backend } = deployed.get(name) as { context: RunContext; backend: MemoryBackend };
    return {
      preview: async () => {},
      up: async () => world.onCreated(backend.deploy(context)),
      resources: async () => (await import("../../stacks/plan.js")).planDeployment(context),
      async destroy() {
        await world.onDestroy();
        backend.remove(backend.ofRun(name));
      },
      remove: async () => void world.stacks.delete(name),
    };
  };
  const Engine = {
    create: async (name: string) => world.stacks.add(name) && engineOf(name),
    select: async (name: string) => (world.stacks.has(name) ? engineOf(name) : undefined),
  };
  return { ...(await original<object>()), Engine };
});

/** No probe of an in-memory sandbox has a route, so nothing is sent to these. */
const endpoint = { protocol: "tcp", address: "127.0.0.1", port: 9 };
const TARGETS = { version: 1, outside: [endpoint], metadata: [endpoint], private: [endpoint], hostPorts: [9] };

beforeEach(async () => {
  const folder = scratch({ "targets.json": JSON.stringify({ ...TARGETS, names: ["off-the-list.test"] }) });
  vi.stubEnv("SANDFLEET_HOME", join(folder, "home"));
  vi.stubEnv("SANDFLEET_PROBE_TARGETS", join(folder, "targets.json"));
  vi.stubEnv("PULUMI_BACKEND_URL", "");
  const nothing = (): void => {};
  Object.assign(world, { backend: new MemoryBackend(), others: [], onCreated: nothing, onDestroy: nothing, said: "" });
  const { progress } = await import("../../runtime/system/progress.js");
  vi.spyOn(progress, "say").mockImplementation((text) => {
    world.said += `${text}\n`;
  });
});

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

export const SERVICE = { image: "debian:12-slim", command: ["sleep", "infinity"] };

export function memoryEnvironment(more: object = {}): string {
  const environment = { version: 1, name: "box", profile: "T0.H1.N2", services: { default: SERVICE }, ...more };
  return join(scratch({ "env.yaml": environment }), "env.yaml");
}

export function manifestIn(folder: string) {
  return JSON.parse(readFileSync(join(folder, "manifest.json"), "utf8"));
}
