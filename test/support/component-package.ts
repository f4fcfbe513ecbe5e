import { chmodSync, symlinkSync } from "node:fs";
import { delimiter, join } from "node:path";
import { execa } from "execa";
import { expect } from "vitest";
import { ROOT, scratch } from "./cli.js";

/**
 * A stack that asks the engine for one component of the package, as a generated SDK in any language does. The plugin is
 * started as the official language host starts it. Its outputs are the component's `output`.
 */
export async function remoteComponent(type: string, name: string, args: Record<string, unknown>, output: string) {
  const starter = join(ROOT, "node_modules/@pulumi/pulumi/cmd/run-plugin");
  const folder = scratch({
    "Pulumi.yaml": { name, runtime: { name: "nodejs", options: { typescript: false } }, main: "index.mjs" },
    "ceiling.json": { sandfleet: { profile: args.profile } },
    "pulumi-resource-sandfleet": `#!/bin/sh\ncd '${ROOT}' && exec '${process.execPath}' '${starter}' '${ROOT}' "$@"\n`,
    "index.mjs": `import { ComponentResource } from "@pulumi/pulumi";
      const inputs = { ...${JSON.stringify(args)}, ${output}: undefined };
      export const { ${output} } = new ComponentResource("sandfleet:index:${type}", "${name}", inputs, {}, true);`,
  });
  chmodSync(join(folder, "pulumi-resource-sandfleet"), 0o755);
  symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"));
  const env = { PATH: `${folder}${delimiter}${process.env.PATH}` };
  const pulumi = async (...words: string[]) => {
    const result = await execa("pulumi", [...words, "--non-interactive"], {
      cwd: folder,
      env,
      reject: false,
      all: true,
    });
    expect(result.exitCode, result.all).toBe(0);
    return result.stdout;
  };
  await pulumi("stack", "init", "test");
  const gate = ["--policy-pack", join(ROOT, "policy-packs/all"), "--policy-pack-config", "ceiling.json"];
  return {
    async up() {
      await pulumi("up", "--yes", "--skip-preview", ...gate);
      return JSON.parse(await pulumi("stack", "output", output, "--json"));
    },
    destroy: () => pulumi("destroy", "--yes", "--skip-preview"),
  };
}
