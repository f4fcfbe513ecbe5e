import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { CLI, sandfleet, scratch } from "../../support/cli.js";
import {
  docker,
  environmentFile,
  fromTar,
  IDLE,
  IMAGE,
  leftovers,
  readJson,
  requireLab,
  whenPrinted,
} from "../../support/lab.js";

requireLab("docker");

const simple = (name: string, more = {}) =>
  environmentFile({ name, profile: "T0.H1.N2", services: { default: IDLE }, ...more });
const newFolder = () => join(scratch(), "out");
const saved = (out: string, sandbox: string, name: string) => join(out, "snapshots/final", sandbox, name);

describe.concurrent("sandfleet run", () => {
  test("returns the command's status, keeps what it wrote, and leaves nothing", async () => {
    const out = newFolder();
    const file = environmentFile(
      { name: "whole", profile: "n2.h1.t0", compose: "compose.yaml" },
      {
        "app/Dockerfile": `FROM ${IMAGE}\nARG WORD\nRUN echo $WORD > /built\n`,
        "compose.yaml": {
          services: {
            default: {
              build: { context: "app", args: { WORD: "made" } },
              command: "sleep infinity",
              environment: { GREETING: "two words; $$HOME" },
              volumes: ["data:/data"],
              depends_on: {
                web: { condition: "service_healthy" },
                seed: { condition: "service_completed_successfully" },
              },
              mem_limit: "200m",
              pids_limit: 50,
            },
            seed: { image: IMAGE, command: ["sh", "-c", "echo seeded > /data/seed"], volumes: ["data:/data"] },
            web: {
              image: IMAGE,
              command: ["python3", "-m", "http.server", "8000", "--directory", "/etc"],
              healthcheck: { test: "curl -sf localhost:8000", interval: "1s", retries: 100 },
            },
          },
          volumes: { data: {} },
        },
      },
    );
    const script = `cat /built /data/seed; echo "$GREETING"; curl -sS web:8000/debian_version; cat; echo warning >&2
      echo result > /root/result; echo shared > /data/note; rm /etc/issue; mkdir -p /new/deep; ln /root/result /new/deep/link
      ln -s loop /root/loop; ln -s /etc/passwd/x /root/through-a-file; mkdir /opt/sbin; echo own > /opt/sbin/docker-init; exit 7`;
    const result = await sandfleet(["run", file, "--out", out, "--", "sh", "-c", script], { input: "typed\n" });

    expect(result.exitCode, result.stderr).toBe(7);
    expect(result.stdout).toMatch(/^made\nseeded\ntwo words; \$HOME\n12\.\d+\ntyped$/);
    expect(result.stderr).toContain("warning");
    expect(await leftovers("whole-")).toEqual([]);

    const files = saved(out, "whole-0", "default.files.tar");
    expect(await fromTar(files, "root/result")).toBe("result");
    expect(await fromTar(files, "new/deep/link")).toBe("result");
    const { stdout: listed } = await execa("tar", ["-tf", files]);
    expect(listed).not.toMatch(/usr\/s?bin|built/);
    expect(listed.split("\n")).toEqual(
      expect.arrayContaining(["root/loop", "root/through-a-file", "opt/sbin/docker-init"]),
    );
    expect(await fromTar(saved(out, "whole-0", "default.volume-1-data.tar"), "data/note")).toBe("shared");
    expect(await fromTar(saved(out, "whole-0", "web.logs.tar"), "stderr.log")).toContain("GET /debian_version");
    expect(JSON.parse(await fromTar(saved(out, "whole-0", "default.logs.tar"), "state.json")).deleted).toEqual([
      "/etc/issue",
    ]);

    const manifest = readJson(out, "manifest.json");
    expect(manifest).toMatchObject({
      formatVersion: 1,
      profile: "T0.H1.N2",
      outcome: { status: 7 },
      verdict: { status: "held" },
    });
    expect(manifest.images).toContainEqual({ service: "web", image: IMAGE, digest: expect.stringMatching(/^sha256:/) });
    expect((await sandfleet(["evidence", out])).exitCode).toBe(0);
  });

  test("at T1, runs in each sandbox as a non-root user on a read-only root, with no capabilities", async () => {
    const out = newFolder();
    const script =
      "id -u; touch /x 2>/dev/null || echo read-only; grep -E 'CapBnd|NoNewPrivs' /proc/self/status; hostname > /tmp/who";
    const file = simple("tone", {
      profile: "T1.H1.N2",
      tools: ["read_file"],
      count: 2,
      services: { default: { image: IMAGE } },
    });
    const { exitCode, stdout, stderr } = await sandfleet(["run", file, "--out", out, "--", "sh", "-c", script]);

    expect(exitCode, stderr).toBe(0);
    for (const sandbox of ["tone-0", "tone-1"]) {
      const lines = stdout
        .split("\n")
        .filter((line) => line.startsWith(`${sandbox} | `))
        .map((line) => line.slice(9));
      expect(lines).toEqual(["65532", "read-only", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1"]);
    }
    const who = await Promise.all(
      ["tone-0", "tone-1"].map((name) => fromTar(saved(out, name, "default.volume-1-tmp.tar"), "tmp/who")),
    );
    expect(who[0]).not.toBe(who[1]);
    expect(await leftovers("tone-")).toEqual([]);
  });

  test("reports an out-of-memory kill, even if the command then returns 0", async () => {
    const script = `python3 -c 'b"x" * 10**9'; exit 0`;
    const out = newFolder();
    const file = simple("hungry", { services: { default: { ...IDLE, memory: "32m" } } });
    const result = await sandfleet(["run", file, "--out", out, "--", "sh", "-c", script]);

    expect(result.exitCode, result.stderr).toBe(137);
    expect(result.stderr).toContain("out of memory");
    expect(readJson(out, "manifest.json").outcome.kind).toBe("out-of-memory");
  });

  test("proves nothing of a service that stops during the workload, and snapshots one with no change at all", async () => {
    const unchanging = { ...IDLE, init: false };
    const file = environmentFile({ name: "lost", profile: "T0.H1.N2", services: { default: unchanging, db: IDLE } });
    const out = newFolder();
    const running = sandfleet(["run", file, "--out", out, "--", "sh", "-c", "echo working; cat"], { stdin: "pipe" });
    await whenPrinted(running, "working");
    const labels = ["sandbox=lost-0", "service=db"].flatMap((label) => ["--filter", `label=sandfleet.${label}`]);
    await docker("stop", await docker("ps", "--quiet", ...labels));
    running.stdin?.end();
    const result = await running;
    expect(result.stderr).toContain("warning: stopped during the run: lost-0/db\n");
    expect(readJson(out, "manifest.json").verdict).toMatchObject({
      status: "unproven",
      missing: [{ kind: "service" }],
    });
    expect(result.exitCode, result.stderr).toBe(0);
  });

  test("stops at the time limit with 124, though nobody reads its output", async () => {
    const out = newFolder();
    const command = ["run", simple("late", { ttl: "60s" }), "--out", out, "--", "yes"];
    const child = spawn(process.execPath, [CLI, ...command], { stdio: ["ignore", "pipe", "pipe"] });
    const said = text(child.stderr);
    const [status] = await once(child, "exit");
    child.stdout.destroy();

    expect(status, await said).toBe(124);
    expect(await said).toContain("time limit");
    expect(readJson(out, "manifest.json").outcome.kind).toBe("time-limit");
    expect(await leftovers("late-")).toEqual([]);
  });

  test("snapshots and destroys after SIGINT to its whole process group, however often it comes", async () => {
    const out = newFolder();
    const name = "sigint";
    const running = sandfleet(
      ["run", simple(name), "--out", out, "--", "sh", "-c", "echo kept > /root/note; echo begun; sleep infinity"],
      { detached: true },
    );
    await whenPrinted(running, "begun");
    const destroying = whenPrinted(running, "Destroying");
    process.kill(-Number(running.pid), "SIGINT");
    await destroying;
    process.kill(-Number(running.pid), "SIGINT");

    expect((await running).exitCode).toBe(130);
    expect(await fromTar(saved(out, `${name}-0`, "default.files.tar"), "root/note")).toBe("kept");
    expect(await leftovers(`${name}-`)).toEqual([]);
  });

  test("destroys what it had made when it is interrupted while creating", async () => {
    const running = sandfleet([
      "run",
      simple("early", { services: { default: IDLE, other: IDLE } }),
      "--",
      "echo",
      "ran",
    ]);
    await expect.poll(() => leftovers("early-"), { timeout: 200_000, interval: 300 }).not.toEqual([]);
    running.kill("SIGINT");

    expect(await running).toMatchObject({ exitCode: 130, stdout: "" });
    expect(await leftovers("early-")).toEqual([]);
  });

  test("stops and keeps the sandbox if the snapshot fails, until a retry works", async () => {
    const out = newFolder();
    const file = simple("kept", { snapshot: { maxSize: "1m" } });
    const result = await sandfleet([
      "run",
      file,
      "--out",
      out,
      "--",
      "sh",
      "-c",
      "head -c 3000000 /dev/zero > /root/big",
    ]);

    expect(result.exitCode).toBe(125);
    expect(result.stderr).toMatch(/over the limit of 1 MiB.*--max-size.*stopped and kept/);
    const { run, stage } = readJson(out, "manifest.json");
    expect(stage).toBe("kept");
    expect(result.stderr).toContain(`sandfleet destroy ${run} --discard`);
    expect(
      (await execa("docker", ["ps", "-a", "--filter", `label=sandfleet.run=${run}`, "--format", "{{.State}}"])).stdout,
    ).toBe("exited");

    expect((await sandfleet(["destroy", run, "--max-size", "10m"])).exitCode).toBe(0);
    expect(await fromTar(saved(out, "kept-0", "default.files.tar"), "root/big")).toHaveLength(3_000_000);
    expect(await leftovers("kept-")).toEqual([]);
  });

  test("keeps a secret that an exception lets in out of its messages, folder and state", async () => {
    const [out, home, secret] = [newFolder(), scratch(), "unguessable-value-1234"];
    const exception = {
      rule: "docker-no-secrets",
      resource: "default",
      reason: "test",
      owner: "platform",
      expires: "2999-01-01",
    };
    const compose = { "compose.yaml": { services: { default: { ...IDLE, environment: ["SERVICE_API_KEY"] } } } };
    const environment = { name: "secret", profile: "T0.H1.N2", compose: "compose.yaml" };
    const env = { SERVICE_API_KEY: secret, SANDFLEET_HOME: home, PULUMI_CONFIG_PASSPHRASE: undefined };

    const refused = await sandfleet(["up", environmentFile(environment, compose)], { env });
    expect(refused.exitCode).toBe(1);
    const started = await sandfleet(
      ["up", environmentFile({ ...environment, exceptions: [exception] }, compose), "--out", out],
      { env },
    );
    expect(started.exitCode, started.stderr).toBe(0);
    const holders = async () => (await execa("grep", ["-rl", secret, home, out], { reject: false })).stdout;
    expect(await holders()).toBe("");
    expect(existsSync(join(home, "passphrase"))).toBe(true);
    expect((await sandfleet(["exec", started.stdout, "--", "printenv", "SERVICE_API_KEY"], { env })).stdout).toBe(
      secret,
    );

    const ended = await sandfleet(["destroy", started.stdout], { env });
    expect(ended.exitCode, ended.stderr).toBe(0);
    expect(await holders()).toBe("");
    expect(refused.stderr + started.stderr + ended.stderr).not.toContain(secret);
    expect(readJson(out, "manifest.json").verdict.status).toBe("excepted");
  });

  test("runs a service in gVisor", async () => {
    const result = await sandfleet(["run", simple("gvisor", { docker: { runtime: "runsc" } }), "--", "dmesg"]);
    expect(result.exitCode, result.stderr).toBe(0);
    expect(result.stdout).toContain("Starting gVisor");
  });
});

describe.concurrent("one clear message, and nothing left, for", () => {
  const expectOneMessage = (stderr: string, pattern: RegExp) => {
    expect(stderr).toMatch(pattern);
    expect(stderr.match(/fix: /g)).toHaveLength(1);
    expect(stderr).not.toMatch(/^\s+at /m);
  };

  test("a missing image", async () => {
    const { exitCode, stderr } = await sandfleet([
      "up",
      simple("absent", { services: { default: { image: "registry.invalid/absent:1" } } }),
    ]);
    expect(exitCode).toBe(3);
    expectOneMessage(stderr, /env\.yaml:7: the image registry.invalid\/absent:1 is not on the daemon/);
    expect(await leftovers("absent-")).toEqual([]);
  });

  test("a service that does not stay up", async () => {
    const services = { default: { image: IMAGE, command: ["sh", "-c", "echo no such setting >&2; exit 4"] } };
    const { exitCode, stderr } = await sandfleet(["up", simple("brief", { services })]);
    expect(exitCode).toBe(3);
    expectOneMessage(stderr, /default ended with status 4 as it started: no such setting/);
    expect(await leftovers("brief-")).toEqual([]);
  });

  test.each([
    ["user", { ...IDLE, user: "absent" }, /env\.yaml:\d+: default could not start: .*user absent/],
    ["build", { build: "." }, /env\.yaml:\d+: the image of default could not be built: .*exit 7/],
  ])("a bad %s", async (name, service, message) => {
    const environment = { name: `bad-${name}`, profile: "T0.H1.N2", services: { default: service } };
    const file = environmentFile(environment, { Dockerfile: `FROM ${IMAGE}\nRUN exit 7\n` });
    const { exitCode, stderr } = await sandfleet(["up", file]);
    expect(exitCode).toBe(3);
    expectOneMessage(stderr, message);
    expect(await leftovers(`bad-${name}-`)).toEqual([]);
  });

  test("a stopped daemon", async () => {
    const [home, socket] = [scratch(), `unix://${scratch()}/docker.sock`];
    const env = { DOCKER_HOST: socket, SANDFLEET_HOME: home };
    const { exitCode, stderr } = await sandfleet(["up", simple("stopped")], { env });
    expect(exitCode).toBe(3);
    expectOneMessage(stderr, /the Docker daemon at unix:\S+ does not answer/);
    expect(readdirSync(home)).toEqual([]);
    expect(await sandfleet(["doctor"], { env })).toMatchObject({
      exitCode: 3,
      stdout: expect.stringContaining("Start Docker"),
    });
  });

  test("a state that cannot be reached", async () => {
    const out = newFolder();
    const env = { PULUMI_BACKEND_URL: `file://${scratch()}/absent` };
    const { exitCode, stderr } = await sandfleet(["up", simple("stateless"), "--out", out], { env });
    expect(exitCode).toBe(3);
    expectOneMessage(stderr, /Pulumi cannot use its state/);
    expect(readJson(out, "manifest.json").stage).toBe("ended");
  });
});
