import { join } from "node:path";
import { expect, test } from "vitest";
import { outwardNetworks } from "../../../core/backends/docker/index.js";
import { sampleSource } from "../../../stacks/admission/docker/source.js";
import { scratch } from "../../support/cli.js";
import { environmentOf, IDLE } from "./fixtures.js";

const N1 = { profile: "T0.H1.N1", allow: ["a.test", "b.test", "*.cdn.test"] };

function admitted(written: object, allow: string[] | undefined, overlay: object = { init: true }) {
  const folder = scratch({ "a.yaml": { services: { main: IDLE } }, "b.yaml": { services: { main: overlay } } });
  const config = { composeFiles: [join(folder, "a.yaml"), join(folder, "b.yaml")], projectDirectory: folder };
  const host = { cpus: 2, memoryBytes: 2 ** 33 };
  const { environment, changes } = sampleSource(environmentOf(written), { config, metadata: {}, allow }, host);
  return { ...environment, changes, isOpen: outwardNetworks(environment.services, environment.networks).length > 0 };
}

test("a task's list narrows the environment's, and names beyond it are reported", () => {
  const { allow, changes, services } = admitted(N1, ["a.test", "**.cdn.test", "c.test", "192.0.2.1"]);
  expect(allow).toEqual(["*.cdn.test", "a.test"]);
  expect(changes.find(({ kind }) => kind === "domains")?.values).toEqual(["**.cdn.test", "c.test", "192.0.2.1"]);
  expect(services.main).toMatchObject({ image: IDLE.image, init: true });
});

test.each([N1, { profile: "T0.H1.N0" }])("an empty list closes the network under %j", (written) => {
  expect(admitted(written, []).isOpen).toBe(false);
});

test("with no list, an open network follows `samples.network`", () => {
  expect(() => admitted(N1, undefined)).toThrow("samples.network");
});

test.each([
  [["a.test"], { init: true }],
  [[], { network_mode: "bridge" }],
])("N0 refuses the list %j, which its router could not hold", (allow, overlay) => {
  expect(() => admitted({ profile: "T0.H1.N0" }, allow, overlay)).toThrow("N0 would let it reach any");
});
