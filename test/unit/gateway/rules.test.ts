/** The rules read an inspecting gateway's requests from its configuration, and believe nothing else. */
import { X509Certificate } from "node:crypto";
import { describe, expect, test } from "vitest";
import { createAuthority } from "../../../components/gateway/authority.js";
import { gatewayConfig } from "../../../components/gateway/config.js";
import { trustFiles } from "../../../components/gateway/sandbox-trust.js";
import { ceilingOf } from "../../../core/ceiling.js";
import { pemCertificates } from "../../../core/certificates.js";
import { loadEnvironment } from "../../../core/environment/load.js";
import { parseProfile } from "../../../core/profile.js";
import { beyondCeiling, readGateway } from "../../../policy-packs/rules/gateway/config.js";
import { planEnvironment } from "../../../stacks/plan.js";
import { environment, inMemory } from "../review/memory.js";
import { changed, verdicts } from "../rules/docker/fixture.js";

const DOOR = {
  allow: ["plain.test", "**.read.test", "api.test"],
  inspected: [
    { name: "**.read.test", access: "read" as const },
    { name: "api.test", methods: ["POST"], paths: ["/v1/*"], credential: { header: "x-api-key", from: "KEY" } },
  ],
};
const FILES = gatewayConfig({ address: "10.0.0.2", ...DOOR, hasHelpers: true });
const CEILING = ceilingOf({ profile: parseProfile("T0.H1.N1"), ...DOOR });

function excessAfter(file: keyof typeof FILES, from: string | RegExp, to: string) {
  const text = FILES[file].replace(from, to);
  expect(text).not.toBe(FILES[file]);
  const reach = readGateway({ ...FILES, [file]: text });
  return reach && beyondCeiling(reach, CEILING);
}

describe("an inspecting gateway", () => {
  test("is within its own ceiling, and a plain one with the same names is not", () => {
    expect(beyondCeiling(readGateway(FILES), CEILING)).toEqual([]);
    const plain = readGateway(gatewayConfig({ address: "10.0.0.2", allow: DOOR.allow }));
    expect(beyondCeiling(plain, CEILING)).toEqual(["api.test for any request", "**.read.test for any request"]);
  });

  test.each([
    ["if names_0 reads", "if names_0", "**.read.test for any request"],
    ["-m str POST }", "-m str POST PUT }", "api.test for POST, PUT on /v1/*"],
    ["-m beg /v1/", "-m beg /v", "api.test for POST on /v*"],
    [/(METH_TRACE names_1).*/, "$1", "api.test for any request, with the credential KEY"],
    [/METH_TRACE names_1.*/, "METH_TRACE names_0 reads", "**.read.test for reading only, with the credential KEY"],
  ])("exceeds it with %s as %s", (from, to, excess) => {
    expect(excessAfter("haproxy", from, to)).toContainEqual(expect.stringContaining(excess));
  });

  test.each([
    ["haproxy", "verify required", "verify none"],
    ["haproxy", " if opened !METH_TRACE", " if !METH_TRACE"],
    ["haproxy", " !ambiguous_path", ""],
    ["haproxy", "acl inspected var(txn.name) -m str api.test", "acl listed var(txn.name) -m str api.test"],
    ["haproxy", /.*deny if inspected climbs\n/, ""],
    ["haproxy", "  # lookup\n", "  # lookup\n  http-request set-var(txn.verdict) str(allowed) if names_0 reads\n"],
    ["haproxy", "/etc/sandfleet/server-name.lua", "/run/sandfleet-keys/server-name.lua"],
    ["resolver", 'push @closed, "10.0.0.0/8";\n', ""],
    ["resolver", "# mirrors\n", '# mirrors\npush @{ $mirrors{"plain.test:443"} }, "10.0.0.0/8";\n'],
    ["serverName", "return name", "return 'plain.test'"],
  ] as const)("is not recognised with %s's %s changed", (file, from, to) => {
    expect(excessAfter(file, from, to)).toBeUndefined();
  });

  test("keeps its keys from every other container, and its credential from the plan", async () => {
    process.env.KEY = "a-value-for-the-gateway";
    const file = environment("T0.H1.N1", { allow: DOOR.inspected });
    const plan = await planEnvironment(
      loadEnvironment("/project/env.yaml", inMemory({ "env.yaml": file })).environment,
    );
    expect(JSON.stringify(plan)).not.toMatch(/a-value-for-the-gateway|PRIVATE KEY/);
    expect(verdicts(plan, "T0.H1.N1", DOOR)).toEqual([]);
    const { mounts } = plan.find(({ urn }) => urn.endsWith("/sandfleet-gateway")).inputs;
    expect(verdicts(changed(plan, "/default", { mounts }), "T0.H1.N1", DOOR)).toEqual([
      "exceeds docker-gateway mounts.0",
    ]);
  });
});

test("a service trusts the authority beside the bundles that it had, and never gets its key", async () => {
  const [run, system, own, pip] = [1, 2, 3, 4].map(() => createAuthority(["a.test"]));
  const image = {
    "/etc/ssl/certs/ca-certificates.crt": system.authority,
    "/own.pem": own.authority,
    "/etc/pip.conf": "[global]\r\ncert = /pip.pem\r\n",
    "/pip.pem": pip.authority,
  };
  const variables = { npm_config_cafile: "/own.pem" };
  const files = await trustFiles("default", run.authority, { variables, read: async (path) => image[path] });
  for (const { authority } of [run, system, own, pip])
    expect(files["default.pem"]).toContain(pemCertificates(authority)[0]);
  expect(files["default.pem"]).not.toContain("PRIVATE KEY");
  expect(new X509Certificate(run.site).verify(new X509Certificate(run.authority).publicKey)).toBe(true);
});
