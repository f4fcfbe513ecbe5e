import { existsSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { beforeAll, expect, test } from "vitest";
import { CLI, sandfleet, scratch } from "../../support/cli.js";
import { docker, fromTar, IMAGE, leftovers, readJson, requireLab } from "../../support/lab.js";
import { harness, lines, snapshotted, until } from "../inspect/evaluation.js";
import { DOCKERFILE, HARBOR_RUN, project, results, rewards } from "./job.js";

beforeAll(() => requireLab("docker", "harbor"));

const reaches = (name: string) => `curl -sf -m 20 -o /dev/null https://${name}/`;
const CLOSED = 'network_mode = "no-network"';
const listing = (...names: string[]) => `network_mode = "allowlist"\nallowed_hosts = ${JSON.stringify(names)}`;
const N1 = { profile: "T0.H1.N1", allow: ["installer.test", "grader.test"], samples: { network: "profile" } };

test.concurrent("at N1 each task gets the part of the profile that it asks for, and its result says so", async () => {
  const web = { image: IMAGE, command: ["python3", "-m", "http.server"], working_dir: "/etc" };
  const cwd = project(
    { name: "listed", ...N1 },
    {
      closed: { settings: CLOSED, test: `grep -q done out.txt && ! ${reaches("installer.test")}` },
      listed: {
        settings: listing("installer.test", "beyond.test"),
        test: `${reaches("installer.test")} && ! ${reaches("grader.test")} && ! ${reaches("beyond.test")}`,
      },
      public: {
        settings: `docker_image = "${IMAGE}"`,
        files: { "given.txt": "x" },
        test: `[ -e given.txt ] && ${reaches("grader.test")}`,
      },
      services: {
        settings: CLOSED,
        files: { ...DOCKERFILE, "docker-compose.yaml": { services: { main: { depends_on: ["web"] }, web } } },
        test: "curl -sf --retry 30 --retry-delay 1 --retry-connrefused -o /dev/null web:8000/passwd",
      },
    },
  );
  const result = await harness(cwd, HARBOR_RUN);
  expect(result.exitCode, result.all).toBe(0);
  expect(rewards(cwd)).toEqual({ closed: 1, listed: 1, public: 1, services: 1 });

  const { run, verdict } = readJson(cwd, "out/manifest.json");
  expect(verdict.status, verdict.reason).toBe("held");
  const { listed, closed } = results(cwd);
  expect(listed.sandfleet).toMatchObject({ run, profile: "T0.H1.N1" });
  expect(listed.sandfleet.changes).toContainEqual(
    expect.objectContaining({ kind: "domains", values: ["beyond.test"] }),
  );
  expect(listed.sandfleet.refused.map(({ name }: { name: string }) => name).sort()).toEqual([
    "beyond.test",
    "grader.test",
  ]);
  expect(result.stderr).toMatch(/listed\/listed__\w+ +reward=1 +was refused/);
  expect(snapshotted(cwd)).toHaveLength(4);
  expect(await fromTar(join(closed.sandfleet.snapshot, "main.files.tar"), "app/out.txt")).toBe("done");
  expect((await sandfleet(["audit", run, "jobs"], { cwd })).stdout).toContain("The audit passed: 4 samples");
  expect(await leftovers("listed-")).toEqual([]);
});

test.concurrent("phases switch the gateway and cut connections, and the egress log stays whole", async () => {
  const holds = `python3 -c 'import socket, ssl; s = ssl.create_default_context().wrap_socket(socket.create_connection(("installer.test", 443)), server_hostname="installer.test"); open("held", "w"); s.recv(1)'`;
  const cwd = project(
    { name: "phases", ...N1 },
    {
      phases: {
        settings: `${CLOSED}\n[agent]\n${listing("installer.test")}\n[verifier]\n${listing("grader.test")}`,
        solve: `${reaches("installer.test")} && ! ${reaches("grader.test")} && echo done >out.txt
          (${holds}; touch cut) >/dev/null 2>&1 &
          until [ -e held ] || [ -e cut ]; do sleep 0.1; done`,
        test: `grep -q done out.txt && ${reaches("grader.test")} && ! ${reaches("installer.test")} && [ -e held -a -e cut ]`,
      },
    },
  );
  const result = await harness(cwd, HARBOR_RUN);
  expect(result.exitCode, result.all).toBe(0);
  expect(rewards(cwd)).toEqual({ phases: 1 });
  const { refused, unknown } = results(cwd).phases.sandfleet;
  expect(refused.map(({ name }: { name: string }) => name).sort()).toEqual(["grader.test", "installer.test"]);
  expect(unknown).toEqual([]);
  expect(await leftovers("phases-")).toEqual([]);
});

test.concurrent("at N2 nothing is reached, and a task beyond the profile never starts, even from a script", async () => {
  const isCutOff = `grep -q done out.txt && ! ${reaches("installer.test")}`;
  const privileged = { services: { main: { privileged: true } } };
  const cwd = project(
    { name: "closed", profile: "T0.H1.N2" },
    {
      closed: { settings: CLOSED, test: isCutOff },
      listed: { settings: `${listing("installer.test")}\n[verifier]\nenvironment_mode = "shared"`, test: isCutOff },
      public: {},
      privileged: { settings: CLOSED, files: { ...DOCKERFILE, "docker-compose.yaml": privileged } },
    },
  );
  const result = await harness(cwd, ["sh", "-c", HARBOR_RUN.join(" ")]);
  expect(result.exitCode, result.all).toBe(125);
  expect(result.stderr).toContain("2 samples were refused");
  expect(rewards(cwd)).toEqual({
    closed: 1,
    listed: 1,
    public: expect.stringContaining("samples.network"),
    privileged: expect.stringMatching(/docker-compose\.yaml:\d+.*privileged/s),
  });
  expect(snapshotted(cwd)).toHaveLength(2);
  expect(await leftovers("closed-")).toEqual([]);
});

test.concurrent("a trial whose sandbox is removed has no reward, and Ctrl-C leaves nothing", async () => {
  const busy = { settings: CLOSED, solve: "touch /work; sleep 1234" };
  const cwd = project({ name: "stopped", profile: "T0.H1.N2" }, { lost: busy, busy });
  const args = [CLI, "run", "env.yaml", "--harness", "--out", "out", "--", ...HARBOR_RUN];
  const running = execa(process.execPath, args, { cwd, detached: true, reject: false, stdin: "ignore", all: true });
  const working = async (task: string) => {
    const entry = lines(cwd, "samples.jsonl").find(({ kind, sample }) => kind === "guarded" && sample.task === task);
    const container = entry && (await docker("ps", "-q", "--filter", `label=sandfleet.sandbox=${entry.sandbox}`));
    return container && (await docker("diff", container)).includes("A /work") ? container : undefined;
  };
  await until(async () => (await working("lost")) && (await working("busy")), running);
  await docker("rm", "--force", await working("lost"));
  await until(() => lines(cwd, "samples.jsonl").some(({ kind }) => kind === "log"), running);
  process.kill(-(running.pid as number), "SIGINT");

  const result = await running;
  expect(result.exitCode, result.all).toBe(130);
  expect(rewards(cwd).lost).toContain("lost its sandbox");
  expect(snapshotted(cwd)).toEqual([expect.stringContaining("busy")]);
  expect(await leftovers("stopped-")).toEqual([]);
});

test.concurrent("Harbor stops before its first trial if it would not be guarded", async () => {
  const cwd = project({ name: "other", profile: "T0.H1.N2" }, { closed: { settings: CLOSED } });
  const elsewhere = await harness(cwd, [...HARBOR_RUN, "--env", "harbor.environments.docker.docker:DockerEnvironment"]);
  expect(elsewhere.exitCode, elsewhere.all).toBe(125);
  expect(elsewhere.stderr).toContain("Use `--env docker`");
  expect(existsSync(join(cwd, "jobs"))).toBe(false);

  const isolated = join(scratch({ harbor: "#!/bin/sh\nexec harbor-python -E -c 'print(0.26)'\n" }), "harbor");
  await execa("chmod", ["+x", isolated]);
  const early = await harness(project({ name: "other", profile: "T0.H1.N2" }, {}), [isolated, "run"]);
  expect(early.exitCode).toBe(125);
  expect(early.stderr).toContain("does not load sandfleet's adapter");
});

test.concurrent("a command that starts containers by itself is told so, and they are named", async () => {
  const cwd = project({ name: "own", profile: "T0.H1.N2" }, {});
  const result = await harness(cwd, ["docker", "run", "--rm", "--network=none", "--name=unguarded", IMAGE, "true"]);
  expect(result.exitCode).toBe(125);
  expect(result.stderr).toMatch(/has not contacted the guard.*appeared meanwhile.*unguarded \(/s);
});
