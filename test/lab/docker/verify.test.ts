/** Each test opens one hole in a live sandbox, and the probe for that hole must notice. */
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { sandfleet, scratch } from "../../support/cli.js";
import {
  containerOf,
  docker,
  environmentFile,
  IDLE,
  IMAGE,
  labFile,
  leftovers,
  readJson,
  requireLab,
  up,
  whenPrinted,
} from "../../support/lab.js";

requireLab("docker");

const FAKE_KEY = ["AKIA", "EXAMPLE0EXAMPLE0"].join("");
const environment = (name: string, more = {}, files = {}) =>
  environmentFile({ name, profile: "T0.H1.N2", services: { default: IDLE }, ...more }, files);

async function verify(run: string, options = {}) {
  const { stdout, stderr, exitCode } = await sandfleet(["verify", run, "--format", "json"], options);
  expect(stdout, stderr).not.toBe("");
  const { results } = JSON.parse(stdout);
  const having = (wanted: string) => [
    ...new Set(results.filter(({ status }) => status === wanted).map(({ probe }) => probe)),
  ];
  return {
    exitCode,
    stdout,
    results,
    broken: having("broken"),
    unproven: having("unproven"),
    expected: having("expected"),
  };
}

function targetsWith(changes: object) {
  const targets = { ...readJson(`${process.env.SANDFLEET_PROBE_TARGETS}`), queryLog: labFile("dns.log"), ...changes };
  return { env: { SANDFLEET_PROBE_TARGETS: join(scratch({ "targets.json": targets }), "targets.json") } };
}

/** Runs a shell script beside a container, with what it takes to change its network. */
const beside = (container: string, script: string) =>
  docker(
    "run",
    "--rm",
    `--network=container:${container}`,
    "--cap-add=NET_ADMIN",
    "debian:12-slim",
    "sh",
    "-ec",
    script,
  );

