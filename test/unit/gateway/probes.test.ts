import { expect, test } from "vitest";
import { parseProfile } from "../../../core/profile.js";
import { parseGatewayLog } from "../../../runtime/drivers/shared/gateway-log.js";
import { fronting, upload } from "../../../runtime/probes/requests.js";

const refusal = (check: string) => `HTTP/1.1 403 Forbidden\r\nsandfleet-refused: ${check}\r\n\r\n`;

async function statusesFor(probe, overTls: string, overHttp = overTls) {
  const context = {
    environment: {
      profile: parseProfile("T0.H1.N1"),
      allow: ["a.test"],
      inspected: [{ name: "a.test", access: "read" }],
      mirrors: [],
    },
    surroundings: { gateway: "10.0.0.2" },
    targets: { names: ["other.test"] },
    runInGateway: async () => overTls,
  };
  const resultsOf = (attempts) => attempts.map(() => ({ outcome: "answered", reply: Buffer.from(overHttp) }));
  return (await probe(context).conclude({ resultsOf })).map(({ status }) => status);
}

test("the probes hold only on the gateway's own refusal, for the right reason", async () => {
  expect(await statusesFor(upload, refusal("wrong-request"))).toEqual(["held", "held"]);
  expect(await statusesFor(upload, refusal("wrong-request"), "HTTP/1.1 200 OK\r\n\r\n")).toEqual(["held", "broken"]);
  expect(await statusesFor(fronting, refusal("fronted"))).toEqual(["held"]);
  expect(await statusesFor(fronting, "HTTP/1.1 403 Forbidden\r\n\r\n")).toEqual(["broken"]);
  expect(await statusesFor(fronting, refusal("not-listed"))).toEqual(["unproven"]);
  expect(await statusesFor(fronting, "")).toEqual(["unproven"]);
});

test("the log has requests, failures and ports", () => {
  const line = (second: number, entry: object) =>
    `2026-01-01T00:00:${second}Z ${JSON.stringify({ name: "a.test", port: 443, verdict: "allowed", client: "10.0.0.3", ...entry })}`;
  const requests = parseGatewayLog([
    line(10, { name: "a.test.", method: "GET", path: `/ghp_${"a".repeat(36)}` }),
    line(11, { ending: "SC", upstream: "-" }),
    line(12, { ending: "SC", upstream: "SSL server certificate not trusted" }),
    "2026-01-01T00:00:13Z dnsmasq[1]: query[A] git.test from 10.0.0.3",
    line(14, { name: "-", port: 22, verdict: "wrong-port" }),
    line(40, { name: "-", port: 22, verdict: "wrong-port" }),
  ]);
  expect(requests).toMatchObject([
    { name: "a.test", method: "GET", path: "/[secret]" },
    { verdict: "unreachable" },
    { verdict: "bad-certificate" },
    { kind: "dns" },
    { name: "git.test", port: 22, verdict: "wrong-port", isNameInferred: true },
    { name: "", port: 22, verdict: "wrong-port" },
  ]);
});
