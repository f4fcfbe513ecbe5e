import { cpSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { beforeAll, expect, test } from "vitest";
import { ROOT, scratch } from "../../support/cli.js";
import { requireLab } from "../../support/lab.js";

beforeAll(() => requireLab("inspect"));

const cwd = join(ROOT, "inspect-plugin");

test("pip installs the plugin whole, with its entry point, and writes nothing beside it", async () => {
  const [source, target] = [scratch(), scratch()];
  cpSync(cwd, source, { recursive: true });
  const offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-compile"];
  await execa("python", ["-m", "pip", "install", ...offline, "--target", target, source]);
  const modules = (folder: string) =>
    readdirSync(join(folder, "sandfleet_inspect")).filter((name) => name !== "__pycache__");
  expect(modules(target)).toEqual(modules(cwd));
  expect(readdirSync(source)).toEqual(readdirSync(cwd));
  const info = readdirSync(target).find((name) => name.endsWith(".dist-info")) ?? "";
  expect(readFileSync(join(target, info, "entry_points.txt"), "utf8")).toMatch(/\[inspect_ai\]\s+sandfleet_inspect/);
});
