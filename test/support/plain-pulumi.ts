import { cpSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect } from "vitest";
import { ROOT, scratch } from "./cli.js";

/** Makes a stack in the folder, and returns its Pulumi CLI. */
export async function stackIn(folder: string, name: string, env = {}) {
  const pulumi = (...args: string[]) =>
    execa("pulumi", [...args, "--non-interactive"], { cwd: folder, env, reject: false, all: true });
  expect((await pulumi("stack", "init", name)).exitCode).toBe(0);
  return pulumi;
}

/** The same for sandfleet's own program, in a copy of the root so that no settings are written into the checkout. */
export async function rootStack(name: string, file: string, env = {}) {
  const folder = scratch();
  cpSync(join(ROOT, "Pulumi.yaml"), join(folder, "Pulumi.yaml"));
  for (const entry of ["dist", "node_modules", "package.json"]) symlinkSync(join(ROOT, entry), join(folder, entry));
  const pulumi = await stackIn(folder, name, env);
  await pulumi("config", "set", "environment", file);
  return pulumi;
}
