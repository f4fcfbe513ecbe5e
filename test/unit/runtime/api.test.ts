import "../../support/memory-runs.js";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { withSettings } from "../../../runtime/life-cycle/exec.js";
import { check, InputError, open, type RunHandle, up } from "../../../scripts/api/index.js";
import { scratch } from "../../support/cli.js";
import { manifestIn, memoryEnvironment, world } from "../../support/memory-runs.js";

test("check reports, and throws nothing for a file that is rejected or missing", async () => {
  const compose = join(
    scratch({ "compose.yaml": { services: { default: { image: "debian", privileged: true } } } }),
    "compose.yaml",
  );
  expect((await check(memoryEnvironment())).isAccepted).toBe(true);
  expect(await check(compose, { profile: "T0.H1.N2" })).toMatchObject({ isAccepted: false, errors: [] });
  expect((await check([`${compose}.absent`])).errors).toHaveLength(1);
});

test("a run takes commands and files, and is saved and destroyed when its block throws", async () => {
  const folder = scratch({ "in.txt": "file" });
  let left: RunHandle | undefined;
  const harness = async () => {
    await using run = await up(memoryEnvironment({ count: 2 }));
    left = run;
    expect((await run.sandboxes()).map(({ name }) => name)).toEqual(["box-0", "box-1"]);
    const result = await run.exec(["sh", "-c", "cat; echo no >&2; exit 3"], { input: "é", sandbox: "1" });
    expect(result).toMatchObject({
      status: 3,
      stdout: "é",
      stderr: "no\n",
      sandbox: "box-1",
      timedOut: false,
      isCut: false,
    });
    await run.copyIn(join(folder, "in.txt"), "/in.txt");
    expect(await (await open(run.id)).copyOut("/in.txt", join(folder, "out.txt"))).toEqual([]);
    expect((await run.verify()).holds).toBe(true);
    await expect(run.exec(["sleep", "100"], { signal: AbortSignal.timeout(20) })).rejects.toThrow("timeout");

    const bad = [
      { user: "-x" },
      { directory: "here" },
      { variables: { "A=B": "" } },
      { variables: { A: "\0" } },
      { timeoutSeconds: 0 },
    ];
    for (const options of bad) await expect(run.exec(["true"], options)).rejects.toThrow(InputError);
    await expect(run.exec("true" as never)).rejects.toThrow("not a list of words");
    await expect(run.copyOut("in.txt", folder)).rejects.toThrow("not an absolute path");
    throw new Error("the harness failed");
  };
  await expect(harness()).rejects.toThrow("the harness failed");

  const run = left as RunHandle;
  expect(readFileSync(join(folder, "out.txt"), "utf8")).toBe("file");
  expect(world.backend.ofRun(run.id)).toEqual([]);
  expect(manifestIn(run.folder).snapshots.length).toBeGreaterThan(0);
  await expect(run.exec(["true"])).rejects.toThrow("has ended");
  await expect(run.copyIn(join(folder, "in.txt"), "/")).rejects.toThrow("has ended");
  expect((await run.destroy()).state).toBe("ended");
});

test("a command's directory and variables stay text", async () => {
  const odd = `'"$(exit 9)\n\\ a=b`;
  const directory = join(scratch({ "a b$(x)/file": "" }), "a b$(x)");
  const [program, ...words] = withSettings(["sh", "-c", 'printf %s "$V|$PWD"'], {
    directory,
    variables: { V: odd },
    timeoutSeconds: 60,
  });
  expect((await execa(program, words)).stdout).toBe(`${odd}|${directory}`);
  expect(withSettings(["true"], { variables: {} })).toEqual(["true"]);
});
