import { readdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { sandfleet, scratch } from "../../support/cli.js";
import { environmentFile, whenPrinted } from "../../support/lab.js";
import { kubectl, labExceptions, leftovers, SMALL } from "./cluster.js";

test("reap leaves nothing of runs killed while creating and while working, and spares a stranger", async () => {
  await kubectl("create", "namespace", "crashed-stranger");
  const env = { SANDFLEET_HOME: scratch() };
  const out = join(scratch(), "out");
  const start = (name: string, ...flags: string[]) => {
    const file = environmentFile({
      name,
      profile: "T0.H2.N2",
      services: { default: SMALL },
      exceptions: labExceptions(),
      snapshot: { paths: ["/root"] },
    });
    return sandfleet(["run", file, ...flags, "--", "sh", "-c", "touch /root/note; echo at-work; sleep infinity"], {
      env,
      detached: true,
    });
  };
  const [early, late] = [start("crashed-early"), start("crashed-late", "--out", out)];
  const creating = async () => {
    while ((await leftovers("crashed-early")).length === 0 && early.exitCode === null) await sleep(500);
  };
  const killAfter = async (stage: Promise<void>, child: typeof early) => {
    await stage;
    process.kill(-Number(child.pid), "SIGKILL");
    await child;
  };
  await Promise.all([killAfter(creating(), early), killAfter(whenPrinted(late, "at-work"), late)]);

  const result = await sandfleet(["reap"], { env });
  expect(result.exitCode, result.stderr).toBe(0);
  expect(await leftovers("crashed")).toEqual(["namespace/crashed-stranger"]);
  expect(readdirSync(out, { recursive: true }).join()).toContain("default.files.tar");
});
