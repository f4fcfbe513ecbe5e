import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { ROOT, scratch } from "../../support/cli.js";

test("the Pulumi SDK loads its compiler only once a closure is serialised", async () => {
  const script = `require("${ROOT}/dist/policy-packs/lean-sdk.js");
    const { runtime } = require("${ROOT}/node_modules/@pulumi/pulumi");
    const isLoaded = () => Object.keys(require.cache).some((file) => /typescript\\.js$|arborist/.test(file));
    const before = isLoaded();
    runtime.serializeFunction(() => 42).then(({ text }) => console.log(before, isLoaded(), text.includes("() => 42")));`;
  const { stdout } = await execa(process.execPath, [join(scratch({ "use.cjs": script }), "use.cjs")]);
  expect(stdout).toBe("false true true");
});

test("the Docker client loads neither gRPC nor ssh2", async () => {
  const script = `require("${ROOT}/dist/policy-packs/lean-sdk.js");
    const Client = require("${ROOT}/node_modules/dockerode");
    console.log(typeof new Client().listContainers, Object.keys(require.cache).filter((file) => /grpc|ssh2/.test(file)));`;
  const { stdout } = await execa(process.execPath, [join(scratch({ "use.cjs": script }), "use.cjs")]);
  expect(stdout).toBe("function []");
});
