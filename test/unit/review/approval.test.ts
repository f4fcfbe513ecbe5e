import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { loadEnvironment } from "../../../core/environment/load.js";
import { judgeApproval } from "../../../policy-packs/approval/index.js";
import { sign } from "../../../policy-packs/approval/signatures.js";
import { disk } from "../../../policy-packs/sources/disk.js";
import { approve } from "../../../review/approve.js";
import { check } from "../../../review/check.js";
import { sandfleet, scratch } from "../../support/cli.js";

const keys = scratch({});
const [key, stranger] = ["approver", "stranger"].map((name) => {
  execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-C", "", "-f", join(keys, name)]);
  return join(keys, name);
});
const approvers = join(keys, "approvers");
writeFileSync(approvers, `security@example.org ${readFileSync(`${key}.pub`, "utf8")}`);

const inDays = (days: number): string => new Date(Date.now() + days * 86_400_000).toISOString().slice(0, 10);
const exception = (rule: string, expires = inDays(30)) => ({
  rule,
  resource: "default",
  reason: "a test",
  owner: "a team",
  expires,
});
const DATA = { type: "bind", source: "./data", target: "/data", readOnly: true };

function risky(rest = {}, service = {}) {
  return {
    version: 1,
    name: "risky",
    profile: "T0.H1.N1",
    allow: ["a.example.org", "b.example.org"],
    services: { default: { image: "example:1", environment: { NOTE: "kept out" }, volumes: [DATA], ...service } },
    exceptions: [exception("docker-no-host-mounts"), exception("docker-no-privileged")],
    ...rest,
  };
}

const fileOf = (environment: object): string => join(scratch({ "env.yaml": environment }), "env.yaml");
const original = fileOf(risky());
await approve(original, { key });
const APPROVAL = readFileSync(`${original}.approval`, "utf8");

/** The environment in another folder, with an approval beside it. */
function refusals(environment: object, approval = APPROVAL, now = new Date()): string[] {
  const file = fileOf(environment);
  writeFileSync(`${file}.approval`, approval);
  return judgeApproval(loadEnvironment(file, disk), { approvers, now }).findings.map(({ message }) => message);
}

