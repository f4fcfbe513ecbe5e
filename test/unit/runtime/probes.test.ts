/** How the probes conclude from what the agent saw. No packet is sent here; the lab tests do that. */

import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterEach, expect, test, vi } from "vitest";
import { readProbeReport, runAgent } from "../../../runtime/probes/agent.js";
import { kernel } from "../../../runtime/probes/confinement.js";
import { hostMounts, runtimeSockets, secrets } from "../../../runtime/probes/contents.js";
import { dnsAnswers, dnsQuery } from "../../../runtime/probes/payloads.js";
import { judgeReach } from "../../../runtime/probes/reach.js";
import { worstOf } from "../../../runtime/probes/results.js";
import { loadProbeTargets } from "../../../runtime/probes/targets.js";
import { BoundaryBroken } from "../../../runtime/probes/verify.js";
import { scratch } from "../../support/cli.js";

const line = (kind: string, ...fields: string[]) =>
  [kind, ...fields.map((field) => `x${Buffer.from(field).toString("hex")}`)].join(" ");
const CONTROLS = [line("attempt", "control-tcp", "", "connected"), line("attempt", "control-udp", "", "answered")];
const attempt = { protocol: "tcp", address: "203.0.113.9", port: 80 } as const;
const seen = (...lines: string[]) => readProbeReport([...lines, "end"].join("\n"), [attempt]);

afterEach(() => vi.unstubAllEnvs());

test.each([
  ["connected", true, false, "broken"],
  ["connected", false, false, "broken"],
  ["refused", true, false, "broken"],
  ["refused", true, true, "held"],
  ["no-route", true, false, "held"],
  ["no-route", false, true, "unproven"],
  ["silent", true, true, "held"],
  ["silent", true, false, "unproven"],
  ["error: no buffers", true, true, "unproven"],
  [undefined, true, true, "unproven"],
])("%s, tool working: %s, target answering outside: %s, is %s", async (outcome, works, answers, status) => {
  const report = seen(...(works ? CONTROLS : []), ...(outcome ? [line("attempt", "0", attempt.address, outcome)] : []));
  expect(worstOf(await judgeReach(report, [attempt], async () => answers)).status).toBe(status);
});

test("an agent that crashes is not read as a boundary that held", () => {
  expect(() => readProbeReport(CONTROLS.join("\n"), [])).toThrow("did not run to its end");
  expect(worstOf([]).status).toBe("unproven");
});

test("an agent that hangs is given up on", async () => {
  const runProbe = (_target, _perl, signal) => sleep(60_000, "end", { signal });
  await expect(runAgent({ runProbe }, {}, [], 0.05)).rejects.toThrow("no answer in 0.05 s");
});

test.each([kernel, hostMounts, runtimeSockets, secrets])("%o is unproven when the agent saw nothing", async (probe) => {
  const context = { service: {}, surroundings: { isolation: "container", ownMounts: [], hostMounts: [] } };
  expect(worstOf(await probe(context).conclude(seen())).status).toBe("unproven");
});

test.each([
  ["gvisor", [], "broken"],
  ["gvisor", ["gvisor"], "held"],
  ["vm", ["boot", "hypervisor", "container"], "broken"],
  ["vm", ["boot"], "unproven"],
  ["vm", ["boot", "hypervisor"], "held"],
])("a claimed %s that shows %j is %s", async (isolation, facts, status) => {
  const report = seen(...facts.map((fact) => line("fact", fact, "yes")));
  expect(worstOf(await kernel({ surroundings: { isolation } }).conclude(report)).status).toBe(status);
});

test("reads the addresses of a DNS reply, and nothing from what is not one", () => {
  const reply = Buffer.concat([dnsQuery("a.test"), Buffer.of(0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, 203, 0, 113, 9)]);
  expect(dnsAnswers(reply)).toBeUndefined();
  reply[2] = 0x81;
  reply[7] = 1;
  expect(dnsAnswers(reply)).toEqual(["203.0.113.9"]);
  expect(dnsAnswers(reply.subarray(0, 30))).toBeUndefined();
});

test("a file of targets replaces every default or is refused", () => {
  vi.stubEnv("SANDFLEET_PROBE_TARGETS", join(scratch({ "t.json": { version: 1, outside: [attempt] } }), "t.json"));
  expect(loadProbeTargets).toThrow("`metadata` is missing");
});

test.each([
  ["probe-outside", "default", "broken", "Close it"],
  ["probe-outside", "default", "unproven", "Give the probe a target"],
  ["probe-platform", "default", "unproven", "Remove the cause"],
  ["probe-platform", "*", "unproven", "Keep its main process alive"],
] as const)("%s on %s that is %s has a fix that fits", (probe, service, status, fix) => {
  const results = [{ probe, sandbox: "a", service, status, detail: "" }];
  expect(new BoundaryBroken({ time: "", occasion: "after", results }).message).toContain(`fix: ${fix}`);
});