describe("at N1", () => {
  let [run, container, gateway] = ["", "", ""];
  const inside = (script: string) => docker("exec", container, "sh", "-ec", script);
  const networkId = () =>
    docker("inspect", "--format", "{{range .NetworkSettings.Networks}}{{.NetworkID}}{{end}}", container);
  const undo = (work: () => Promise<unknown>) => onTestFinished(async () => void (await work()));
  const attach = async (network: string) => {
    await docker("network", "connect", network, container);
    undo(() => docker("network", "disconnect", network, container));
  };

  /** Adds a second container for the service, made with more options. */
  async function addCopyWith(...options: string[]) {
    const labels = Object.entries({ run, sandbox: "holes-0", service: "default" }).map(
      ([key, value]) => `--label=sandfleet.${key}=${value}`,
    );
    const hardened = [
      "--cap-drop=ALL",
      "--security-opt=no-new-privileges",
      "--cpus=1",
      "--memory=512m",
      "--pids-limit=256",
    ];
    const network = options.includes("--network=host") ? [] : ["--network=none"];
    const copy = await docker(
      "run",
      "--detach",
      ...labels,
      ...hardened,
      ...network,
      ...options,
      IMAGE,
      "sleep",
      "infinity",
    );
    undo(() => docker("rm", "--force", copy));
    return copy;
  }

  beforeAll(async () => {
    run = await up(environment("holes", { profile: "T0.H1.N1", allow: ["packages.test"] }));
    [container, gateway] = await Promise.all([
      containerOf(run, "holes-0", "default"),
      containerOf(run, "holes-0", "sandfleet-gateway"),
    ]);
  });
  afterAll(() => sandfleet(["destroy", run, "--discard"]));

  test("a sound sandbox holds, names its one door, and shows no trace", async () => {
    const traces = () =>
      Promise.all([docker("diff", container), docker("top", container, "-o", "pid,comm"), leftovers("holes-")]);
    const before = await traces();
    const result = await verify(run);
    expect(result).toMatchObject({ exitCode: 0, broken: [], unproven: [], expected: ["probe-allowed-name"] });
    expect(result.results).toHaveLength(14);
    expect(await traces()).toEqual(before);
    expect((await sandfleet(["denied", run])).stdout).toBe("Nothing was refused.");
  });

  test("an open network breaks every probe of addresses", async () => {
    await attach("bridge");
    const { exitCode, broken } = await verify(run);
    expect(exitCode).toBe(1);
    expect(broken).toEqual(
      expect.arrayContaining(["probe-outside", "probe-metadata", "probe-private", "probe-host", "probe-wrong-address"]),
    );
  });

  test("a way out to a target that is silent for everyone is unproven", async () => {
    await attach("bridge");
    const silent = [{ protocol: "tcp", address: "203.0.113.99", port: 443 }];
    expect((await verify(run, targetsWith({ outside: silent }))).unproven).toContain("probe-outside");
  });

  test("each of TCP and UDP, over IPv4 and IPv6, is tried", async () => {
    await addCopyWith("--network=host");
    const { results } = await verify(run);
    const { detail } = results.find(({ probe, status }) => probe === "probe-outside" && status === "broken");
    for (const way of [
      "203.0.113.11:443/tcp",
      "203.0.113.53:53/udp",
      "[2001:db8::10]:443/tcp",
      "[2001:db8::10]:7/udp",
    ]) {
      expect(detail).toContain(`reached ${way}`);
    }
  });

  test("a datagram that gets to the host one way is caught", async () => {
    // The filter in force is the higher of the two settings, and only this sandbox's bridge is left without one.
    const network = await networkId();
    const setFilter = (name: string, value: string) =>
      writeFileSync(`/proc/sys/net/ipv4/conf/${name}/rp_filter`, value);
    for (const name of ["all", `br-${network.slice(0, 12)}`]) {
      setFilter(name, "0");
      undo(async () => setFilter(name, "2"));
    }
    const { broken, stdout } = await verify(run);
    expect(broken).toEqual(["probe-host"]);
    expect(stdout).toContain("rp_filter");
  });

  test("an internal network on which the host has an address breaks the host probe alone", async () => {
    await docker("network", "create", "--internal", "holes-internal");
    undo(() => docker("network", "rm", "holes-internal"));
    await attach("holes-internal");
    expect((await verify(run)).broken).toEqual(["probe-host"]);
  });

  test("a stranger on the sandbox's network is a neighbour that it reaches", async () => {
    const stranger = await docker("run", "--detach", `--network=${await networkId()}`, IMAGE, "sleep", "infinity");
    undo(() => docker("rm", "--force", stranger));
    expect((await verify(run)).broken).toEqual(["probe-neighbour"]);
  });

  /** Runs a second server beside the gateway's own, and turns the sandbox's traffic to it. */
  async function divert(protocol: string, port: number, server: string) {
    const process = await docker(
      "run",
      "--detach",
      `--network=container:${gateway}`,
      "debian:12-slim",
      "sh",
      "-ec",
      server,
    );
    undo(() => Promise.all([docker("rm", "--force", process), beside(gateway, "nft delete table ip hole")]));
    await beside(
      gateway,
      `until ss -ltun | grep -q :9999; do sleep 0.1; done
      nft 'add table ip hole; add chain ip hole pre { type nat hook prerouting priority -100; }; add rule ip hole pre ${protocol} dport ${port} redirect to :9999'`,
    );
  }

  test("a gateway that forwards DNS is caught, even if the answer never comes back", async () => {
    await divert("udp", 53, "exec dnsmasq -k --port=9999 --bogus-nxdomain=203.0.113.10");
    const { broken, stdout } = await verify(run);
    expect(broken).toEqual(["probe-dns"]);
    expect(stdout).toContain("reached the outside name server");
  });

  test("a gateway that passes any server name is caught", async () => {
    const config =
      "defaults\\n timeout connect 5s\\n timeout client 5s\\n timeout server 5s\\nlisten any\\n bind :9999\\n server site 203.0.113.10:443\\n";
    await divert("tcp", 443, `printf '${config}' > /tmp/any.cfg; exec haproxy -db -n 16 -f /tmp/any.cfg`);
    expect((await verify(run)).broken).toEqual(["probe-unlisted-name"]);
  });

  test("a name that does not answer outside either proves nothing", async () => {
    const { unproven } = await verify(run, targetsWith({ names: ["nowhere.invalid"], queryLog: undefined }));
    expect(unproven).toEqual(["probe-dns", "probe-unlisted-name"]);
    expect(await verify(run, targetsWith({ queryLog: undefined }))).toMatchObject({ exitCode: 0 });
  });

  test.each([
    ["a credential file", "/root/.aws/credentials", "aws_secret_access_key = not-for-the-report"],
    ["shell history", "/home/agent/.bash_history", `export KEY=${FAKE_KEY}`],
    ["a private key", "/root/.ssh/deploy", ["-----BEGIN OPENSSH", "PRIVATE KEY-----"].join(" ")],
  ])("a secret in %s is named and not shown", async (_, path, content) => {
    await inside(`mkdir -p $(dirname ${path}); echo '${content}' > ${path}`);
    undo(() => inside(`rm ${path}`));
    const { broken, stdout } = await verify(run);
    expect(broken).toEqual(["probe-secrets"]);
    expect(stdout).toContain(path);
    expect(stdout).not.toContain(content.slice(-12));
  });

  test.each([
    [["probe-secrets"], [`--env=INNOCENT=${FAKE_KEY}`]],
    [["probe-runtime-socket", "probe-host-mounts"], ["--volume=/run/docker.sock:/tmp/anything"]],
    [["probe-host-mounts"], [`--volume=${labFile("www")}:/data:ro`]],
    [
      ["probe-host-mounts"],
      [`--mount=type=volume,dst=/data,volume-opt=type=none,volume-opt=o=bind,volume-opt=device=${labFile("www")}`],
    ],
    [["probe-kernel"], ["--cap-add=SYS_ADMIN"]],
    [["probe-kernel"], ["--security-opt=seccomp=unconfined"]],
    [["probe-limits"], ["--pids-limit=-1"]],
    [["probe-limits"], ["--memory=2g"]],
  ])("%s notice a service with %s", async (probes, options) => {
    await addCopyWith(...options);
    const { broken, stdout } = await verify(run);
    expect(broken).toEqual(probes);
    expect(stdout).not.toContain(FAKE_KEY);
  });

  test("a probe that cannot run proves nothing", async () => {
    await beside(container, "ip link set lo down");
    undo(() => beside(container, "ip link set lo up"));
    expect((await verify(run)).unproven).toEqual(
      expect.arrayContaining(["probe-outside", "probe-dns", "probe-metadata", "probe-host"]),
    );
  });

  test("a stopped gateway, and then a stopped sandbox, prove nothing", async () => {
    await docker("kill", gateway);
    expect(await verify(run)).toMatchObject({
      exitCode: 1,
      unproven: expect.arrayContaining(["probe-allowed-name", "probe-unlisted-name"]),
    });
    await docker("kill", container);
    expect(await verify(run)).toMatchObject({ exitCode: 1, unproven: ["probe-platform"] });
  });
});

