import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readFile, symlink, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { execa } from "execa";
import { describe, expect, test } from "vitest";

const scratch = process.env.SANDFLEET_LAB_DIR;
// Outside the lab these tests would act on the machine's own network and daemon.
if (!scratch) throw new Error("Run this file inside lab/run.");

async function ip<Row>(...args: string[]): Promise<Row[]> {
  return JSON.parse((await execa("ip", ["-json", "-details", ...args])).stdout);
}

interface Link {
  ifname: string;
  link_type: string;
  linkinfo?: { info_kind: string };
}

interface Route {
  dst: string;
  gateway?: string;
  dev: string;
}

describe("the network", () => {
  test("has only virtual interfaces, and default routes that lead to the stand-in internet", async () => {
    const links = await ip<Link>("link");
    const physical = links.filter((link) => link.link_type !== "loopback" && !link.linkinfo);
    expect(physical).toEqual([]);
    expect((await execa("ip", ["link", "show", "uplink"])).stdout).toContain("link-netns internet");

    const routes = [...(await ip<Route>("-4", "route")), ...(await ip<Route>("-6", "route"))];
    expect(routes.filter((route) => route.gateway)).toMatchObject([
      { dst: "default", gateway: "203.0.113.254", dev: "uplink" },
      { dst: "default", gateway: "2001:db8::254", dev: "uplink" },
    ]);
  });

  test("ends at the stand-in internet, which has no way onward", async () => {
    const links = (await execa("ip", ["-n", "internet", "-oneline", "link", "show", "up"])).stdout.split("\n");
    for (const link of links) expect(link).toMatch(/^\d+: (lo|sites): |link-netns (lab|docker-remote)\b/);
    for (const family of ["-4", "-6"]) {
      const routes = await ip<Route>("-n", "internet", family, "route");
      expect(routes.filter((route) => route.gateway || route.dst === "default")).toEqual([]);
    }
    const settings = ["/proc/sys/net/ipv4/ip_forward", "/proc/sys/net/ipv6/conf/all/forwarding"];
    expect((await execa("nsenter", ["--net=/run/netns/internet", "cat", ...settings])).stdout).toBe("0\n0");
  });

  test("lets a container fetch any name under .test over trusted HTTPS, and logs it", async () => {
    const host = `${randomUUID()}.test`;
    const { stdout } = await execa`docker run --rm --init sandfleet-lab:debian curl -sS https://${host}`;
    expect(stdout).toBe(`sandfleet-lab host=${host} address=203.0.113.10 port=443`);
    expect(await readFile(join(scratch, "dns.log"), "utf8")).toContain(host);
    expect(await readFile(join(scratch, "http.log"), "utf8")).toContain(host);
  });
});

describe("lab/run", () => {
  const labRun = resolve(import.meta.dirname, "../../../lab/run");
  const COUNT_SIGNALS = `
    let count = 0;
    process.on("SIGINT", () => count++ || setTimeout(() => process.exit(10 + count), 1000));
    setTimeout(() => {}, 60_000);
    console.log(process.env.SANDFLEET_LAB_DIR);`;

  test.each([
    ["it alone", 1],
    ["its process group", -1],
  ])("delivers a signal sent to %s once, returns the command's status, and cleans up", async (_, sign) => {
    const options = { detached: true, reject: false, env: { SANDFLEET_LAB: undefined } };
    const lab = execa(labRun, ["--with", "", "--", "node", "-e", COUNT_SIGNALS], options);
    await once(lab.stdout, "data");
    process.kill(sign * Number(lab.pid), "SIGINT");

    const { exitCode, stdout: folder } = await lab;
    expect(exitCode).toBe(11);
    expect(folder).not.toBe(scratch);
    expect(existsSync(folder)).toBe(false);
  });

  test("names the services when given an unknown one", async () => {
    const { exitCode, stderr } = await execa(labRun, ["--with", "dokcer", "--", "true"], { reject: false });
    expect(exitCode).toBe(2);
    expect(stderr).toMatch(/unknown service 'dokcer'; choose from .*docker/);
  });
});

const PROGRAM = `
import * as docker from "@pulumi/docker";
import * as pulumi from "@pulumi/pulumi";

const provider = new docker.Provider("daemon", { host: process.env.DOCKER_HOST });
const image = new docker.RemoteImage("image", { name: "sandfleet-lab:debian", keepLocally: true }, { provider });
const container = new docker.Container("lab-test", {
  image: image.imageId,
  command: ["sleep", "infinity"],
  networkMode: "none",
  envs: ["PLAIN=1", pulumi.secret("TOKEN=" + process.env.TOKEN)],
}, { provider });
export const name = container.name;
`;

test("a stack goes up, stays as it is, keeps its secret out of the state, and is destroyed", async () => {
  const project = await mkdtemp(join(scratch, "project-"));
  const state = join(project, "state");
  await mkdir(state);
  await symlink(resolve(import.meta.dirname, "../../../node_modules"), join(project, "node_modules"));
  await writeFile(join(project, "Pulumi.yaml"), "name: lab\nruntime: { name: nodejs, options: { typescript: false } }");
  await writeFile(join(project, "package.json"), '{ "type": "module", "main": "index.js" }');
  await writeFile(join(project, "index.js"), PROGRAM);
  const token = randomUUID();
  const run = execa({ cwd: project, all: true, env: { TOKEN: token, PULUMI_BACKEND_URL: `file://${state}` } });

  await run`pulumi stack init test`;
  expect((await run`pulumi up --yes --skip-preview`).all).not.toContain("warning");
  const name = (await run`pulumi stack output name`).stdout;
  expect((await run`docker exec ${name} printenv TOKEN`).stdout).toBe(token);

  await run`pulumi up --yes --skip-preview --expect-no-changes`;
  const saved = await readFile(join(state, ".pulumi/stacks/lab/test.json"), "utf8");
  expect(saved).toContain(name);
  expect(saved).not.toContain(token);

  await run`pulumi destroy --yes --skip-preview`;
  expect((await run`docker ps --all --quiet --filter name=${name}`).stdout).toBe("");
});
