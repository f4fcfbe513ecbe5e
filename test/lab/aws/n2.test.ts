import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { Route53Resolver } from "@aws-sdk/client-route53resolver";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Bucket } from "../../../runtime/drivers/ec2/bucket.js";
import { Cloud } from "../../../runtime/drivers/ec2/cloud.js";
import { Guest } from "../../../runtime/drivers/ec2/guest.js";
import { invoke } from "../../../runtime/drivers/ec2/run-command.js";
import { download } from "../../../runtime/drivers/ec2/transfer.js";
import { sandfleet, scratch } from "../../support/cli.js";
import { environmentFile, readJson, shell, up } from "../../support/lab.js";
import { ec2, example, IS_LAB, instancesOf, leftovers, ofRun, SETTINGS, snapshotsOf, ssm, TIMEOUT } from "./account.js";

const out = join(scratch(), "out");
const file = example("n2", "sealed", undefined, { count: 2 });
let run = "";
beforeAll(async () => {
  run = await up(environmentFile(file), "--out", out);
}, TIMEOUT);
afterAll(async () => void (await sandfleet(["destroy", run, "--discard"])), TIMEOUT);

describe.concurrent("a live run", () => {
  test("exec gives whole, separate streams and the status", async () => {
    const [large, small] = await Promise.all([
      shell(run, "head -c 100000 /dev/zero; printf '{{ ssm:a }}' >&2; exit 3"),
      shell(run, "head -c 15999 /dev/zero; printf x >&2"),
    ]);
    expect([large.exitCode, large.stdout === "\0".repeat(100_000), large.stderr]).toEqual([3, true, "{{ ssm:a }}"]);
    expect([small.exitCode, small.stdout === "\0".repeat(15_999), small.stderr]).toEqual([0, true, "x"]);
  });

  test.runIf(IS_LAB)("the lab's agent, like AWS's, never reports a command that prints those bytes to it", async () => {
    const id = `${(await instancesOf(run, "sealed-1"))[0]?.InstanceId}`;
    const signal = AbortSignal.timeout(8000);
    await expect(invoke(new Cloud(SETTINGS), id, "head -c 20000 /dev/zero", { signal })).rejects.toThrow("timeout");
  });

  test.runIf(IS_LAB)("the guest role writes only commands' output, plainly, and only from its VPC", async () => {
    const id = `${(await instancesOf(run, "sealed-0"))[0]?.InstanceId}`;
    const bucket = `${process.env.AWS_ENDPOINT_URL}/sandfleet-${run}-${SETTINGS.accountId}`;
    const output = `${bucket}/run/exec/agreed/awsrunShellScript/0.awsrunShellScript/stdout`;
    const curl = `curl -so /dev/null -w '%{http_code} ' --aws-sigv4 aws:amz:us-east-1:s3 --user ${id}:lab`;
    const put = `${curl} -H 'Content-Type: text/plain' -X PUT --data x`;
    const refused = [
      `${put} -H 'If-None-Match: *' ${output}`,
      `${put} -H 'x-amz-storage-class: DEEP_ARCHIVE' ${output}`,
      `${put} ${bucket}/run/write_file/agreed/input`,
      `${curl} ${output}`,
      `${curl} ${bucket}`,
    ];
    const inside = await shell(run, [`${put} ${output}`, ...refused].join("; "));
    expect(inside.stdout, inside.stderr).toBe(`200 ${"403 ".repeat(refused.length)}`);
    const authorization = `AWS4-HMAC-SHA256 Credential=${id}/20300101/us-east-1/s3/aws4_request`;
    expect((await fetch(output, { method: "PUT", body: "x", headers: { authorization } })).status).toBe(403);
  });

  test("exec passes input and long arguments, and does not wait for input that never ends", async () => {
    const [piped, open] = await Promise.all([
      sandfleet(["exec", run, "--", "sh", "-c", "cat; printf ${#0}", "'".repeat(50_000)], { input: "in:" }),
      sandfleet(["exec", run, "--", "true"], { stdin: "pipe" }),
    ]);
    expect([piped.stdout, open.stdout, open.exitCode], piped.stderr + open.stderr).toEqual(["in:50000", "", 0]);
  });

  test("exec takes a user, a directory, variables and a time limit", async () => {
    const flags = ["--user", "nobody", "--workdir", "/usr", "--env", "A=1", "--env", "B=x=y", "--timeout", "3s"];
    const result = await sandfleet(["exec", run, ...flags, "--", "sh", "-c", 'echo "$(id -un) $PWD $A $B"; sleep 600']);
    expect([result.exitCode, result.stdout], result.stderr).toEqual([124, "nobody /usr 1 x=y"]);
    expect(result.stderr).toContain("killed after 3");
  });

  test("cp carries large binary files and odd names both ways", async () => {
    const name = "-a b'$(x)\\n{{é}}";
    const [large, folder] = [randomBytes(17 * 2 ** 20), scratch()];
    const source = scratch({ [`tree/${name}`]: large, "tree/empty": "" });
    const copiedIn = await sandfleet(["cp", join(source, "tree"), `${run}:/opt`]);
    expect(copiedIn.exitCode, copiedIn.stderr).toBe(0);
    const copiedOut = await sandfleet(["cp", `${run}:/opt/tree/${name}`, folder]);
    expect(copiedOut.exitCode, copiedOut.stderr).toBe(0);
    expect(readFileSync(join(folder, name)).equals(large)).toBe(true);
    expect((await sandfleet(["cp", `${run}:/absent`, folder])).stderr).toContain("has no /absent");
  });

  test("a download in several pieces is whole, and leaves nothing in the guest", async () => {
    const cloud = new Cloud(SETTINGS);
    const guest = new Guest(cloud, new Bucket(cloud, run), `${(await instancesOf(run, "sealed-1"))[0]?.InstanceId}`);
    await guest.files.outputOf("write", "seq 5000 >/opt/numbers");
    const { stdout } = await execa("tar", ["-xO"], {
      input: await buffer(await download(guest, "/opt/numbers", 10_000)),
    });
    expect(stdout.split("\n")).toHaveLength(5000);
    expect(await guest.files.outputOf("count", "ls -d /var/tmp/.sandfleet.* | wc -l")).toBe("1\n");
  });

  test("ls finds it from its tags alone", async () => {
    const { stdout } = await sandfleet(["ls", environmentFile(file)], { env: { SANDFLEET_HOME: scratch() } });
    expect(stdout).toContain(run);
  });
});

