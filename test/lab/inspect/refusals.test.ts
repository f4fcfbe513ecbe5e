import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { beforeAll, expect, test } from "vitest";
import { sandfleet } from "../../support/cli.js";
import { docker, IDLE, IMAGE, leftovers, readJson, requireLab } from "../../support/lab.js";
import { harness, inspectEval, lines, loggedSamples, project, scores, snapshotted } from "./evaluation.js";

beforeAll(() => requireLab("docker", "inspect"));

const ECHO = { id: "echo", input: "echo hello", target: "hello" };

function findingsOf(cwd: string) {
  const [{ samples }] = readJson(cwd, "out/audit.json").logs;
  return samples[0].findings.map(({ verdict, check }: Record<string, string>) => `${verdict} ${check}`);
}

test.concurrent("a sample whose own sandbox exceeds the profile never starts, and the others run", async () => {
  const own = (id: string, sandbox: unknown) => ({ ...ECHO, id, input: "touch ran; echo hello", sandbox });
  const cwd = project(
    { name: "refuse", profile: "T0.H1.N2" },
    [
      own("good", "docker"),
      own("open", ["docker", "open/compose.yaml"]),
      own("privileged", ["docker", "privileged/compose.yaml"]),
      own("local", "local"),
      own("leaky", ["docker", "leaky/Dockerfile"]),
      { ...own("setup", "docker"), setup: "touch /half-done; exit 1" },
    ],
    {
      "open/compose.yaml": { services: { default: { ...IDLE, labels: { refused: "yes" } } } },
      "privileged/compose.yaml": {
        services: { default: { ...IDLE, labels: { refused: "yes" }, network_mode: "none", privileged: true } },
      },
      // No rule can see into an image, so only the live probes find this.
      "leaky/Dockerfile": `FROM ${IMAGE}\nENV HF_TOKEN=hf_${"x".repeat(34)}\n`,
    },
  );
  const since = `${Math.floor(Date.now() / 1000)}`;
  const command = inspectEval("-T", "provider=null", "--no-fail-on-error", "--log-format", "json");
  const result = await harness(cwd, command, "--snapshot", "failed");
  expect(result.exitCode, result.all).toBe(125);
  expect(result.stderr).toContain("4 samples were refused");
  expect(readJson(cwd, "out/manifest.json").outcome.kind).toBe("rejected");

  expect(scores(join(cwd, "logs"))).toMatchObject({ good: "C", setup: "error" });
  const logged = loggedSamples(join(cwd, "logs"));
  for (const [id, why] of Object.entries({
    open: "docker-network-internal",
    privileged: "privileged/compose.yaml:",
    local: "--sandbox docker",
    leaky: "probe-secrets",
  })) {
    expect(logged[id].error.message).toContain(why);
    expect(logged[id].events.filter(({ event }: { event: string }) => event === "model")).toEqual([]);
  }
  const until = `${Math.ceil(Date.now() / 1000)}`;
  expect(await docker("events", "--since", since, "--until", until, "--filter", "label=refused")).toBe("");
  expect(snapshotted(cwd)).toEqual(["leaky", "setup"]);
  expect(await leftovers("refuse-")).toEqual([]);
});

test.concurrent("bash under T1 fails the audit, from a zstd log, and auditing again keeps the folder sealed", async () => {
  const cwd = project({ name: "tools", profile: "T1.H1.N2", tools: ["think"] }, [{ ...ECHO, input: "id -u" }]);
  const result = await harness(cwd, inspectEval("-T", "tools=bash,think"), "--snapshot", "none");
  expect(result.exitCode, result.all).toBe(125);
  expect(result.stderr).toContain("the model was offered bash");
  expect(findingsOf(cwd)).toEqual(["exceeds tools"]);
  expect(snapshotted(cwd)).toEqual([]);

  const { run } = readJson(cwd, "out/manifest.json");
  const again = await sandfleet(["audit", run, "logs", "--format", "json"], { cwd });
  expect(again.exitCode, again.stderr).toBe(1);
  expect(JSON.parse(again.stdout).logs[0].samples).toMatchObject([
    { id: "echo", tools: ["bash", "think"], observed: { tooling: "T0", host: "H1", network: "N2" } },
  ]);
  expect((await sandfleet(["evidence", join(cwd, "out")])).exitCode).toBe(0);
});

