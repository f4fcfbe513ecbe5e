import { expect, test } from "vitest";
import { dns } from "../../../runtime/probes/names.js";

/** The status of `probe-dns` in a sandbox with a network, whose name server gives this address. */
async function statusFor(address: string, isUsed: boolean) {
  const environment = { profile: { network: "N2" }, allow: [], mirrors: [] };
  const probe = dns({ environment, surroundings: {}, targets: { names: ["canary.test"] }, isUsed });
  const record = [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, ...address.split(".").map(Number)];
  const reply = Buffer.concat([probe.attempts[0].payload, Buffer.from(record)]);
  reply.writeUInt8(0x81, 2);
  reply.writeUInt16BE(1, 6);
  const report = { toolWorks: true, facts: new Map([["interfaces", "lo: 0\neth0: 0"]]), resultsOf: () => [{ reply }] };
  return (await probe.conclude(report)).map(({ status }) => status);
}

test.each([
  ["127.0.0.1", true, "unproven"],
  ["10.208.0.2", true, "unproven"],
  ["203.0.113.10", true, "broken"],
  ["127.0.0.1", false, "broken"],
])("an answer of %s, with a workload: %s, is %s", async (address, isUsed, status) => {
  expect(await statusFor(address, isUsed)).toEqual([status]);
});