test(
  "verify finds the holes that were opened by hand: in the rules, and by getting through them",
  async () => {
    const [{ NetworkInterfaces, VpcId } = {}] = await instancesOf(run);
    const GroupId = NetworkInterfaces?.[0]?.Groups?.[0]?.GroupId;
    const everything = { GroupId, IpPermissions: [{ IpProtocol: "-1", IpRanges: [{ CidrIp: "0.0.0.0/0" }] }] };
    const amongGuests = { GroupId, IpPermissions: [{ IpProtocol: "-1", UserIdGroupPairs: [{ GroupId }] }] };
    await ec2.authorizeSecurityGroupEgress(everything);
    await ec2.authorizeSecurityGroupIngress(amongGuests);
    const broken = async () => {
      const { exitCode, stdout } = await sandfleet(["verify", run, "--format", "json"]);
      expect([exitCode, stdout]).toEqual([1, expect.stringContaining("ec2-group-egress")]);
      const { results }: { results: { probe: string; status: string }[] } = JSON.parse(stdout);
      return [...new Set(results.filter(({ status }) => status === "broken").map(({ probe }) => probe))].sort();
    };
    if (!IS_LAB) return expect(await broken()).toContain("probe-neighbour");

    const resolver = new Route53Resolver(SETTINGS);
    const [association] =
      (await resolver.listFirewallRuleGroupAssociations({ VpcId })).FirewallRuleGroupAssociations ?? [];
    const { FirewallRuleGroupId } = association ?? {};
    const { FirewallRules = [] } = await resolver.listFirewallRules({ FirewallRuleGroupId });
    const { FirewallDomainListId } = FirewallRules.find(({ Action }) => Action === "ALLOW") ?? {};
    await resolver.updateFirewallDomains({ FirewallDomainListId, Operation: "ADD", Domains: ["*.test"] });
    const [{ SubnetId } = {}] = await instancesOf(run);
    const { NatGateway: { NatGatewayId } = {} } = await ec2.createNatGateway({ SubnetId });
    const [{ RouteTableId } = {}] = (await ec2.describeRouteTables(ofRun(run))).RouteTables ?? [];
    await ec2.createRoute({ RouteTableId, DestinationCidrBlock: "0.0.0.0/0", NatGatewayId });
    const found = await broken().finally(() => ec2.deleteNatGateway({ NatGatewayId }));
    expect(found).toEqual(["probe-dns", "probe-kernel", "probe-neighbour", "probe-outside", "probe-platform"]);
  },
  TIMEOUT,
);

test(
  "a snapshot leaves it running",
  async () => {
    expect((await sandfleet(["snapshot", run])).exitCode).toBe(0);
    expect((await instancesOf(run)).map(({ State }) => State?.Name)).toEqual(["running", "running"]);
  },
  TIMEOUT,
);

test.runIf(IS_LAB)("the time limit's script stops the run's instances once they are due", async () => {
  const { Content = "" } = await ssm.getDocument({ Name: `sandfleet-${run}-reaper` });
  const stopOverdue = (Run: string, Seconds: number) => {
    const call = `print(stop_overdue(${JSON.stringify({ Run, Seconds })}, None)["Stopped"])`;
    return execa("boto3-python", ["-c", `${JSON.parse(Content).mainSteps[0].inputs.Script}\n${call}`], {
      reject: false,
    });
  };
  const states = async () => (await instancesOf(run)).map(({ State }) => State?.Name);
  const early = await Promise.all([stopOverdue("other", 0), stopOverdue(run, 3600)]);
  expect(early.map(({ stdout }) => stdout)).toEqual(["[]", "[]"]);

  // One that cannot be stopped must not keep the other running.
  const InstanceId = (await instancesOf(run))[0]?.InstanceId;
  await ec2.modifyInstanceAttribute({ InstanceId, DisableApiStop: { Value: true } });
  expect((await stopOverdue(run, 0)).stderr).toContain(`could not stop {'${InstanceId}'`);
  expect(await states()).toEqual(["running", "stopped"]);
  await ec2.modifyInstanceAttribute({ InstanceId, DisableApiStop: { Value: false } });
  expect((await stopOverdue(run, 0)).exitCode).toBe(0);
  expect(await states()).toEqual(["stopped", "stopped"]);
});

test(
  "destroy leaves only complete snapshots",
  async () => {
    const result = await sandfleet(["destroy", run]);
    expect(result.exitCode, result.stderr).toBe(0);
    expect(await leftovers(run)).toEqual([]);
    const snapshots = await snapshotsOf(run);
    expect(snapshots.map(({ State }) => State)).toEqual(Array(4).fill("completed"));
    const recorded = readJson(out, "manifest.json").snapshots.map(({ id }: { id: string }) => id);
    expect(recorded.sort()).toEqual(snapshots.map(({ SnapshotId }) => SnapshotId).sort());
  },
  TIMEOUT,
);