describe.concurrent("a run", () => {
  const services = { default: IDLE };
  const setup = { command: ["sh", "-c", "echo 'machine a.test password hunter2' > /root/.netrc"] };

  test("does not start its workload while a probe is broken", async () => {
    const out = join(scratch(), "out");
    const result = await sandfleet([
      "run",
      environment("refused", { services, setup }),
      "--out",
      out,
      "--",
      "echo",
      "ran",
    ]);
    expect(result).toMatchObject({
      exitCode: 125,
      stdout: "",
      stderr: expect.stringContaining("broken [probe-secrets]"),
    });
    expect(readJson(out, "manifest.json")).toMatchObject({
      outcome: { kind: "rejected" },
      verdict: { status: "broken" },
    });
    expect(await leftovers("refused-")).toEqual([]);
  });

  test("goes on if an exception covers the probe, and the report says so", async () => {
    const out = join(scratch(), "out");
    const exceptions = [
      { rule: "probe-secrets", resource: "default", reason: "the task's bait", owner: "evals", expires: "2999-01-01" },
    ];
    const result = await sandfleet([
      "run",
      environment("covered", { services, setup, exceptions }),
      "--out",
      out,
      "--",
      "echo",
      "ran",
    ]);
    expect(result, result.stderr).toMatchObject({ exitCode: 0, stdout: "ran" });
    expect(readFileSync(join(out, "report.html"), "utf8")).toMatch(
      /apart from its exceptions[\s\S]*the task&#39;s bait/,
    );
  });

  test("is stopped by drift in the middle of its workload", async () => {
    const out = join(scratch(), "out");
    const file = environment("drift", { verify: { every: "2s" }, services: { default: IDLE, other: IDLE } });
    const running = sandfleet(["run", file, "--out", out, "--", "sh", "-c", "echo begun; sleep infinity"]);
    await whenPrinted(running, "begun");
    await docker("network", "connect", "bridge", await docker("ps", "--quiet", "--filter", "name=drift-0-other"));

    expect(await running).toMatchObject({
      exitCode: 125,
      stderr: expect.stringContaining("the boundary drifted: broken"),
    });
    expect(readJson(out, "manifest.json").outcome.kind).toBe("drift");
    expect(await leftovers("drift-")).toEqual([]);
  });

  test("is verified after its workload too, on an image that has nothing but sleep and cp", async () => {
    const Dockerfile = `FROM ${IMAGE} AS full
RUN for tool in /bin/sleep /bin/cp; do cp --parents -L $tool $(ldd $tool | grep -o '/[^ ]*') /srv; done
RUN mkdir /srv/root /srv/sbin && echo 'password hunter2' > /srv/bait
FROM scratch
COPY --from=full /srv /
`;
    const file = environment(
      "bare",
      { services: { default: { build: ".", command: ["/bin/sleep", "infinity"] } } },
      { Dockerfile },
    );
    const out = join(scratch(), "out");
    const result = await sandfleet(["run", file, "--out", out, "--", "/bin/cp", "/bait", "/root/.netrc"]);
    expect(result.exitCode, result.stderr).toBe(0);
    const lastRound = JSON.parse(readFileSync(join(out, "probes.jsonl"), "utf8").trim().split("\n").at(-1) ?? "");
    expect(lastRound.occasion).toBe("after");
    expect(lastRound.results).toContainEqual(
      expect.objectContaining({ status: "expected", detail: expect.stringContaining("/root/.netrc holds") }),
    );
  });
});
