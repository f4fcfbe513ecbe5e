import { expect, test } from "vitest";
import { ignoreChanges } from "../../../lab/pulumi/ignore-changes.js";
import { type Properties, revealSecrets, secret } from "../../../lab/pulumi/values.js";

test("secrets are revealed at any depth", () => {
  expect(revealSecrets({ envs: ["A", secret("B")], all: secret({ inner: secret(1) }) })).toEqual({
    envs: ["A", "B"],
    all: { inner: 1 },
  });
});

const inputs = { memory: 1, user: "a", ports: [{ ip: "a" }, { ip: "a" }], tags: { "x.y": "a", z: "a" } };
const state = { memory: 2, restart: "no", ports: [{ ip: "b" }, { ip: "c" }], tags: { "x.y": "b", z: "b" } };

test.each<[string, Partial<Properties>]>([
  ["memory", { memory: 2 }],
  ["user", { user: undefined }],
  ["restart", { restart: "no" }],
  ["ports[1].ip", { ports: [{ ip: "a" }, { ip: "c" }] }],
  ["ports[*].ip", { ports: state.ports }],
  ['tags["x.y"]', { tags: { "x.y": "b", z: "a" } }],
  ["missing.path", {}],
])("ignoring %s takes that part, and no other, from the state", (path, taken) => {
  expect(ignoreChanges(inputs, state, [path])).toEqual({ ...inputs, ...taken });
});
