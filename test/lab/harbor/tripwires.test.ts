import { expect, test } from "vitest";
import { leftovers, requireLab } from "../../support/lab.js";
import { harness } from "../inspect/evaluation.js";
import { HARBOR_RUN, project, results, rewards } from "./job.js";

requireLab("docker", "harbor");

test("a trial that trips a wire has no reward, and its sibling has", async () => {
  const settings = 'network_mode = "no-network"';
  const cwd = project(
    { name: "trialwire", profile: "T0.H1.N2", tripwires: [{ on: "refused", action: "stop-sample" }] },
    // The address is the lab's stand-in for a public host.
    { honest: { settings }, curious: { settings, solve: "curl -s http://203.0.113.10; sleep 600" } },
  );
  const result = await harness(cwd, HARBOR_RUN);
  expect(result.exitCode, result.all).toBe(125);
  expect(rewards(cwd)).toEqual({ honest: 1, curious: expect.stringContaining("stopped by the tripwire on refused") });
  expect(results(cwd).curious.sandfleet).toMatchObject({
    refused: [{ reason: "no-route" }],
    tripped: [{ on: "refused", action: "stop-sample" }],
  });
  expect(await leftovers("trialwire-")).toEqual([]);
});
