import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { loadEnvironment } from "../../../core/environment/load.js";
import { signedApproval } from "../../../policy-packs/approval/index.js";
import { disk } from "../../../policy-packs/sources/disk.js";
import { sandfleet, scratch } from "../../support/cli.js";
import { environmentFile, IDLE, leftovers, requireLab } from "../../support/lab.js";
import { rootStack } from "../../support/plain-pulumi.js";

requireLab("docker");

const OPEN = { name: "signed", profile: "T0.H1.N0", services: { default: { ...IDLE, memory: "256m" } } };

test("an N0 run needs its own current approval by an approver, and so does its restore", async () => {
  const keys = scratch();
  const [approver, stranger] = [join(keys, "approver"), join(keys, "stranger")];
  for (const key of [approver, stranger]) await execa("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", key]);
  writeFileSync(join(keys, "allowed"), `security@example.org ${readFileSync(`${approver}.pub`, "utf8")}`);
  const env = { SANDFLEET_APPROVERS: join(keys, "allowed") };
  const refusalOf = async (...args: string[]) => {
    const { exitCode, stderr } = await sandfleet(args, { env });
    expect(exitCode, stderr).toBe(1);
    return stderr;
  };

  const file = environmentFile(OPEN);
  const plain = await (await rootStack("unsigned", file, env))("up", "--yes", "--skip-preview");
  expect(plain).toMatchObject({ failed: true, all: expect.stringContaining("is N0, and has no approval") });
  await sandfleet(["approve", file, "--key", stranger]);
  expect(await refusalOf("up", file)).toContain("not signed by a current key");

  await sandfleet(["approve", file, "--key", approver]);
  const beside = (changes: object) => {
    const other = environmentFile({ ...OPEN, ...changes });
    copyFileSync(`${file}.approval`, `${other}.approval`);
    return other;
  };
  expect(await refusalOf("up", beside({ name: "signed-too" }))).toContain("is for another environment");
  expect(await refusalOf("up", beside({ services: { default: { ...IDLE, memory: "1g" } } }))).toMatch(/wider.*memory/);
  expect(await leftovers("signed")).toEqual([]);

  const narrower = beside({ services: { default: { ...IDLE, memory: "128m" } } });
  const out = join(scratch(), "out");
  const result = await sandfleet(["run", narrower, "--out", out, "--", "true"], { env });
  expect(result.exitCode, result.stderr).toBe(0);
  expect(readFileSync(join(out, "report.html"), "utf8")).toContain("by security@example.org");

  const { environment } = loadEnvironment(narrower, disk);
  writeFileSync(`${narrower}.approval`, signedApproval(environment, approver, "2020-02-01", new Date("2020-01-01")));
  expect(await refusalOf("up", narrower)).toContain("expired on 2020-02-01");
  expect(await refusalOf("restore", out)).toContain("expired on 2020-02-01");
});
