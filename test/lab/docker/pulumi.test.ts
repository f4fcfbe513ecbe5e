/** The packs and components under the plain Pulumi CLI. */
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { ROOT, sandfleet, scratch } from "../../support/cli.js";
import { remoteComponent } from "../../support/component-package.js";
import { docker, environmentFile, IDLE, IMAGE, leftovers, requireLab } from "../../support/lab.js";
import { rootStack, stackIn } from "../../support/plain-pulumi.js";

requireLab("docker");

const pack = (name: string) => ["--policy-pack", join(ROOT, "policy-packs", name)];

/** A project of someone's own. `sealed` and `hardened` pass at N2. */
async function handWritten(name: string, body: string) {
  const folder = scratch({
    "Pulumi.yaml": { name, runtime: { name: "nodejs", options: { typescript: false } }, main: "index.mjs" },
    "n2.json": { sandfleet: { profile: "T0.H1.N2" } },
    "index.mjs": `import * as docker from "@pulumi/docker";
      import * as sandfleet from "${ROOT}/dist/components/docker/index.js";
      const volume = new docker.Volume("innocent", { name: "${name}-innocent" });
      const sealed = { name: "${name}-net", internal: true, options: { "com.docker.network.bridge.inhibit_ipv4": "true" } };
      const hardened = (network) => ({
        name: "${name}-box", image: "${IMAGE}", command: ["sleep", "infinity"], networksAdvanced: [{ name: network.name }],
        capabilities: { drops: ["ALL"] }, securityOpts: ["no-new-privileges:true"], cpus: "1", memory: 64, memorySwap: 64,
        dns: ["127.0.0.1"], sysctls: { "net.ipv6.conf.all.disable_ipv6": "1" },
      });
      const build = (network, container) =>
        new docker.Container("box", { ...hardened(new docker.Network("net", { ...sealed, ...network })), ...container });
      ${body}`,
  });
  symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"));
  return stackIn(folder, "test");
}

const N2 = ["--policy-pack-config", "n2.json"];

describe.concurrent("a hand-written stack", () => {
  test.each([
    ["open", "build({ internal: false })", "exceeds [docker-network-internal] net"],
    ["privileged", "build({}, { privileged: true })", "exceeds [docker-no-privileged] box"],
    [
      "socket",
      'build({}, { volumes: [{ hostPath: "/var/run/docker.sock", containerPath: "/s" }] })',
      "exceeds [docker-no-runtime-socket] box",
    ],
    ["unknown", "build({ internal: volume.id.apply(() => true) })", "unproven [docker-network-internal] net"],
    [
      "strange",
      `build(); new docker.Tag("tag", { sourceImage: "${IMAGE}", targetImage: "strange" })`,
      "unproven [known-resource-type] tag",
    ],
  ])("that is %s is rejected with nothing created", async (name, body, finding) => {
    const pulumi = await handWritten(`hand-${name}`, body);
    const { exitCode, all } = await pulumi("up", "--yes", ...pack("all"), ...N2);
    expect(all).toContain(finding);
    expect(exitCode).not.toBe(0);
    expect(await leftovers(`hand-${name}`)).toEqual([]);
  });

  test("that is sound passes each pack, but not without a profile", async () => {
    const pulumi = await handWritten("hand-sound", "build()");
    const bare = await pulumi("preview", ...pack("all"));
    expect(bare.exitCode).not.toBe(0);
    expect(bare.all).toContain("no profile is set");

    await pulumi("config", "set", "sandfleet:profile", "T0.H1.N2");
    const { exitCode, all } = await pulumi("preview", ...pack("network"), ...pack("iam"), ...pack("host"));
    expect(exitCode, all).toBe(0);
  });

  test("is held to the reviewer's profile rather than its own, by the pack of that axis", async () => {
    const pulumi = await handWritten("hand-axes", "build({ internal: false }, { privileged: true })");
    await pulumi("config", "set", "sandfleet:profile", "T0.H0.N0");
    const { all } = await pulumi("preview", ...pack("network"), ...N2);
    expect(all).toContain("docker-network-internal");
    expect(all).not.toContain("docker-no-privileged");
  });

  test("gets no privileged container even when the preview is skipped", async () => {
    const pulumi = await handWritten("hand-skip", "build({}, { privileged: true })");
    const { all } = await pulumi("up", "--yes", "--skip-preview", ...pack("host"), ...N2);
    expect(all).toContain("docker-no-privileged");
    expect(await leftovers("hand-skip-box")).toEqual([]);
    await pulumi("destroy", "--yes", "--skip-preview");
  });

  test("hears of a component's bad argument with no stack trace", async () => {
    const pulumi = await handWritten("hand-bad", 'new sandfleet.DockerFleet("bad", { count: -1 })');
    const { all } = await pulumi("preview");
    expect(all).toContain("fix: Give a host and a whole number.");
    expect(all).not.toMatch(/^\s+at /m);
  });

  test("can use the components alone", async () => {
    const pulumi = await handWritten(
      "hand-parts",
      `export const ids = new sandfleet.DockerFleet("parts", { profile: "T0.H1.N2", services: { default: { ...${JSON.stringify(IDLE)}, pids: 77 } } }).containerIds;`,
    );
    const { exitCode, all } = await pulumi("up", "--yes", ...pack("all"), ...N2);
    expect(exitCode, all).toBe(0);
    const [{ default: id }] = JSON.parse((await pulumi("stack", "output", "ids", "--json")).stdout);
    expect(await docker("inspect", "--format", "{{.HostConfig.PidsLimit}} {{.HostConfig.NetworkMode}}", id)).toBe(
      "77 none",
    );
    expect((await pulumi("destroy", "--yes", "--skip-preview")).exitCode).toBe(0);
  });

  test("can give a host an address that is known only once another resource exists", async () => {
    const pulumi = await handWritten(
      "hand-output",
      `const host = new sandfleet.DockerHost("late", { url: volume.id.apply(() => process.env.DOCKER_HOST) });
      const services = { default: { ...${JSON.stringify(IDLE)}, pids: 79 } };
      export const ids = new sandfleet.DockerSandbox("late", { host, profile: "T0.H1.N2", services }).containerIds;`,
    );
    const early = await pulumi("preview", ...pack("all"), ...N2);
    expect(early.all).toContain("unproven [docker-daemon-authentication]");

    const { exitCode, all } = await pulumi("up", "--yes", "--skip-preview", ...pack("all"), ...N2);
    expect(exitCode, all).toBe(0);
    const { default: id } = JSON.parse((await pulumi("stack", "output", "ids", "--json")).stdout);
    expect(await docker("inspect", "--format", "{{.HostConfig.PidsLimit}}", id)).toBe("79");
    expect((await pulumi("destroy", "--yes", "--skip-preview")).exitCode).toBe(0);
  });

  test("in another language can use the component package", async () => {
    const args = { profile: "T0.H1.N1", services: { default: { ...IDLE, pids: 78 } } };
    const stack = await remoteComponent("DockerFleet", "hand-remote", args, "containerIds");
    const [{ default: id }] = await stack.up();
    expect(await docker("inspect", "--format", "{{.HostConfig.PidsLimit}}", id)).toBe("78");
    await stack.destroy();
    expect(await leftovers("hand-remote")).toEqual([]);
  });
});

