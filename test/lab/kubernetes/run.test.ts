import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Cluster } from "../../../runtime/drivers/kubernetes/cluster.js";
import { freeze } from "../../../runtime/drivers/kubernetes/freeze.js";
import { ROOT, sandfleet, scratch } from "../../support/cli.js";
import { environmentFile, fromTar, shell } from "../../support/lab.js";
import { environment } from "../../unit/kubernetes/fixture.js";
import { kubectl, labExceptions, leftovers, NETWORK_PROBES, SMALL, verify } from "./cluster.js";

test.concurrent.each(["n0", "n1", "n2"])(
  "the %s example applies, is refused where nothing enforces it, and is destroyed",
  async (level) => {
    const result = await sandfleet([
      "run",
      join(ROOT, `stacks/examples/kubernetes-${level}.yaml`),
      "--",
      "echo",
      "the workload",
    ]);
    expect(result.stderr).toMatch(/broken \[probe-metadata\]/);
    expect(result.stderr).toMatch(/broken \[probe-kernel\]/);
    expect(result.stderr).not.toMatch(/probe-platform|but no files/);
    expect([result.exitCode, result.stdout]).toEqual([125, ""]);
    expect(await leftovers(`kubernetes-${level}`)).toEqual([]);
  },
);

test.concurrent("a pod under gVisor passes the kernel probe", async () => {
  const exceptions = labExceptions(["default"], NETWORK_PROBES);
  const file = environmentFile({
    name: "gvisor",
    profile: "T0.H2.N2",
    services: { default: { ...SMALL, memory: "512m" } },
    exceptions,
  });
  const result = await sandfleet(["run", file, "--", "dmesg"]);
  expect(result.stdout, result.stderr).toContain("Starting gVisor");
  expect(result.stderr).toContain("but no files");
  expect(result.exitCode, result.stderr).toBe(0);
});

test.concurrent("a pod that cannot start says why", async () => {
  const file = environmentFile({
    name: "short",
    profile: "T1.H2.N2",
    services: { default: { ...SMALL, command: ["/absent"] } },
  });
  const result = await sandfleet(["up", file]);
  expect(result.stderr).toMatch(/short-0.default did not start: .*absent/);
  expect(await leftovers("short")).toEqual([]);
});

test.concurrent("platform up says what to do about a RuntimeClass that is already there", async () => {
  const file = environmentFile({ name: "twice", profile: "T0.H2.N2", count: 0, kubernetes: { cilium: false } });
  const result = await sandfleet(["platform", "up", file], { env: { SANDFLEET_HOME: scratch() } });
  expect([result.exitCode, result.stderr]).toEqual([3, expect.stringContaining("`kubernetes.runtimeClass: false`")]);
});

/** A list whose first file is missing, whose second chooses a cluster that is not there, and whose last repeats a name. */
function kubeconfigList() {
  const elsewhere = {
    "current-context": "elsewhere",
    clusters: [{ name: "elsewhere", cluster: { server: "https://127.0.0.1:9" } }],
    contexts: [{ name: "elsewhere", context: { cluster: "elsewhere", user: "admin" } }],
  };
  const folder = scratch({ elsewhere });
  const files = [join(folder, "missing"), join(folder, "elsewhere"), process.env.KUBECONFIG, join(folder, "elsewhere")];
  return files.join(":");
}

