import { expect, test } from "vitest";
import type { ProbeReport } from "../../../runtime/probes/agent.js";
import { runtimeSockets, secrets } from "../../../runtime/probes/contents.js";
import type { ProbeContext } from "../../../runtime/probes/probe.js";
import { worstOf } from "../../../runtime/probes/results.js";

const KEY = { secrets: [{ path: "/root/.ssh/id_ed25519", kind: "a private key" }] };
const SOCKET = { sockets: ["/run/docker.sock", "/var/run/docker.sock"] };

test.each([
  ["a key at the start", secrets, KEY, false, "/", "broken"],
  ["a key that the workload made", secrets, KEY, true, "/", "expected"],
  ["a key that appears on a mount of the host", secrets, KEY, true, "/root/.ssh", "broken"],
  ["a socket at the start", runtimeSockets, SOCKET, false, "/", "broken"],
  ["a socket that the workload made", runtimeSockets, SOCKET, true, "/", "expected"],
  ["a socket that appears on a mount of the host", runtimeSockets, SOCKET, true, "/run", "broken"],
])("%s", async (_, probe, found, isUsed, mountPoint, status) => {
  const surroundings = { isolation: "container", ownMounts: [], hostMounts: [] };
  const context = { service: {}, surroundings, isUsed } as unknown as ProbeContext;
  const facts = { root: "readable", environ: "", mountinfo: `1 1 8:1 /x ${mountPoint} rw - ext4 /dev/sda rw` };
  const report = { facts: new Map(Object.entries(facts)), secrets: [], sockets: [], ...found };
  expect(worstOf(await probe(context).conclude(report as unknown as ProbeReport)).status).toBe(status);
});