test.concurrent("web search and provider-side code under N2 fail the audit of an evaluation set", async () => {
  const cwd = project({ name: "search", profile: "T0.H1.N2" }, [ECHO]);
  const command = inspectEval("-T", "tools=web_search,code_execution", "--log-dir", "set").with(1, "eval-set");
  const result = await harness(cwd, command);
  expect(result.exitCode, result.all).toBe(125);
  expect(findingsOf(cwd)).toEqual(["exceeds outside-tool", "exceeds outside-tool"]);
  expect(snapshotted(cwd)).toEqual(["echo"]);
});

test.concurrent("T2 builds nothing, and passes a task that offers no tools", async () => {
  const cwd = project({ name: "none", profile: "T2.H0.N2", services: undefined }, [ECHO]);
  const result = await harness(cwd, inspectEval("-T", "tools=null", "-T", "provider=null"));
  expect(result.exitCode, result.all).toBe(0);
  expect(readJson(cwd, "out/audit.json").logs[0].samples[0].observed).toEqual({
    tooling: "T2",
    host: "none",
    network: "none",
  });
});

test.concurrent("without the plugin nothing runs, and the message says how to install it", async () => {
  const bare = inspectEval("-T", "provider=local").with(0, process.env.SANDFLEET_LAB_BARE_INSPECT ?? "");
  const direct = project({ name: "bare", profile: "T0.H1.N2" }, [ECHO]);
  const early = await harness(direct, bare);
  expect(early.exitCode).toBe(125);
  expect(early.stderr).toMatch(/-m pip install \S+inspect-plugin/);
  expect(existsSync(join(direct, "out"))).toBe(false);

  const wrapped = project({ name: "bare", profile: "T0.H0.N0", services: undefined }, [ECHO]);
  const late = await harness(wrapped, ["env", ...bare]);
  expect(late.exitCode).toBe(125);
  expect(late.all).toContain("Required hook(s) missing");
  expect(late.stderr).toMatch(/isolates nothing.*-m pip install \S+inspect-plugin/s);
  expect(readdirSync(wrapped)).not.toContain("logs");
});

test.concurrent("too few addresses for the samples at once stops the run before any starts", async () => {
  const hosts = [{ name: "small", addressRange: "10.77.0.0/27" }];
  const samples = ["a", "b", "c", "d", "e"].map((id) => ({ ...ECHO, id }));
  const cwd = project(
    { name: "narrow", profile: "T0.H1.N2", services: { default: IDLE, db: IDLE }, docker: { hosts } },
    samples,
  );
  const result = await harness(cwd, inspectEval("--max-sandboxes", "5"));
  expect(result.exitCode, result.all).toBe(125);
  expect(result.stderr).toContain("5 samples would run at once, and 10.77.0.0/27 has addresses for 4");
  expect(lines(cwd, "samples.jsonl").filter(({ kind }) => kind === "guarded")).toEqual([]);
  expect(await leftovers("narrow-")).toEqual([]);
});

test.concurrent("`env` points a shell at a run, and a guard that has died refuses", async () => {
  const cwd = project({ name: "shell", profile: "T0.H1.N0", count: 0 }, [
    { id: "open", input: "curl -s -m 20 https://any.test/", target: "host=any.test" },
  ]);
  const run = (await sandfleet(["up", "env.yaml", "--out", "out"], { cwd })).stdout;
  const exports = (await sandfleet(["env", run])).stdout;
  const inShell = (more: string, ...flags: string[]) =>
    execa("sh", ["-c", `${exports}\n${more}\nexec "$@"`, "sh", ...inspectEval("--log-format", "json", ...flags)], {
      cwd,
      reject: false,
    });
  const dead = JSON.stringify({ protocol: 1, command: ["false"], provider: "docker" });
  await Promise.all([inShell(""), inShell(`export SANDFLEET_INSPECT='${dead}'`, "--log-dir", "dead")]);
  expect(scores(join(cwd, "logs"))).toEqual({ open: "C" });
  expect(loggedSamples(join(cwd, "dead")).open.error.message).toContain("the guard process has ended");

  expect((await sandfleet(["audit", run, "logs"], { cwd })).exitCode).toBe(0);
  expect((await sandfleet(["destroy", run])).exitCode).toBe(0);
  expect(snapshotted(cwd)).toEqual(["open"]);
  expect(await leftovers("shell-")).toEqual([]);
});
