import { expect, onTestFinished, test } from "vitest";
import { sandfleet } from "../../support/cli.js";
import { docker, environmentFile, up } from "../../support/lab.js";
import { example, IS_LAB, instancesOf, leftovers, logs, snapshotsOf, TIMEOUT } from "./account.js";

/** The lab has no VPC, so this plays a guest's part at the gateway, and the resolver's in its log. */
async function playRefusals(run: string) {
  const [[guest], [gateway]] = [await instancesOf(run, "listed-0"), await instancesOf(run, "sandfleet-gateway")];
  const request = `my $s = IO::Socket::INET->new(PeerAddr => "${gateway?.PrivateIpAddress}:80", LocalAddr => "${guest?.PrivateIpAddress}") or die;
    print $s "GET / HTTP/1.1\\r\\nHost: a.b.files.example.org\\r\\n\\r\\n"; print scalar <$s>`;
  await docker("exec", `${gateway?.InstanceId}`, "ip", "address", "add", `${guest?.PrivateIpAddress}`, "dev", "lo");
  expect(await docker("exec", `${gateway?.InstanceId}`, "perl", "-MIO::Socket::INET", "-e", request)).toContain("403");

  const stream = { logGroupName: `/aws/vendedlogs/sandfleet-${run}/queries`, logStreamName: "queries" };
  const query = {
    query_timestamp: new Date().toISOString(),
    query_name: "other.example.net.",
    query_type: "A",
    srcaddr: guest?.PrivateIpAddress,
  };
  const message = JSON.stringify({ ...query, srcids: { instance: guest?.InstanceId }, firewall_rule_action: "BLOCK" });
  await logs.createLogStream(stream);
  await logs.putLogEvents({ ...stream, logEvents: [{ timestamp: Date.now(), message }] });
}

test(
  "N1 deploys with a running gateway, tells what was refused, and leaves only its snapshot",
  async () => {
    const run = await up(
      environmentFile(
        example(
          "n1",
          "listed",
          ["probe-kernel", "probe-allowed-name"],
          IS_LAB ? {} : { allow: ["example.org", "*.files.example.org"] },
        ),
      ),
    );
    onTestFinished(async () => void (await sandfleet(["destroy", run, "--discard"])), TIMEOUT);
    if (IS_LAB) await playRefusals(run);
    else {
      const script =
        "curl -m 20 http://other.example.net; curl -m 20 http://a.b.files.example.org; curl -fsm 20 https://example.org";
      expect((await sandfleet(["exec", run, "--", "sh", "-c", script])).exitCode).toBe(0);
    }
    const denied = async () => (await sandfleet(["denied", run])).stdout;
    await expect
      .poll(denied, { timeout: IS_LAB ? 30_000 : 600_000, interval: 5000 })
      .toMatch(/^(?=[\s\S]*listed-0 .* other\.example\.net)[\s\S]*listed-0 .* a\.b\.files\.example\.org/);

    const result = await sandfleet(["destroy", run]);
    expect(result.exitCode, result.stderr).toBe(0);
    expect(await leftovers(run)).toEqual([]);
    expect(await snapshotsOf(run)).toHaveLength(1);
  },
  TIMEOUT,
);