describe("a live run", () => {
  const out = join(scratch(), "out");
  let run: string;
  beforeAll(async () => {
    const login = ["--docker-server=registry.test", "--docker-username=lab", "--docker-password=lab-password"];
    await kubectl("create", "secret", "docker-registry", "registry", ...login);
    const kubernetes = { context: "lab", disk: "1g", imagePullSecrets: ["default/registry"] };
    const services = { default: SMALL, db: { ...SMALL, command: ["sh", "-c", "echo started; sleep infinity"] } };
    const more = { exceptions: labExceptions(["default", "db"]), snapshot: { paths: ["/root", "/absent"] } };
    const file = environmentFile({
      name: "live",
      profile: "T0.H2.N1",
      allow: ["a.test"],
      services,
      kubernetes,
      ...more,
    });
    const result = await sandfleet(["up", file, "--out", out], { env: { KUBECONFIG: kubeconfigList() } });
    expect(result.exitCode, result.stderr).toBe(0);
    run = result.stdout;
  });
  afterAll(async () => void (await sandfleet(["destroy", run, "--discard"])));

  test("runs commands with their input, output and status, and resolves its services", async () => {
    const result = await sandfleet(["exec", run, "--", "sh", "-c", "cat; getent hosts db >&2; exit 3"], {
      input: "in",
    });
    expect([result.exitCode, result.stdout]).toEqual([3, "in"]);
    expect(result.stderr).toContain("db.live-0");
    expect((await sandfleet(["exec", run, "--", "absent"])).exitCode).toBe(127);
  });

  test("copies files both ways", async () => {
    const data = randomBytes(3_000_000);
    const folder = scratch({ data });
    expect((await sandfleet(["cp", join(folder, "data"), `${run}:/tmp`])).exitCode).toBe(0);
    expect((await sandfleet(["cp", `${run}:/tmp/data`, join(folder, "back")])).exitCode).toBe(0);
    expect(readFileSync(join(folder, "back")).equals(data)).toBe(true);
  });

  test("copies no folder over a file", async () => {
    await shell(run, "mkdir /tmp/tree; echo mine >/tmp/tree/deep");
    const result = await sandfleet(["cp", join(scratch({ "tree/deep/new": "" }), "tree"), `${run}:/tmp`]);
    expect([result.exitCode, result.stderr]).toEqual([2, expect.stringContaining("/tmp/tree/deep is in the way")]);
    expect((await shell(run, "cat /tmp/tree/deep")).stdout).toBe("mine");
  });

  test("has its pull secret, a disk limit, and protection from eviction", async () => {
    const read = async (object: string) =>
      JSON.parse(await kubectl("get", object, "--namespace", run, "--output=json"));
    const references = [{ name: "pull.default.registry" }];
    const { spec } = await read("pod/live-0.db");
    expect(spec).toMatchObject({
      imagePullSecrets: references,
      containers: [{ resources: { limits: { "ephemeral-storage": "1073741824" } } }],
    });
    expect((await read("serviceaccount/default")).imagePullSecrets).toEqual(references);
    expect(atob((await read("secret/pull.default.registry")).data[".dockerconfigjson"])).toContain("lab-password");

    const eviction = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name: "live-0.db" } };
    const path = `/api/v1/namespaces/${run}/pods/live-0.db/eviction`;
    await expect(kubectl("create", "--raw", path, "-f", join(scratch({ eviction }), "eviction"))).rejects.toThrow(
      "disruption budget",
    );
  });

  test("really suspends a pod's processes", async () => {
    const inDb = (script: string) => kubectl("exec", "--namespace", run, "live-0.db", "--", "sh", "-c", script);
    const pid = await inDb("sleep infinity >/dev/null 2>&1 & echo $!");
    await freeze(new Cluster(environment({})), { namespace: run, pod: "live-0.db", container: "db" });
    expect(await inDb(`grep State /proc/${pid}/status`)).toContain("stopped");
  });

  test("says that there is no Hubble", async () => {
    expect((await sandfleet(["denied", run])).stdout).toContain("has no Hubble");
  });

  test("verify notices a policy that Cilium calls invalid, and a guard that has gone", async () => {
    const setConditions = (policy: string, conditions: object[]) =>
      kubectl(
        "patch",
        ...policy.split(" "),
        "--subresource=status",
        "--type=merge",
        `--patch=${JSON.stringify({ status: { conditions } })}`,
      );
    await setConditions(`ciliumnetworkpolicy live-0.default --namespace=${run}`, [
      { type: "Valid", status: "False", message: "no" },
    ]);
    expect((await verify(run)).find(({ probe }) => probe === "probe-platform")).toMatchObject({
      status: "unproven",
      detail: expect.stringContaining("Cilium found it invalid"),
    });

    await kubectl("delete", "ciliumclusterwidenetworkpolicy", `${run}-default-deny`);
    const platform = (await verify(run)).find(({ probe }) => probe === "probe-platform");
    expect(platform).toMatchObject({ status: "broken", detail: expect.stringContaining("kubernetes-default-deny") });
  });

  test("ends with a snapshot of its paths, logs and events", async () => {
    await shell(run, "echo kept >/root/note; sleep infinity >/dev/null 2>&1 &");
    const result = await sandfleet(["destroy", run]);
    expect(result.exitCode, result.stderr).toBe(0);
    expect(result.stderr).not.toContain("could not be suspended");
    const files = readdirSync(out, { recursive: true, encoding: "utf8" });
    const read = (archive: string, name: string) =>
      fromTar(join(out, files.find((file) => file.endsWith(archive)) ?? archive), name);
    expect(await read("default.files.tar", "root/note")).toBe("kept");
    expect(await read("db.logs.tar", "output.log")).toBe("started");
    expect(await read("db.logs.tar", "events.json")).toContain("Scheduled");
    expect(JSON.parse(await read("db.logs.tar", "state.json")).absent).toEqual(["/absent"]);
    expect(await leftovers(run)).toEqual([]);
  });

  test("is restored as far as its paths were saved", async () => {
    const restored = await sandfleet(["restore", run]);
    expect(restored).toMatchObject({ exitCode: 0, stderr: expect.stringContaining("Only /root, /absent were saved") });
    const { stdout } = await shell(restored.stdout, "cat /root/note");
    await sandfleet(["destroy", restored.stdout, "--discard"]);
    expect(stdout).toBe("kept");
  });
});
