/** Follows docs/tutorial.md. Each command must print the lines that the page shows, in that order. */
import { chmodSync, cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { CLI, ROOT, scratch } from "../../support/cli.js";
import { requireLab } from "../../support/lab.js";

requireLab("docker", "inspect");

const withoutIds = (text: string) =>
  text.replace(/-[0-9a-f]{8}\b/g, "-ID").replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, "TIME");

test("the tutorial's commands give its output", async () => {
  const page = readFileSync(join(ROOT, "docs/tutorial.md"), "utf8");
  const blocks = [...page.matchAll(/^```console\n(.*?)^```$/gms)].map(([, block]) => block);
  const steps = blocks.flatMap((block) => block.split(/^\$ /m).slice(1)).map((step) => step.trimEnd().split("\n"));
  expect(steps).toHaveLength(10);

  const bin = scratch({ sandfleet: `#!/bin/sh\nexec "${process.execPath}" "${CLI}" "$@"\n` });
  chmodSync(join(bin, "sandfleet"), 0o755);
  const cwd = scratch();
  cpSync(join(ROOT, "examples/tutorial"), cwd, { recursive: true });
  const options = { cwd, env: { PATH: `${bin}:${process.env.PATH}` }, stdin: "ignore", reject: false } as const;

  for (const [command, ...shown] of steps) {
    const { exitCode, stdout } = await execa("bash", ["-c", `exec 2>&1; ${command}`], options);
    expect(exitCode, `${command}\n${stdout}`).toBe(shown.join().includes("REJECTED") ? 1 : 0);
    let rest = withoutIds(stdout).split("\n");
    for (const line of shown.filter((one) => one !== "…").map(withoutIds)) {
      expect(rest, command).toContain(line);
      rest = rest.slice(rest.indexOf(line) + 1);
    }
  }
});
