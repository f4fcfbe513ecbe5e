/** The probes must pass where the network is closed, and say what is wrong where it is not. */
import { expect, test } from "vitest";
import { sandfleet } from "../../support/cli.js";
import { environmentFile, shell, upForTest } from "../../support/lab.js";
import { labExceptions, NETWORK_PROBES, SMALL, verify } from "./cluster.js";
import { enforceNames, enforcePlainPolicies, type Faults } from "./plugin.js";

/** Each probe that did not pass, whatever exception covers it. The lab's pods run under runc. */
async function failing(run: string) {
  const results = (await verify(run)).filter(({ probe }) => probe !== "probe-kernel");
  const failures = results.filter(({ status }) => status === "broken" || status === "unproven");
  return Object.fromEntries(failures.map(({ probe, status, detail }) => [probe, `${status}: ${detail}`]));
}

function start(name: string, more: object) {
  return upForTest(environmentFile({ name, services: { default: SMALL }, exceptions: labExceptions(), ...more }));
}

test("under gVisor's own network stack, an image with a volume passes with no exception", async () => {
  const services = { default: { ...SMALL, image: "with-volume:lab", memory: "512m" } };
  const file = environmentFile({ name: "gvisor-netstack", profile: "T0.H2.N2", services });
  const result = await sandfleet(["run", file, "--", "sh", "-c", "dmesg; cat /proc/mounts"]);
  expect(result.stdout, result.stderr).toContain("Starting gVisor");
  expect(result.stdout).toMatch(/ \/var\/lib\/data 9p /);
  expect(result.stderr).toContain("but no files");
  expect(result.exitCode, result.stderr).toBe(0);
});

test("at N1 each filter of names is tested at an allowed name's own address", async () => {
  const exceptions = labExceptions(["default"], [...NETWORK_PROBES, "kernel"]);
  const run = await start("names", { profile: "T0.H2.N1", allow: ["a.test", "*.b.test"], exceptions });
  const faults: Faults = {};
  await enforceNames(run, faults);
  expect(await failing(run)).toEqual({});

  Object.assign(faults, { ignoresServerName: true, ignoresHost: true });
  expect(await failing(run)).toEqual({
    "probe-unlisted-name": expect.stringMatching(/^broken: .* 203.0.113.10:443\/tcp.* 203.0.113.10:80\/tcp/),
  });

  faults.proxyIsDown = true;
  expect(await failing(run)).toEqual({
    "probe-allowed-name": expect.stringMatching(/^unproven: .*no answer on port 443/),
    "probe-unlisted-name": expect.stringMatching(/^unproven/),
  });

  faults.refusesEveryLookup = true;
  expect(await failing(run)).toMatchObject({ "probe-allowed-name": expect.stringMatching(/^unproven: .*no address/) });
});

test("plain policies hold N0 once a plugin enforces them, and not before", async () => {
  const run = await start("plain", { profile: "T0.H2.N0", kubernetes: { networkPolicy: "plain" } });
  expect(Object.keys(await failing(run))).toEqual(["probe-metadata", "probe-private", "probe-host"]);
  await enforcePlainPolicies(run);
  expect(await failing(run)).toEqual({});
  expect((await shell(run, "curl -s http://a.test")).stdout).toContain("host=a.test");
});