describe("an approval", () => {
  test("holds in another checkout, with any line ending, and has no content or path of this one", () => {
    expect(refusals(risky())).toEqual([]);
    expect(refusals(risky(), APPROVAL.replaceAll("\n", "\r\n"))).toEqual([]);
    expect(APPROVAL).not.toContain("kept out");
    expect(APPROVAL).not.toContain(join(original, ".."));
  });

  test.each([
    [{ allow: ["a.example.org"] }, {}],
    [{ profile: "T0.H1.N2", allow: [] }, {}],
    [{ exceptions: [exception("docker-no-host-mounts", inDays(1))] }, {}],
    [{ ttl: "1m" }, { volumes: [], memory: "128m", image: "example:2", command: ["other"] }],
  ])("holds for %j %j, which is no wider", (rest, service) => {
    expect(refusals(risky(rest, service))).toEqual([]);
  });

  test.each([
    [{ allow: ["*.example.org"] }, {}, "may reach *.example.org"],
    [{ profile: "T0.H1.N0", allow: [] }, {}, "declares T0.H1.N0, not T0.H1.N1"],
    [{ exceptions: [exception("docker-no-privileged", inDays(60))] }, {}, "for longer"],
    [{ exceptions: [exception("probe-metadata")] }, {}, "has an exception to probe-metadata"],
    [{ count: 0 }, {}, "any number of sandboxes"],
    [{}, { privileged: true }, "default has privileged true"],
    [{}, { volumes: [{ ...DATA, readOnly: false }] }, "may write the host's ./data"],
    [{}, { volumes: [{ ...DATA, source: "/etc" }] }, "may read the host's /etc"],
    [{}, { capAdd: ["SYS_ADMIN"] }, "has the capability SYS_ADMIN"],
  ])("says what got wider with %j %j", (rest, service, gain) => {
    expect(refusals(risky(rest, service))).toEqual([expect.stringContaining(gain)]);
  });

  test("is refused if it is expired, copied, altered or wrongly signed", () => {
    const statement = APPROVAL.slice(0, APPROVAL.indexOf("-----BEGIN"));
    const unsigned = [expect.stringContaining("not signed by a current key")];
    expect(refusals(risky(), APPROVAL, new Date(inDays(90)))).toEqual([]);
    expect(refusals(risky(), APPROVAL, new Date(inDays(92)))).toEqual([expect.stringContaining("expired on")]);
    expect(refusals(risky({ name: "other" }))).toEqual(["its approval is for another environment, risky"]);
    expect(refusals(risky(), APPROVAL.replace("a.example.org", "c.example.org"))).toEqual(unsigned);
    expect(refusals(risky(), statement + sign(statement, stranger, "sandfleet-approval"))).toEqual(unsigned);
    expect(refusals(risky(), statement + sign(statement, key, "git"))).toEqual(unsigned);
    expect(refusals(risky(), statement)).toEqual(["its approval has no signature"]);
    const newer = statement.replace('"version": 1', '"version": 2');
    expect(() => refusals(risky(), newer + sign(newer, key, "sandfleet-approval"))).toThrow("Upgrade sandfleet");
  });

  test("is needed at N0 or with an exception, and only where approvers are set", () => {
    const judged = (environment: object, options: object) =>
      judgeApproval(loadEnvironment(fileOf(environment), disk), options).findings;
    expect(judged(risky({ exceptions: [] }), { approvers })).toEqual([]);
    expect(judged(risky({ exceptions: [], profile: "T0.H1.N0", allow: [] }), { approvers })).toHaveLength(1);
    expect(judged(risky(), {})).toEqual([]);
    expect(() => judged(risky({ exceptions: [] }), { approvers: join(keys, "missing") })).toThrow("does not exist");
  });
});

test("approve writes nothing for a rejected environment, a bad key or a bad date", async () => {
  const rejected = fileOf(risky({ exceptions: [] }));
  await expect(approve(rejected, { key })).rejects.toThrow("docker-no-host-mounts");
  const file = fileOf(risky());
  await expect(approve(file, { key: approvers })).rejects.toThrow("the key could not sign");
  for (const expires of ["soon", "2027-02-30", inDays(-1), inDays(400)])
    await expect(approve(file, { key, expires })).rejects.toThrow("--expires");
  expect([rejected, file].some((one) => existsSync(`${one}.approval`))).toBe(false);
});

test("an exception that runs for over a year gets advice", async () => {
  const advised = async (days: number): Promise<string[]> => {
    const { results } = await check([
      fileOf(risky({ exceptions: [exception("docker-no-host-mounts", inDays(days))] })),
    ]);
    return results[0].findings.filter(({ rule }) => rule === "exception-long").map(({ verdict }) => verdict);
  };
  expect([await advised(360), await advised(370)]).toEqual([[], ["advice"]]);
});

test("the commands refuse an environment until it is approved", async () => {
  const file = fileOf(risky());
  const env = { SANDFLEET_APPROVERS: approvers };
  for (const command of [
    ["check", file],
    ["up", file],
    ["check", fileOf({ services: { a: {} } }), "--under", file],
  ]) {
    const { exitCode, stdout, stderr } = await sandfleet(command, { env });
    expect([exitCode, stdout + stderr]).toEqual([1, expect.stringContaining("has an exception, and has no approval")]);
  }
  const approved = await sandfleet(["approve", file, "--key", key]);
  expect(approved.stdout).toMatch(/May reach[\s\S]*a\.example\.org[\s\S]*Wrote .*env\.yaml\.approval/);
  const { exitCode, stdout } = await sandfleet(["check", file, "--approvers", approvers, "--format", "json"]);
  expect([exitCode, JSON.parse(stdout).results[0].approval.approver]).toEqual([0, "security@example.org"]);
});
