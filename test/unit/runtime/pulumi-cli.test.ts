import { chmodSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PulumiCommand } from "@pulumi/pulumi/automation/index.js";
import { afterEach, expect, test, vi } from "vitest";
import { scratch } from "../../support/cli.js";

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

/** A process with no Pulumi on its PATH. The SDK's installer, which downloads, is replaced. */
async function withoutPulumi(home: string) {
  vi.stubEnv("PATH", scratch());
  vi.stubEnv("SANDFLEET_HOME", home);
  vi.resetModules();
  return (await import("../../../runtime/pulumi/pulumi-cli.js")).pulumiCli();
}

test("the official CLI is installed under SANDFLEET_HOME once", async () => {
  const home = scratch();
  const install = vi.spyOn(PulumiCommand, "install").mockImplementation(({ root }) => {
    mkdirSync(join(root, "bin"), { recursive: true });
    writeFileSync(join(root, "bin/pulumi"), "#!/bin/sh\necho v3.248.0\n");
    chmodSync(join(root, "bin/pulumi"), 0o755);
    return PulumiCommand.get({ root });
  });
  expect((await withoutPulumi(home)).command).toBe(join(home, "pulumi/bin/pulumi"));
  expect((await withoutPulumi(home)).version?.toString()).toBe("3.248.0");
  expect(install).toHaveBeenCalledTimes(1);
});

test("a failed install says how to go on", async () => {
  vi.spyOn(PulumiCommand, "install").mockRejectedValue(new Error("fetch failed\n    at somewhere"));
  await expect(withoutPulumi(scratch())).rejects.toThrow(
    /^there is no usable Pulumi CLI: fetch failed\n {2}fix: Install Pulumi/,
  );
});