describe.concurrent("plain pulumi up with the project's own Pulumi.yaml", () => {
  test.each(["N0", "N1", "N2"])("builds %s, and changes nothing the second time", async (level) => {
    const name = `plain-${level.toLowerCase()}`;
    const services = {
      default: {
        ...IDLE,
        cpus: 0.25,
        volumes: ["data:/data", "/private", { type: "tmpfs", target: "/scratch" }],
        environment: { A: "b" },
      },
      web: {
        build: ".",
        command: IDLE.command,
        healthcheck: { test: "true", interval: "1500ms", timeout: "1m" },
        readOnly: true,
      },
    };
    const file = environmentFile(
      { name, profile: `T0.H1.${level}`, allow: level === "N1" ? ["packages.test"] : [], services },
      { Dockerfile: `FROM ${IMAGE}\n` },
    );
    const pulumi = await rootStack(name, file);

    const first = await pulumi("up", "--yes", "--skip-preview", ...pack("all"));
    expect(first.exitCode, first.all).toBe(0);
    const second = await pulumi("up", "--yes", "--skip-preview", "--expect-no-changes", "--diff");
    expect(second.exitCode, second.all).toBe(0);

    const run = await pulumi("stack", "output", "run");
    expect(run.stdout, run.all + first.all).toMatch(name);
    const verified = await sandfleet(["verify", run.stdout]);
    expect(verified.exitCode, verified.stdout + verified.stderr).toBe(0);
    expect((await pulumi("destroy", "--yes", "--skip-preview")).exitCode).toBe(0);
    expect(await leftovers(name)).toEqual([]);
  });

  test("refuses an environment that exceeds its profile, with no pack and no preview", async () => {
    const file = environmentFile({
      name: "plain-wide",
      profile: "T0.H1.N2",
      services: { default: { ...IDLE, networkMode: "bridge" } },
    });
    const { exitCode, all } = await (await rootStack("wide", file))("up", "--yes", "--skip-preview");
    expect(exitCode).not.toBe(0);
    expect(all).toMatch(/env\.yaml:12: exceeds \[docker-network-mode\] default/);
    expect(all).not.toMatch(/^\s+at /m);
    expect(await leftovers("plain-wide")).toEqual([]);
  });
});
