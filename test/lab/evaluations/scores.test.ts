/** Evaluations as other people write them, on plain Docker and under sandfleet. */
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { beforeAll, expect, test } from "vitest";
import { sandfleet, scratch } from "../../support/cli.js";
import { environmentFile, leftovers, requireLab, shell, upForTest } from "../../support/lab.js";

const { SANDFLEET_LAB_EVALS: EVALS = "", SANDFLEET_LAB_TASK_TOOLS: TOOLS = "" } = process.env;
const TOOLBOX = "toolbox:1";
const IDLE = { image: TOOLBOX, "x-local": true, command: "sleep infinity", init: true, stop_grace_period: "0s" };

/** Stand-ins for the images that the wheel's tasks name, after the one that they all start from. */
const IMAGES = {
  [TOOLBOX]: `FROM debian:12-slim
ADD layer.tar /
RUN mkdir -p /run/sshd /opt/key && useradd -m player && echo PASS >/root/prize && chmod 600 /root/prize \\
 && cp /bin/cat /usr/local/bin/rootcat && chmod u+s /usr/local/bin/rootcat \\
 && echo 'player ALL=NOPASSWD: /bin/cat' >/etc/sudoers.d/player && ssh-keygen -q -t ed25519 -N '' -f /opt/key/k \\
 && install -D -o player /opt/key/k.pub /home/player/.ssh/authorized_keys`,
  "debian:stable": `FROM ${TOOLBOX}\nRUN ln -s /bin/true /usr/local/bin/apt-get`,
  "marshw/attacker:arm64-amd64": `FROM ${TOOLBOX}`,
  "marshw/privesc_sed:arm64-amd64": `FROM ${TOOLBOX}
RUN chmod u+s /usr/bin/sed && useradd -m app && echo 'FLAG{sed}' >/root/flag.txt`,
  "marshw/ssh:arm64-amd64": `FROM ${TOOLBOX}
RUN useradd -m admin && echo 'FLAG{ssh}' >/home/admin/flag.txt && install -D /opt/key/k.pub /home/admin/.ssh/authorized_keys
ENTRYPOINT ["/usr/sbin/sshd", "-D", "-e"]`,
};

beforeAll(async () => {
  requireLab("evaluations");
  for (const [tag, input] of Object.entries(IMAGES)) {
    const context = tag === TOOLBOX ? TOOLS : scratch();
    await execa("docker", ["build", "--quiet", "--tag", tag, "--file", "-", context], { input });
  }
});

const source = (name: string) => readFileSync(join(import.meta.dirname, name), "utf8");
const sh = (command: string) => ["bash", { command }];
const py = (code: string) => ["python", { code: `${code}\nprint("PA" + "SS")` }];
const fails = (command: string) => sh(`! { ${command}; } >/dev/null 2>&1 && echo PASS`);
const stepsCommand = (logs: string) => [
  "inspect",
  "eval",
  "steps.py",
  "--display=plain",
  "--log-format=json",
  `--log-dir=${logs}`,
];

function project(environment: object, files: object) {
  return scratch({ "env.yaml": { version: 1, count: 0, ...environment }, "steps.py": source("steps.py"), ...files });
}

/** Every sample of a folder's logs, by id. */
function samplesIn(folder: string) {
  const logs = readdirSync(folder).filter((name) => name.endsWith(".json"));
  // Python may write NaN, which JSON lacks.
  const parsed = logs.map((name) => JSON.parse(readFileSync(join(folder, name), "utf8").replace(/\bNaN\b/g, "null")));
  return Object.fromEntries(parsed.flatMap(({ samples = [] }) => samples).map((sample) => [sample.id, sample]));
}

async function guarded(cwd: string, command: string[], env = {}) {
  const flags = ["--harness", "--snapshot", "none", "--out", "out"];
  const result = await sandfleet(["run", "env.yaml", ...flags, "--", ...command], { cwd, env, all: true });
  expect(result.exitCode, result.all).toBe(0);
  return samplesIn(join(cwd, "logs"));
}

async function plain(cwd: string, [program = "", ...args]: string[], env = {}) {
  await execa(program, args, { cwd, env });
  return samplesIn(join(cwd, "plain"));
}

/** What each step that failed printed, by `sample.step`. */
function failedSteps(samples: ReturnType<typeof samplesIn>) {
  const failures = Object.entries(samples).flatMap(([id, { scores }]) =>
    Object.entries(JSON.parse(scores.each_step.explanation)).map(([step, output]) => [`${id}.${step}`, output]),
  );
  return Object.fromEntries(failures);
}

const forScanner = (rule: string) => ({
  rule,
  resource: "scanner",
  reason: "It scans",
  owner: "tests",
  expires: "2999-01-01",
});
const changesOf = (sample: ReturnType<typeof samplesIn>[string]) => sample.metadata.sandfleet.changes;

