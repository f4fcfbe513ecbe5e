import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { sandfleet, scratch } from "../../support/cli.js";
import { environmentFile } from "../../support/lab.js";
import { ec2, example, instancesOf, leftovers, snapshotsOf, TIMEOUT } from "./account.js";

async function runOf(name: string) {
  const { Vpcs = [] } = await ec2.describeVpcs({ Filters: [{ Name: "tag:Name", Values: [`${name}/vpc`] }] });
  return Vpcs[0]?.Tags?.find(({ Key }) => Key === "sandfleet.run")?.Value;
}

/** Kills `sandfleet run` and its engine at a stage, and ends the run with `end`. */
async function crash(
  name: string,
  hasReached: (run: string) => Promise<boolean>,
  end: (file: string, home: string) => ReturnType<typeof sandfleet>,
) {
  const TagSpecifications = [{ ResourceType: "vpc" as const, Tags: [{ Key: "Name", Value: `sandfleet-${name}` }] }];
  const { Vpc: { VpcId } = {} } = await ec2.createVpc({ CidrBlock: "10.213.0.0/16", TagSpecifications });
  const [file, home] = [environmentFile(example("n2", name)), scratch()];
  const child = sandfleet(["run", file, "--", "sleep", "3000"], { env: { SANDFLEET_HOME: home }, detached: true });
  let run: string | undefined;
  while (run === undefined || !(await hasReached(run))) {
    if (child.exitCode !== null) throw new Error((await child).stderr);
    await sleep(1000);
    run ??= await runOf(name);
  }
  process.kill(-Number(child.pid), "SIGKILL");
  await child;

  const result = await end(file, home);
  expect(result.exitCode, result.stderr).toBe(0);
  expect(await leftovers(run)).toEqual([]);
  await expect(ec2.deleteVpc({ VpcId })).resolves.toBeDefined();
  return snapshotsOf(run);
}

test(
  "reap leaves only snapshots after a kill while the network is built, and after one that loses the state too",
  async () => {
    const early = crash(
      "early",
      async () => true,
      (_file, home) => sandfleet(["reap"], { env: { SANDFLEET_HOME: home } }),
    );
    // One reap would otherwise take both runs.
    const isRunning = (run: string) => early.then(async () => (await instancesOf(run))[0]?.State?.Name === "running");
    const late = crash("late", isRunning, (file) => sandfleet(["reap", file], { env: { SANDFLEET_HOME: scratch() } }));
    expect((await Promise.all([early, late])).map((snapshots) => snapshots.length)).toEqual([0, 1]);
  },
  TIMEOUT,
);
