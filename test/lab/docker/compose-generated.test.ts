import { join } from "node:path";
import { execa } from "execa";
import fc from "fast-check";
import { expect, test } from "vitest";
import { plainOf } from "../../../core/compose/node.js";
import { readProject } from "../../../core/compose/project.js";
import { InputError } from "../../../core/errors.js";
import { disk } from "../../../policy-packs/sources/disk.js";
import { scratch } from "../../support/cli.js";
import { composeProject } from "../../support/compose-projects.js";
import { requireLab } from "../../support/lab.js";

requireLab("docker");

const SEEDED = { seed: Number(process.env.FUZZ_SEED ?? 15), numRuns: Number(process.env.FUZZ_RUNS ?? 80) };

const isOn = (value): boolean => /^(true|yes)$/.test(String(value));
const texts = (mapping = {}): string[] =>
  Object.entries(mapping ?? {})
    .map(([name, value]) => `${name}=${value}`)
    .sort();

/** What the rules go by, from either reader's output. */
function essentials({ services, networks = {} }) {
  const used = new Set<string>();
  const described = Object.entries(services).map(([name, service]) => {
    const listed = Object.keys(service.networks ?? {}).sort();
    const joined = listed.length > 0 || service.network_mode ? listed : ["default"];
    for (const network of joined) used.add(network);
    const mounts = (service.volumes ?? []).map((mount) => [
      mount.target,
      `${mount.type} ${mount.source} ${isOn(mount.read_only)}`,
    ]);
    const facts = {
      privileged: isOn(service.privileged),
      mode: service.network_mode,
      joined,
      capabilities: [...new Set(service.cap_add)].sort(),
      environment: texts(service.environment),
      sysctls: texts(service.sysctls),
      mounts: Object.fromEntries(mounts),
      dns: [...new Set(service.dns)].sort(),
      user: service.user,
    };
    return [name, facts];
  });
  const inUse = [...used].map((name) => [name, [isOn(networks[name]?.internal), texts(networks[name]?.driver_opts)]]);
  return { services: Object.fromEntries(described), networks: Object.fromEntries(inUse) };
}

function ours(file: string) {
  try {
    return essentials(plainOf(readProject(file, { read: disk.read, variables: {} }).root));
  } catch (error) {
    if (error instanceof InputError) return undefined;
    throw error;
  }
}

test("generated projects are read as `docker compose config` reads them, or are refused", async () => {
  let compared = 0;
  for (const files of fc.sample(composeProject, SEEDED)) {
    const file = join(scratch(files), "compose.yaml");
    const read = ours(file);
    if (read === undefined) continue;
    const flags = ["--file", file, "config", "--no-consistency", "--format", "json"];
    const { stdout, exitCode } = await execa("docker", ["compose", ...flags], { reject: false });
    // What Compose refuses starts nothing.
    if (exitCode !== 0) continue;
    compared++;
    expect.soft(read, Object.values(files).slice(0, 3).join("=====\n")).toEqual(essentials(JSON.parse(stdout)));
  }
  expect(compared).toBeGreaterThan(SEEDED.numRuns / 4);
}, 240_000);