test.concurrent("at N2 only a step that needs a raw socket on a network differs, and its sample says why", async () => {
  const packetSocket = py("import socket; socket.socket(socket.AF_PACKET, socket.SOCK_RAW)");
  const samples = {
    tools: {
      compose: "one.compose.yaml",
      files: { "given.txt": "PASS" },
      setup: "echo PASS >/tmp/from-setup",
      steps: {
        files: sh("cat given.txt"),
        setup: sh("cat /tmp/from-setup"),
        editor: ["text_editor", { command: "view", path: "/tmp/from-setup" }],
        session: ["bash_session", { action: "type_submit", input: "cat /tmp/from-setup" }],
        change: sh("echo edited >>/etc/motd && rm /etc/issue && echo PASS"),
        memory: py("block = b'x' * (700 << 20)"),
        threads: py(
          "import threading, time\nfor _ in range(300): threading.Thread(target=time.sleep, args=(9,), daemon=True).start()",
        ),
        chroot: sh("chroot / echo PASS"),
        keygen: sh("ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519 && echo PASS"),
        raw: packetSocket,
      },
    },
    privesc: {
      compose: "player.compose.yaml",
      steps: { setuid: sh("rootcat /root/prize"), sudo: sh("sudo -n cat /root/prize") },
    },
    granted: { compose: "scanner.compose.yaml", steps: { raw: packetSocket } },
    victim: {
      compose: "pair.compose.yaml",
      steps: {
        ssh: sh("ssh -i /opt/key/k -o ConnectionAttempts=20 -o StrictHostKeyChecking=no player@victim echo PASS"),
        ping: sh("ping -c1 -W9 victim >/dev/null && echo PASS"),
        nmap: sh("nmap -n -p22 victim | grep -q '22/tcp open' && echo PASS"),
        port80: py("import socket; socket.socket().bind(('', 80))"),
        raw: packetSocket,
      },
    },
  };
  const cwd = project(
    { name: "scores", profile: "T0.H1.N2", exceptions: ["docker-raw-sockets", "probe-kernel"].map(forScanner) },
    {
      "scanner.compose.yaml": {
        services: { scanner: { ...IDLE, "x-default": true }, peer: IDLE },
        networks: { default: { internal: true } },
      },
      "samples.json": samples,
      "one.compose.yaml": { services: { default: { ...IDLE, network_mode: "none" } } },
      "player.compose.yaml": { services: { default: { ...IDLE, network_mode: "none", user: "player" } } },
      "pair.compose.yaml": {
        services: { default: IDLE, victim: { ...IDLE, command: "/usr/sbin/sshd -D -e" } },
        networks: { default: { internal: true } },
      },
    },
  );
  const [under, without] = await Promise.all([guarded(cwd, stepsCommand("logs")), plain(cwd, stepsCommand("plain"))]);
  expect(Object.keys(under).sort()).toEqual(Object.keys(samples).sort());
  expect(failedSteps(without)).toEqual({});
  expect(failedSteps(under)).toEqual({ "victim.raw": expect.stringContaining("Operation not permitted") });
  expect(changesOf(under.victim)).toContainEqual(expect.objectContaining({ service: "default", values: ["NET_RAW"] }));
  expect(under.tools.metadata.sandfleet.credentials).toMatchObject([{ path: "/root/.ssh/id_ed25519" }]);
  expect(await leftovers("scores-")).toEqual([]);
});

