import { describe, expect, test } from "vitest";
import { withAutoName } from "../../../lab/pulumi/bridge/auto-name.js";
import { parseSettings, toPulumi, toTerraform } from "../../../lab/pulumi/bridge/convert.js";
import { withDefaults } from "../../../lab/pulumi/bridge/defaults.js";
import { pack, unpack } from "../../../lab/pulumi/bridge/dynamic-value.js";
import { changedFields, proposeState } from "../../../lab/pulumi/bridge/planning.js";
import { shapeOf } from "../../../lab/pulumi/bridge/shape.js";
import { type Attribute, type Block, Nesting } from "../../../lab/pulumi/bridge/terraform-messages.js";
import { type Properties, secret, UNKNOWN } from "../../../lab/pulumi/values.js";

function attribute(name: string, type: unknown, flags: Partial<Attribute> = {}): Attribute {
  return { name, type: Buffer.from(JSON.stringify(type)), ...flags };
}

function block(...attributes: Attribute[]): Block {
  return { attributes, blockTypes: [] };
}

const shape = shapeOf(
  {
    attributes: [
      attribute("id", "string", { computed: true }),
      attribute("read_only", "bool"),
      attribute("memory", "number"),
      attribute("env", ["set", "string"]),
      attribute("command", ["list", "string"]),
      attribute("log_opts", ["map", "string"]),
      attribute("policy", "string"),
      attribute("password", "string", { sensitive: true }),
      { name: "route", nestedType: { nesting: Nesting.list, attributes: [attribute("next_hop", "string")] } },
    ],
    blockTypes: [
      {
        typeName: "capabilities",
        nesting: Nesting.set,
        maxItems: 1,
        block: block(attribute("drop", ["set", "string"])),
      },
      {
        typeName: "port",
        nesting: Nesting.set,
        block: block(attribute("internal", "number"), attribute("external", "number", { computed: true })),
      },
    ],
  },
  "box",
  { names: { "box.command": "command" }, jsonStrings: ["policy"] },
);

const convert = (inputs: Properties): Properties => toTerraform(shape, inputs, "box");

describe("conversion", () => {
  const inputs = {
    readOnly: true,
    envs: ["A=1"],
    command: ["true"],
    logOpts: { max_size: "1m" },
    routes: [{ nextHop: "a" }],
    capabilities: { drops: ["ALL"] },
    ports: [{ internal: 80 }],
  };

  test("renames properties, leaves map keys alone, and gives every attribute a value", () => {
    expect(convert(inputs)).toEqual({
      id: null,
      read_only: true,
      memory: null,
      env: ["A=1"],
      command: ["true"],
      log_opts: { max_size: "1m" },
      policy: null,
      password: null,
      route: [{ next_hop: "a" }],
      capabilities: [{ drop: ["ALL"] }],
      port: [{ internal: 80, external: null }],
    });
  });

  test("comes back to the same properties", () => {
    expect(toPulumi(shape, convert(inputs))).toEqual(inputs);
  });

  test("makes an unset block empty and an unset attribute null", () => {
    expect(convert({})).toMatchObject({ capabilities: [], port: [], env: null, route: null });
  });

  test.each<[Properties, string]>([
    [{ pidsLimit: 5 }, "box.pidsLimit has no attribute"],
    [{ ports: [{ internl: 80 }] }, "box.ports[0].internl has no attribute"],
    [{ envs: "A=1" }, "box.envs must be of type set"],
    [{ memory: "lots" }, "box.memory must be of type number"],
  ])("refuses %j", (bad, message) => {
    expect(() => convert(bad)).toThrow(message);
  });

  test("carries unknowns over the wire and back, at any depth", () => {
    const unknowns = { memory: UNKNOWN, envs: ["A=1", UNKNOWN], capabilities: UNKNOWN, ports: [{ internal: UNKNOWN }] };
    const packed = pack(convert(unknowns));
    expect(Buffer.from(packed.msgpack ?? []).includes(UNKNOWN)).toBe(false);
    expect(toPulumi(shape, unpack(packed) ?? {})).toEqual(unknowns);
  });

  test("sends an object as JSON where the table says so, and as unknown if any part is", () => {
    expect(convert({ policy: { a: 1 } }).policy).toBe('{"a":1}');
    expect(convert({ policy: { a: [UNKNOWN] } }).policy).toBe(UNKNOWN);
  });

  test("marks sensitive outputs as secret", () => {
    expect(toPulumi(shape, convert({ password: "x" })).password).toEqual(secret("x"));
  });

  test("parses provider settings by their type", () => {
    const settings = { readOnly: "true", envs: '["a"]', password: "123" };
    expect(parseSettings(shape, settings)).toEqual({ readOnly: true, envs: ["a"], password: "123" });
  });
});

describe("planning", () => {
  const prior = convert({ id: "1", memory: 64, envs: ["A", "B"], ports: [{ internal: 80, external: 3000 }] });
  const changes = (inputs: Properties, planned: Properties): string[] =>
    changedFields(shape, prior, convert(inputs), { ...prior, ...planned }).map((field) => field.pulumi);

  test("keeps computed values only, and matches the elements of a set by content", () => {
    expect(proposeState(shape, prior, convert({ ports: [{ internal: 81 }, { internal: 80 }] }))).toEqual(
      convert({ id: "1", ports: [{ internal: 81 }, { internal: 80, external: 3000 }] }),
    );
  });

  test("sees no change in the order of a set, in empty for null, or in a recomputed value", () => {
    expect(changes({}, { env: ["B", "A"], log_opts: {}, id: UNKNOWN, capabilities: UNKNOWN })).toEqual([]);
  });

  test("sees a changed, removed or unknown input", () => {
    expect(changes({ memory: 128 }, { memory: 128, env: null })).toEqual(["memory", "envs"]);
    expect(changes({ memory: UNKNOWN }, { memory: UNKNOWN })).toEqual(["memory"]);
  });
});

describe("generated names", () => {
  const first = { property: "name", logicalName: "box", oldInputs: {}, seed: Uint8Array.of(1) };

  test("follow from the seed, and stay once given", () => {
    const named = withAutoName({}, first);
    expect(named.name).toMatch(/^box-[0-9a-f]{7}$/);
    expect(withAutoName({}, first)).toEqual(named);
    expect(withAutoName({}, { ...first, oldInputs: named, seed: Uint8Array.of(2) })).toEqual(named);
  });

  test.each<Properties>([{ name: "mine" }, { namePrefix: "mine-" }])("give way to %j", (inputs) => {
    expect(withAutoName(inputs, first)).toEqual(inputs);
  });
});

test("defaults fill what is missing, only in blocks that are given, and are listed at each depth", () => {
  const defaults = {
    start: true,
    restart: "no",
    "ports.ip": "0.0.0.0",
    "healthcheck.timeout": "0s",
    builder: undefined,
  };
  expect(withDefaults({ start: false, ports: [{ ip: "::1" }, {}], __defaults: ["name"] }, defaults)).toEqual({
    start: false,
    restart: "no",
    ports: [{ ip: "::1" }, { ip: "0.0.0.0", __defaults: ["ip"] }],
    __defaults: ["name", "restart"],
  });
});
