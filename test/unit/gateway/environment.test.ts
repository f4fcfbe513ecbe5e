/** The forms of `allow` and `setup`, from the file to `explain` and `diff`. */
import { rootCertificates } from "node:tls";
import { expect, test } from "vitest";
import { boundaryOf } from "../../../core/boundary.js";
import { loadEnvironment } from "../../../core/environment/load.js";
import { readCredentials } from "../../../core/inspection.js";
import { compare } from "../../../review/diff.js";
import { readSubject } from "../../../review/subject.js";
import { environment, inMemory } from "../review/memory.js";

const FILES = { "list.txt": "a.test\n**.b.test\n", "ca.pem": rootCertificates[0], "empty.pem": "no certificate" };
const READ = { name: "a.test", access: "read" };
const CREDENTIAL = { header: "X-Api-Key", from: "KEY" };

const workspace = (keys: object, profile = "T0.H1.N1") =>
  inMemory({ "env.yaml": environment(profile, keys), ...FILES });
const load = (keys: object, profile?: string) =>
  loadEnvironment("/project/env.yaml", workspace(keys, profile)).environment;

test("`allow` stays a list of names, with the limits beside it", () => {
  const api = { name: "API.test.", methods: ["post"], paths: ["/v1/a%2fb*"], credential: CREDENTIAL };
  expect(load({ allow: ["z.test", { include: "list.txt", access: "read" }, api] })).toMatchObject({
    allow: ["**.b.test", "a.test", "api.test", "z.test"],
    inspected: [
      { name: "**.b.test", access: "read" },
      READ,
      { name: "api.test", methods: ["POST"], paths: ["/v1/a%2Fb*"], credential: { header: "x-api-key", from: "KEY" } },
    ],
  });
  expect(load({ allow: [{ name: "a.test" }] })).not.toHaveProperty("inspected");
});

test.each([
  [{ allow: [{ ...READ, access: "write" }] }, /must be one of: read/],
  [{ allow: [{ ...READ, methods: ["GET"] }] }, /cannot stand beside `access`/],
  [{ allow: [{ access: "read" }] }, /needs either `name` or `include`/],
  [{ allow: [{ name: "a.test", method: ["GET"] }] }, /Did you mean `methods`/],
  [{ allow: [{ name: "a.test", methods: ["CONNECT"] }] }, /not a method/],
  ...["v1", "/a/*/b", "/a/../b", "/a?b", "/a b", "/a#", '/"', "/$A", "/%2e"].map((path) => [
    { allow: [{ name: "a.test", paths: [path] }] },
    /not a path/,
  ]),
  [{ allow: [{ name: "*.a.test", credential: CREDENTIAL }] }, /more than one name/],
  [{ allow: [{ include: "list.txt", credential: CREDENTIAL }] }, /more than one name/],
  [{ allow: [{ name: "a.test", credential: { header: "Host", from: "KEY" } }] }, /not a header/],
  [{ allow: [{ name: "a.test", credential: { header: "a", from: "sk-not-a-name" } }] }, /never the value/],
  [{ allow: [READ, "a.test"] }, /which another entry limits/],
  [{ allow: ["**.org"] }, /anyone can register/],
  [{ allow: ["**.cloudflare.net"] }, /anyone can register/],
  [{ allow: ["a.test"], trust: ["ca.pem"] }, /has no effect/],
  [{ allow: [READ], trust: ["empty.pem"] }, /no PEM certificate/],
  [{ allow: [READ], trust: ["missing.pem"] }, /does not exist/],
  [{ allow: [READ], profile: "T0.H2.N1" }, /env.yaml:\d+.*kubernetes back end does not have/],
  [{ allow: [READ], profile: "T0.H3.N1", backend: "ec2" }, /ec2 back end does not have/],
  [{ setup: { allow: ["a.test"] }, profile: "T0.H2.N2" }, /cannot be honoured at N2/],
  [{ setup: { allow: ["a.test"] }, profile: "T0.H1.N0" }, /has no effect/],
])("refuses %j", (keys, message) => {
  expect(() => load(keys)).toThrow(message);
});

test.each([
  [undefined, /KEY.*is not set/],
  ["two\nlines", /cannot be sent in a header/],
  ["the-real-value", /default would be given the value of KEY/],
])("a run does not start with the credential %j", (value, message) => {
  const services = { default: { environment: { TOKEN: "Bearer the-real-value" } } };
  const inspection = load({ allow: [{ name: "a.test", credential: CREDENTIAL }] });
  expect(() => readCredentials(inspection, services, { KEY: value })).toThrow(message);
});

test("explain says what is inspected, what can still leave, and what setup adds", () => {
  const { mayReach, leaves, limits } = boundaryOf(
    load({
      allow: [READ, { name: "api.test", methods: ["POST"], credential: CREDENTIAL }],
      mirrors: [{ name: "mirror.test", range: "10.0.0.0/24", port: 80 }],
      setup: { allow: ["apt.test"], command: ["sh", "-c", "apt-get update"] },
    }),
  );
  expect(mayReach.join("\n")).toMatch(/a\.test, inspected: reading only[\s\S]*During setup only.*apt\.test/);
  expect(leaves.join("\n")).toMatch(/URL.*read-only[\s\S]*bodies of requests to api\.test/);
  expect(limits.join("\n")).toMatch(/echoes[\s\S]*pass messages[\s\S]*setup runs: sh -c 'apt-get update'/);
});

const onPaths = (...paths: string[]) => ({ allow: [{ name: "a.test", methods: ["GET"], paths }] });

test.each([
  [{ allow: [READ] }, { allow: ["a.test"] }, "may reach a.test for any request"],
  [onPaths("/v1/a", "/v1/b"), onPaths("/v1/*"), "may reach a.test for GET on /v1/*"],
  [{ allow: ["*.b.test"] }, { allow: ["**.b.test"] }, "may reach **.b.test"],
  [{ allow: [READ] }, { allow: [{ ...READ, credential: CREDENTIAL }] }, "with the credential KEY in x-api-key"],
  [{ allow: [READ] }, { allow: [READ], trust: ["ca.pem"] }, "trusts the authority"],
  [{ allow: [READ] }, { allow: [READ], setup: { allow: ["a.test"] } }, "may reach a.test for any request during setup"],
  [{}, { setup: { command: ["true"] } }, 'runs ["true"] during setup'],
])("from %j to %j is a widening, and nothing narrower", async (before, after, gain) => {
  const [old, next] = await Promise.all(
    [before, after].map((keys) => readSubject("/project/env.yaml", workspace(keys))),
  );
  expect(compare(old, next)).toMatchObject({ wider: [expect.stringContaining(gain)], narrower: [] });
});
