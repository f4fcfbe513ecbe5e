/** `scripts/test-package` makes the installs, since the lab has no registry. */
import { cpSync, existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { ROOT } from "../support/cli.js";
import { environmentFile, fromTar, IDLE, requireLab } from "../support/lab.js";

requireLab("docker");

describe.concurrent.each(["packed", "cloned"])("the %s package", (name) => {
  const cwd = join(`${process.env.SANDFLEET_INSTALLS}`, name);

  test("makes a whole run", async () => {
    const file = environmentFile({ name, profile: "T0.H1.N1", allow: ["packages.test"], services: { default: IDLE } });
    const command = ["run", file, "--out", "out", "--", "curl", "-so", "/root/page", "https://packages.test"];
    const { exitCode, stderr } = await execa("node_modules/.bin/sandfleet", command, {
      cwd,
      stdin: "ignore",
      reject: false,
    });
    expect(exitCode, stderr).toBe(0);
    expect(await fromTar(join(cwd, `out/snapshots/final/${name}-0/default.files.tar`), "root/page")).toContain(
      "host=packages.test",
    );
    expect(existsSync(join(cwd, "node_modules/sandfleet/inspect-plugin/sandfleet_inspect/provider.py"))).toBe(true);
  });

  test("has typed entry points that load", async () => {
    const entries = {
      docker: "DockerFleet",
      kubernetes: "KubernetesFleet",
      ec2: "Ec2Fleet",
      proxmox: "ProxmoxFleet",
      policy: "judge",
      runs: "up",
    };
    const imports = Object.entries(entries).map(([entry, symbol]) => `import { ${symbol} } from "sandfleet/${entry}";`);
    const program = `${imports.join("\n")}
      // @ts-expect-error: a fleet needs its services
      export const wrong = () => new DockerFleet("x", { profile: "T0.H1.N2" });
      console.log([${Object.values(entries)}].map(({ name }) => name).join());`;
    writeFileSync(join(cwd, "program.ts"), program);
    // Once is enough: the cloud SDKs' types take long to read.
    const examples =
      name === "packed" ? readdirSync(join(ROOT, "examples")).filter((file) => file.endsWith(".ts")) : [];
    for (const file of examples) cpSync(join(ROOT, "examples", file), join(cwd, file));
    await execa(
      join(ROOT, "node_modules/.bin/tsc"),
      ["--strict", "--skipLibCheck", "--module", "nodenext", "--types", "node", "program.ts", ...examples],
      { cwd },
    );
    expect((await execa(process.execPath, ["program.js"], { cwd })).stdout).toBe(Object.values(entries).join());
  });
});
