/** `reap` takes every run on the daemon whose process is dead, so this file has a lab to itself. */
import { expect, test } from "vitest";
import { sandfleet, scratch } from "../../support/cli.js";
import { leftovers, requireLab } from "../../support/lab.js";
import { midway, project, snapshotted } from "../inspect/evaluation.js";

requireLab("docker", "inspect");

test("after SIGKILL Inspect stops too, and `reap` leaves only the snapshot", async () => {
  const samples = ["a", "b"].map((id) => ({ id, input: "touch /work; sleep 1234", target: "x" }));
  const cwd = project({ name: "killed", profile: "T0.H1.N2" }, samples);
  const env = { SANDFLEET_HOME: scratch(), SANDFLEET_OWNER: "killed-harness" };
  const { running } = await midway(cwd, 1, env);
  running.kill("SIGKILL");
  // Inspect and the guard hold the pipes, so this waits for them.
  await running;
  const reaped = await sandfleet(["reap"], { env });
  expect(reaped.exitCode, reaped.stderr).toBe(0);
  expect(snapshotted(cwd)).toHaveLength(1);
  expect(await leftovers("killed-")).toEqual([]);
});
