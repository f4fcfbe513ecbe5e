/**
 * `public-api.txt` lists what programs may rely on. Lines may be added to it (`vitest -u` does that), and never removed:
 * updating keeps every old line, so a break goes on failing.
 */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ComponentProvider, getPulumiComponents } from "@pulumi/pulumi/provider/experimental/provider.js";
import type { Command } from "commander";
import { expect, test } from "vitest";
import { environmentJsonSchema } from "../../core/environment/schema.js";
import { RULES } from "../../policy-packs/rules/index.js";
import { PROBES } from "../../runtime/contract/surroundings.js";
import { createProgram } from "../../scripts/program.js";
import { ROOT } from "../support/cli.js";
import { apiReference } from "./api-reference.js";
import { newlyRequired, typeLines } from "./api-types.js";

function commandLines(command: Command, prefix: string): string[] {
  const flags = command.options.map(({ long }) => `${prefix} ${long}`);
  return [prefix, ...flags, ...command.commands.flatMap((inner) => commandLines(inner, `${prefix} ${inner.name()}`))];
}

function keyLines(schema, prefix: string): string[] {
  const named = Object.entries(schema.properties ?? {}).flatMap(([key, inner]) => [
    `${prefix}${key}`,
    ...keyLines(inner, `${prefix}${key}.`),
  ]);
  const nested = [schema.items, schema.additionalProperties, ...(schema.anyOf ?? [])].filter(
    (inner) => inner instanceof Object,
  );
  return [...named, ...nested.flatMap((inner) => keyLines(inner, prefix))];
}

async function exportLines() {
  const { exports } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
  const entries = Object.entries(exports).filter(([, target]) => target.types);
  const lists = entries.map(async ([entry, target]) =>
    Object.keys(await import(join(ROOT, target.default.replace("dist/", "")))).map((name) => `export ${entry} ${name}`),
  );
  return (await Promise.all(lists)).flat();
}

/** Each entry point's source file, by the name under which it is imported. */
function entryFiles(): Record<string, string> {
  const { exports } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
  const typed = Object.entries(exports).filter(([, { types }]) => types);
  return Object.fromEntries(
    typed.map(([entry, { types }]) => [join("sandfleet", entry), join(ROOT, types.replace(/dist\/(.*)\.d/, "$1"))]),
  );
}

/** What `pulumi package add` would generate an SDK from. */
async function componentLines() {
  const components = getPulumiComponents({ ...(await import("../../index.js")) });
  const schema = JSON.parse(await new ComponentProvider({ name: "sandfleet", dirname: ROOT, components }).getSchema());
  return Object.entries({ ...schema.resources, ...schema.types }).flatMap(
    ([token, { inputProperties = {}, properties = {} }]) => [
      ...Object.keys(inputProperties).map((input) => `schema ${token} takes ${input}`),
      ...Object.keys(properties).map((property) => `schema ${token} has ${property}`),
    ],
  );
}

test("the public API only grows", async () => {
  const program = createProgram();
  const current = [
    ...commandLines(program, "command"),
    ...keyLines(environmentJsonSchema(), "key "),
    ...[...RULES.map(({ id }) => id), ...Object.keys(PROBES)].map((id) => `rule ${id}`),
    ...(await exportLines()),
    ...(await componentLines()),
    ...typeLines(ROOT, Object.values(entryFiles())),
  ];
  expect(current).toContain("schema sandfleet:index:DockerFleet takes services");
  expect(current).toContain("json verify.holds is boolean");
  expect(current).toContain("type DockerFleetArgs.count is number");

  const file = join(import.meta.dirname, "public-api.txt");
  const recorded = readFileSync(file, "utf8").split("\n").filter(Boolean);
  const present = new Set(current);
  expect(recorded.filter((line) => !present.has(line))).toEqual([]);
  expect(newlyRequired(recorded, current)).toEqual([]);
  await expect(`${[...new Set(current)].sort().join("\n")}\n`).toMatchFileSnapshot(file);
});

test("a new argument is a break unless it may be left out", () => {
  const recorded = ["type FleetArgs.count is number"];
  const added = ["type FleetArgs.a is string", "type FleetArgs.b is string", "type FleetArgs.b is undefined"];
  expect(newlyRequired(recorded, [...recorded, ...added, "type NewArgs.c is string"])).toEqual(["type FleetArgs.a"]);
});

test("docs/api.md is current", async () => {
  // The root only repeats some of the others' exports, for the component package.
  const { sandfleet: _root, ...entries } = entryFiles();
  await expect(apiReference(ROOT, entries)).toMatchFileSnapshot(join(ROOT, "docs/api.md"));
});
