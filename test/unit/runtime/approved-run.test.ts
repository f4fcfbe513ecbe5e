import "../../support/memory-runs.js";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as pulumi from "@pulumi/pulumi";
import { expect, test, vi } from "vitest";
import { approve } from "../../../review/approve.js";
import { finishRun } from "../../../runtime/life-cycle/finish.js";
import { up } from "../../../runtime/life-cycle/life-cycle.js";
import { recordProgram } from "../../../stacks/offline-engine.js";
import program from "../../../stacks/program.js";
import { scratch } from "../../support/cli.js";
import { manifestIn, memoryEnvironment, world } from "../../support/memory-runs.js";

test("`up` and the Pulumi program need an approval, and the evidence names the approver", async () => {
  const key = join(scratch(), "key");
  execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", key]);
  writeFileSync(`${key}.approvers`, `security@example.org ${readFileSync(`${key}.pub`, "utf8")}`);
  vi.stubEnv("SANDFLEET_APPROVERS", `${key}.approvers`);
  const exception = {
    rule: "probe-kernel",
    resource: "default",
    reason: "a test",
    owner: "a team",
    expires: "2999-01-01",
  };
  const file = memoryEnvironment({ exceptions: [exception] });

  await expect(up(file)).rejects.toThrow("has no approval");
  expect(world.backend.sandboxes).toEqual([]);
  const plainUp = recordProgram(() => {
    pulumi.runtime.setConfig("sandfleet:environment", file);
    return program();
  });
  await expect(plainUp).rejects.toThrow("has no approval");

  const { expires } = await approve(file, { key });
  const run = await up(file);
  await finishRun(run, { kind: "destroyed", message: "destroyed on request" });
  expect(manifestIn(run.record.folder).approval).toMatchObject({ approver: "security@example.org", expires });
  expect(readFileSync(join(run.record.folder, "report.html"), "utf8")).toContain(
    `by security@example.org, until ${expires}`,
  );
});
