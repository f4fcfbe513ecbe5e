import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, onTestFinished, test } from "vitest";
import { type Finding, rejects, summarizeFinding } from "../../../core/findings.js";
import { ROOT, sandfleet, scratch } from "../../support/cli.js";
import { IMAGE, requireLab } from "../../support/lab.js";

requireLab("docker");

/** It breaks rules on four axes, and its container is never started. */
const PROGRAM = `
import * as docker from "@pulumi/docker";
import * as pulumi from "@pulumi/pulumi";

const volume = new docker.Volume("data", { name: "sources-data" });
const network = new docker.Network("web", { name: "sources-web" });
new docker.Container("box", {
  name: "sources-box",
  image: "${IMAGE}",
  command: ["true"],
  start: false,
  mustRun: false,
  networksAdvanced: [{ name: network.name }],
  mounts: [{ type: "volume", source: volume.name, target: "/data" }],
  capabilities: { adds: ["CAP_SYS_PTRACE"], drops: ["ALL"] },
  envs: ["MODE=test", pulumi.secret("TOKEN=hunter2")],
  cpus: "1",
});
`;

test("a stack gives the same findings through CrossGuard, preview JSON and an export", async () => {
  const cwd = scratch({
    "Pulumi.yaml": "name: sources\nruntime: { name: nodejs, options: { typescript: false } }",
    "package.json": { type: "module", main: "index.js" },
    "index.js": PROGRAM,
    "ceiling.json": { sandfleet: { profile: "T0.H1.N2" } },
  });
  mkdirSync(join(cwd, "state"));
  symlinkSync(join(ROOT, "node_modules"), join(cwd, "node_modules"));
  const run = execa({ cwd, env: { PULUMI_BACKEND_URL: `file://${cwd}/state`, PULUMI_DEBUG_COMMANDS: "true" } });
  async function checked(json: string): Promise<{ exitCode?: number; stderr: string; findings: string[] }> {
    writeFileSync(join(cwd, "stack.json"), json);
    const { stdout, stderr, exitCode } = await sandfleet(
      ["check", "stack.json", "--profile", "T0.H1.N2", "--format", "json"],
      { cwd },
    );
    expect(stdout).not.toContain("hunter2");
    const findings: Finding[] = JSON.parse(stdout).results[0]?.findings ?? [];
    return { exitCode, stderr, findings: findings.filter(rejects).map(summarizeFinding).sort() };
  }

  await run`pulumi stack init test`;
  const pack = join(ROOT, "policy-packs/all");
  const [gate, first] = await Promise.all([
    run({ reject: false })`pulumi preview --color never --policy-pack ${pack} --policy-pack-config ceiling.json`,
    run`pulumi preview --json --show-sames`,
  ]);
  const fromPack = [...gate.stdout.matchAll(/((?:exceeds|unproven) \[.*)\. Fix: /g)].map(([, finding]) => finding);
  const { findings } = await checked(first.stdout);
  expect(findings.map((finding) => /\[docker-(.*?)\]/.exec(finding)?.[1])).toEqual([
    ...["capabilities", "dns", "network-internal", "network-no-host", "no-ipv6", "resource-limits", "security-options"],
    "no-secrets",
  ]);
  // CrossGuard is given secrets as plain text with no mark; in the files they are hidden, and so unproven.
  expect([...new Set(fromPack)].sort()).toEqual(
    findings.filter((finding) => !finding.startsWith("unproven [docker-no-secrets]")),
  );

  onTestFinished(async () => void (await run`pulumi destroy --yes --skip-preview`));
  await run`pulumi up --yes --skip-preview`;
  const [exported, again, partial] = await Promise.all([
    run`pulumi stack export`,
    run`pulumi preview --json --show-sames`,
    run`pulumi preview --json`,
  ]);
  expect((await checked(exported.stdout)).findings).toEqual(findings);
  expect((await checked(again.stdout)).findings).toEqual(findings);
  expect(await checked(partial.stdout)).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("--show-sames") });
});
