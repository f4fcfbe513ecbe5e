import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { ROOT, sandfleet, scratch } from "../../support/cli.js";
import { environmentFile, whenPrinted } from "../../support/lab.js";
import { kubectl, labExceptions, leftovers, SMALL } from "./cluster.js";

test("reap leaves nothing of runs killed while creating and while working, and spares a stranger", async () => {
  await kubectl("create", "namespace", "crashed-stranger");
  const env = { SANDFLEET_HOME: scratch() };
  const out = join(scratch(), "out");
  const start = (name: string, ...flags: string[]) => {
    const file = environmentFile({
      name,
      profile: "T0.H2.N2",
      services: { default: SMALL },
      exceptions: labExceptions(),
      snapshot: { paths: ["/root"] },
    });
    return sandfleet(["run", file, ...flags, "--", "sh", "-c", "touch /root/note; echo at-work; sleep infinity"], {
      env,
      detached: true,
    });
  };
  const [early, late] = [start("crashed-early"), start("crashed-late", "--out", out)];
  const creating = async () => {
    while ((await leftovers("crashed-early")).length === 0 && early.exitCode === null) await sleep(500);
  };
  const killAfter = async (stage: Promise<void>, child: typeof early) => {
    await stage;
    process.kill(-Number(child.pid), "SIGKILL");
    await child;
  };
  await Promise.all([killAfter(creating(), early), killAfter(whenPrinted(late, "at-work"), late)]);

  const result = await sandfleet(["reap"], { env });
  expect(result.exitCode, result.stderr).toBe(0);
  expect(await leftovers("crashed")).toEqual(["namespace/crashed-stranger"]);
  expect(readdirSync(out, { recursive: true }).join()).toContain("default.files.tar");
});

/** The lab builds no image and has no storage class or Service proxy, so the job gets this checkout, a folder and an address. */
function forTheLab(cronJob) {
  const { spec } = cronJob.spec.jobTemplate.spec.template;
  const [container] = spec.containers;
  const mounted = [
    { name: "checkout", path: ROOT, mountPath: "/checkout" },
    { name: "node", path: process.execPath, mountPath: "/usr/local/bin/node" },
  ];
  container.image = SMALL.image;
  container.imagePullPolicy = "Never";
  const reap = container.command[2].replace("exec sandfleet", "node /checkout/dist/scripts/sandfleet.js");
  container.command[2] = `${reap} && find /data -name '*.tar'`;
  container.env.push(
    { name: "KUBERNETES_SERVICE_HOST", value: "10.77.0.1" },
    { name: "KUBERNETES_SERVICE_PORT", value: "6443" },
    { name: "SANDFLEET_PROBE_TARGETS", value: "/checkout/lab/probe-targets.json" },
  );
  container.volumeMounts.push(...mounted.map(({ name, mountPath }) => ({ name, mountPath, readOnly: true })));
  spec.volumes[0] = { name: "data", emptyDir: {} };
  spec.volumes.push(...mounted.map(({ name, path }) => ({ name, hostPath: { path } })));
  return { ...cronJob, spec: { ...cronJob.spec, suspend: true } };
}

// It follows the test above, whose reap would take the expired run.
test("the CronJob reaps an expired run with its own account, which may touch nothing else", async () => {
  const objects = parseAllDocuments(readFileSync(join(ROOT, "deploy/reap-cronjob.yaml"), "utf8"))
    .map((document) => document.toJS())
    .map((object) => (object.kind === "CronJob" ? forTheLab(object) : object));
  await kubectl("apply", "-f", join(scratch({ list: { apiVersion: "v1", kind: "List", items: objects } }), "list"));

  const file = environmentFile({
    name: "expired",
    profile: "T0.H2.N2",
    services: { default: SMALL },
    exceptions: labExceptions(),
  });
  const started = await sandfleet(["up", file], { env: { SANDFLEET_HOME: scratch() } });
  expect(started.exitCode, started.stderr).toBe(0);
  await kubectl(
    "annotate",
    "--overwrite",
    ...(await leftovers("expired")),
    "sandfleet.expires=2020-01-01T00:00:00.000Z",
  );

  const inNamespace = (...args: string[]) => kubectl("--namespace=sandfleet", ...args);
  await inNamespace("create", "job", "now", "--from=cronjob/sandfleet-reap");
  const outcome = () => inNamespace("get", "job/now", "--output=jsonpath={.status.conditions[*].type}");
  await expect.poll(outcome, { timeout: 200_000, interval: 1000 }).toMatch(/Complete|Failed/);
  const log = await inNamespace("logs", "job/now");
  expect(await outcome(), log).toContain("Complete");
  expect(log).toContain("default.files.tar");
  expect(await leftovers("expired")).toEqual([]);

  const asReaper = (...args: string[]) => kubectl("--as=system:serviceaccount:sandfleet:sandfleet-reap", ...args);
  for (const action of ["delete namespace sandfleet", "--namespace=kube-system delete serviceaccount default"])
    await expect(asReaper(...action.split(" "), "--dry-run=server")).rejects.toThrow("only what belongs to a run");
  const agent = await kubectl("--namespace=kube-system", "get", "pods", "--selector=k8s-app=cilium", "--output=name");
  await expect(asReaper("--namespace=kube-system", "exec", agent, "--", "true")).rejects.toThrow(
    "only what belongs to a run",
  );
});