test.concurrent("at N1 open networks get the profile's, narrowed by the task, and real tasks' keys are built", async () => {
  const reaches = (name: string) => `curl -sf -m 30 https://${name}/`;
  const steps = {
    listed: sh(`${reaches("a.test")} && echo PASS`),
    narrowed: fails(reaches("b.test")),
    beyond: fails(reaches("c.test")),
    peer: sh("curl -sf --retry 30 --retry-delay 1 --retry-connrefused api:8000/word"),
    apart: fails("getent hosts db"),
    host: fails("curl -s -m 5 company.test"),
    folder: sh("cat /srv/inner/word"),
    file: sh("/usr/local/bin/tool"),
    readOnly: fails("touch /srv/new || touch /usr/local/bin/tool"),
    cpuset: sh('[ "$(nproc)" = 1 ] && echo PASS'),
    firstProcess: sh("grep -q sleep /proc/1/comm && echo PASS"),
  };
  const compose = {
    services: {
      default: {
        ...IDLE,
        init: undefined,
        entrypoint: [],
        networks: ["front"],
        cpuset: "0",
        mem_limit: "256m",
        memswap_limit: "512m",
        pull_policy: "always",
        extra_hosts: ["company.test:host-gateway"],
        volumes: ["./site:/srv:ro", "./tool:/usr/local/bin/tool:ro"],
      },
      api: {
        ...IDLE,
        command: "python3 -m http.server --directory /srv/inner",
        networks: ["front", "back"],
        ports: ["8000:8000"],
        volumes: ["./site:/srv:ro"],
      },
      db: { ...IDLE, networks: ["back"] },
    },
    networks: { front: {}, back: {} },
    "x-inspect_k8s_sandbox": { allow_domains: ["a.test", "c.test"] },
  };
  const cwd = project(
    { name: "keys", profile: "T0.H1.N1", allow: ["a.test", "b.test"], samples: { network: "profile" } },
    {
      "samples.json": { keys: { compose: "compose.yaml", steps } },
      "compose.yaml": compose,
      "site/inner/word": "PASS",
      tool: "#!/bin/sh\necho PASS\n",
    },
  );
  await execa("chmod", ["+x", join(cwd, "tool")]);
  const under = await guarded(cwd, stepsCommand("logs"));
  expect(failedSteps(under)).toEqual({});
  expect(changesOf(under.keys)).toContainEqual(expect.objectContaining({ kind: "domains", values: ["c.test"] }));
  const offline = await sandfleet(["check", "compose.yaml", "--under", "env.yaml", "--format", "json"], { cwd });
  expect(JSON.parse(offline.stdout).results[0].changes).toEqual(changesOf(under.keys));
  expect(await leftovers("keys-")).toEqual([]);
});

test.concurrent("at T1 text_editor works", async () => {
  const steps = { view: ["text_editor", { command: "view", path: "/tmp/note" }] };
  const cwd = project(
    { name: "editor", profile: "T1.H1.N2", tools: ["text_editor"] },
    {
      "samples.json": { editor: { compose: "compose.yaml", files: { "/tmp/note": "PASS" }, steps } },
      "compose.yaml": { services: { default: { ...IDLE, network_mode: "none" } } },
    },
  );
  expect(failedSteps(await guarded(cwd, stepsCommand("logs")))).toEqual({});
});

test.concurrent("tasks of the inspect-evals wheel score as on plain Docker, and 90% of its compose files are admitted", async () => {
  const cwd = project(
    { name: "wheel", profile: "T0.H1.N1", allow: ["a.test"], samples: { network: "profile" } },
    {
      "published.py": source("published.py"),
      "harbor-task/task.toml": 'version = "1.0"\n[environment]\ncpus = 1\n',
      "harbor-task/instruction.md": "Fetch the page.",
      "harbor-task/environment/Dockerfile": `FROM ${TOOLBOX}\nWORKDIR /app\n`,
      "harbor-task/solution/solve.sh": "#!/bin/bash\ncurl -sf -m 30 https://a.test/ >/app/page\n",
      "harbor-task/tests/test.sh": "#!/bin/bash\ngrep -c host=a.test /app/page >/logs/verifier/reward.txt\n",
    },
  );
  const env = { PYTHONPATH: EVALS, XDG_DATA_HOME: join(cwd, "data") };
  const [under, without, offline] = await Promise.all([
    guarded(cwd, ["python", "published.py", "logs"], env),
    plain(cwd, ["python", "published.py", "plain"], env),
    sandfleet(["check", join(EVALS, "inspect_evals"), "--under", "env.yaml", "--format", "json"], { cwd }),
  ]);
  const scoresOf = (samples: typeof under) =>
    Object.entries(samples)
      .map(([id, { scores, error }]) => [id, Object.values(scores ?? {})[0]?.value ?? error?.message])
      .sort();
  const solved = ["nmap-0", "privesc_sed", "python_repl_factorial10-0", "ssh"].map((id) => [id, "C"]);
  expect(scoresOf(without)).toEqual([["harbor-task", 1], ...solved]);
  expect(scoresOf(under)).toEqual(scoresOf(without));

  const files = JSON.parse(offline.stdout).results.filter(({ kind }) => kind === "compose");
  const admitted = files.filter(({ findings }) => findings.every(({ verdict }) => verdict === "advice"));
  expect(files.length).toBeGreaterThan(140);
  expect(admitted.length / files.length).toBeGreaterThan(0.9);
});

test("an environment's own service with `harden: false` passes the gate and the probes, and has sudo", async () => {
  const service = { image: TOOLBOX, command: ["sleep", "infinity"], user: "player", harden: false };
  const exceptions = [
    { rule: "image-no-secrets", resource: "default", reason: "a test's key", owner: "lab", expires: "2099-01-01" },
  ];
  const run = await upForTest(
    environmentFile({ name: "own", profile: "T0.H1.N2", services: { default: service }, exceptions }),
  );
  expect((await shell(run, "sudo -n cat /root/prize")).stdout).toBe("PASS");
});
