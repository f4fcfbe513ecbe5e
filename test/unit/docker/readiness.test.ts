import { afterEach, expect, test, vi } from "vitest";
import { requireStarted } from "../../../runtime/drivers/docker/readiness.js";

vi.mock("node:timers/promises", () => ({ setTimeout: async (ms: number) => vi.setSystemTime(Date.now() + ms) }));
vi.mock("../../../runtime/drivers/docker/logs.js", () => ({ readLogs: async () => ({ stdout: "", stderr: "why\n" }) }));
afterEach(() => vi.useRealTimers());

const environment = { services: { default: {}, db: {} }, defaultService: "default" };

/** `stateAt` gives the container's state at each look. */
function start(name: string, stateAt: (look: number) => object) {
  let looks = 0;
  const inspect = async () => {
    const State = { Running: true, Restarting: false, ExitCode: 0, restarts: 0, ...stateAt(looks++) };
    return { State, RestartCount: State.restarts, Config: {} };
  };
  return requireStarted({ inspect }, name, environment).then(
    () => "started",
    ({ message }) => message,
  );
}

test.each([
  ["db", () => ({ Running: false }), /^started$/],
  ["default", () => ({ Running: false }), /ended with status 0.*keeps running/s],
  ["db", () => ({ Running: false, ExitCode: 4 }), /ended with status 4 as it started: why.*Correct its command/s],
  ["db", (look: number) => ({ Restarting: look < 3, restarts: Math.min(look, 2) }), /^started$/],
  ["db", () => ({ Restarting: true }), /db keeps restarting: why/],
  ["db", (look: number) => ({ restarts: look + 1 }), /db keeps restarting: why/],
])("a service's start is judged by where it settles (case %#)", async (name, stateAt, outcome) => {
  expect(await start(name, stateAt)).toMatch(outcome);
});
