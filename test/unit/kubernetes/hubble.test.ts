import { expect, test } from "vitest";
import { gapIn, requestsOfFlows } from "../../../runtime/drivers/kubernetes/hubble.js";
import { ProbeTimes } from "../../../runtime/drivers/kubernetes/probe-times.js";
import { eventsOf } from "../../../runtime/evidence/egress-events.js";
import { scratch } from "../../support/cli.js";
import { environment } from "./fixture.js";
import { ALLOW } from "./widenings.js";

const TIME = "2027-01-01T00:00:00Z";
const lookup = (query: string) => ({ l7: { type: "REQUEST", dns: { query, qtypes: ["A"] } } });
const packet = (destination: string, port: number) => ({
  IP: { destination },
  l4: { TCP: { destination_port: port } },
});

function printed(...flows: object[]) {
  const usual = { time: TIME, verdict: "DROPPED", source: { pod_name: "box.db" } };
  return flows.map((flow) => JSON.stringify({ flow: { ...usual, ...flow } })).join("\n");
}

function events(output: string, probes = []) {
  return eventsOf(requestsOfFlows(output, "box.db", probes), "box", environment({ profile: "T0.H2.N1", allow: ALLOW }));
}

test("flows become refused names and addresses, without a resolver's searches or another pod's flows", () => {
  const output = printed(
    ...["", ".svc.cluster.local", ".cluster.local", ".ec2.internal"].map((domain) => lookup(`other.test${domain}.`)),
    lookup("metadata.google.internal."),
    lookup("vault.corp.internal."),
    { ...lookup("theirs.test."), source: { pod_name: "box.db2" } },
    { ...packet("192.0.2.1", 22), destination_names: ["packages.test"] },
    packet("192.0.2.2", 80),
  );
  expect(events(output).map(({ name, verdict }) => `${name} ${verdict}`)).toEqual([
    "other.test not-listed",
    "metadata.google.internal not-listed",
    "vault.corp.internal not-listed",
    "packages.test wrong-port",
    "192.0.2.2 no-name",
  ]);
});

test("only what went to a probe's target while it ran is the probe's", async () => {
  const times = new ProbeTimes(scratch());
  const aims = [
    { address: "resolver", port: 53, name: "oFf.tEsT" },
    { address: "192.0.2.2", port: 80 },
  ];
  const time = await times.during("box.db", aims, async () => new Date().toISOString());
  const later = new Date(Date.now() + 10_000).toISOString();
  const flows = [lookup("off.test."), packet("192.0.2.2", 80), lookup("other.test."), packet("192.0.2.2", 81)];
  const output = printed(...[time, later].flatMap((moment) => flows.map((flow) => ({ ...flow, time: moment }))));
  const marks = events(output, times.of("box.db")).map(({ probe }) => probe === true);
  expect(marks).toEqual([true, true, false, false, false, false, false, false]);
});

test("a buffer that no longer reaches back to the last read is a gap", () => {
  expect(gapIn(printed({}), "2027-01-01T00:00:01Z")).toEqual([]);
  expect(gapIn(printed({}), "2026-12-31T23:59:59Z")).toEqual([expect.stringContaining("no longer has")]);
});
