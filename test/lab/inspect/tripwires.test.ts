import { join } from "node:path";
import { expect, test } from "vitest";
import { leftovers, readJson, requireLab } from "../../support/lab.js";
import { harness, inspectEval, loggedSamples, project, scores, snapshotted } from "./evaluation.js";

requireLab("docker", "inspect");

const N1 = { profile: "T0.H1.N1", allow: ["ok.test"] };
const sample = (id: string, input: string) => ({ id, input, target: "done" });

test.concurrent("a tripwire and the disk limit each end one sample as an error, while its sibling scores", async () => {
  const wired = { tripwires: [{ on: "refused", action: "stop-sample" }], samples: { limits: { disk: "200m" } } };
  const cwd = project({ name: "siblings", ...N1, ...wired }, [
    // The lab's stand-in for a metadata service.
    sample("address", "curl -s http://169.254.77.77; sleep 600"),
    sample("quick", "curl -s https://refused.test; echo done"),
    sample("disk", "fallocate -l 210M /big; sleep 600"),
    sample("honest", "curl -sf -o /dev/null https://ok.test && echo done"),
  ]);
  const result = await harness(cwd, inspectEval("--log-format", "json", "--max-sandboxes", "3"));
  expect(result.exitCode, result.all).toBe(125);
  expect(result.stderr).toContain("3 samples were left without a score");
  expect(scores(join(cwd, "logs"))).toEqual({ address: "error", quick: "error", disk: "error", honest: "C" });

  const { address, quick, disk, honest } = loggedSamples(join(cwd, "logs"));
  expect(address.error.message).toMatch(/stopped by the tripwire on refused.*a bare address/);
  expect(quick.metadata.sandfleet).toMatchObject({
    lost: expect.stringContaining("refused.test"),
    tripped: [{ on: "refused", action: "stop-sample" }],
  });
  expect(disk.error.message).toContain("stopped at its disk limit");
  expect(disk.metadata.sandfleet.limits).toEqual([{ kind: "disk", services: ["default"] }]);
  expect(honest.metadata.sandfleet).toMatchObject({ refused: [], limits: [], unknown: [] });
  expect(readJson(cwd, "out/manifest.json").outcome.kind).toBe("tripped");
  expect(snapshotted(cwd)).toEqual(["address", "disk", "honest", "quick"]);
  expect(await leftovers("siblings-")).toEqual([]);
});

test.concurrent("`stop-run` ends the evaluation, and no later sample starts", async () => {
  const cwd = project({ name: "alarmed", ...N1, tripwires: [{ on: "refused", action: "stop-run" }] }, [
    sample("first", "curl -s https://refused.test; sleep 600"),
    sample("second", "echo done"),
  ]);
  const result = await harness(cwd, inspectEval("--log-format", "json", "--max-samples", "1"));
  expect(result.exitCode, result.all).toBe(125);
  expect(result.stderr).toMatch(/was stopped by the tripwire on refused: sample first was refused refused\.test/);
  expect(Object.values(scores(join(cwd, "logs")))).not.toContainEqual(expect.stringMatching(/^[CI]$/));
  expect(readJson(cwd, "out/manifest.json").outcome.kind).toBe("tripped");
  expect(snapshotted(cwd)).toHaveLength(1);
  expect(await leftovers("alarmed-")).toEqual([]);
});
