import { expect, test } from "vitest";
import { sandfleet, scratch } from "../../support/cli.js";

const OPEN = { services: { default: { image: "example:1" } } };
const environment = (more: object) => ({ version: 1, name: "under", profile: "T0.H1.N1", count: 0, ...more });
const FILES = {
  "profile.yaml": environment({ samples: { network: "profile" } }),
  "strict.yaml": environment({}),
  "vm.yaml": environment({ profile: "T0.H0.N0" }),
  "tasks/open/compose.yaml": OPEN,
  "tasks/open/Dockerfile": "FROM beside-a-compose-file\n",
  "tasks/built/compose.yaml": { services: { default: { build: "image" } } },
  "tasks/built/image/Dockerfile": "FROM built-by-a-compose-file\n",
  "tasks/each/compose.yaml": { services: { default: { image: "${SAMPLE_METADATA_IMAGE}" } } },
  "tasks/bare/Dockerfile": "FROM example:1\n",
  "tasks/chart/values.yaml": { allowDomains: ["example.org"] },
  "tasks/data.yaml": "!include ../other.yaml\n",
  "bad/privileged.compose.yaml": "services:\n  default:\n    image: a\n    privileged: true\n",
  "bad/unbuildable.compose.yaml": "services:\n  default:\n    image: a\n    uts: host\n",
};

async function check(...args: string[]) {
  return sandfleet(["check", ...args], { cwd: scratch(FILES) });
}

test.concurrent("--under admits a folder's tasks, and lists each one's changes", async () => {
  const { exitCode, stdout } = await check("tasks", "--under", "profile.yaml", "--format", "json");
  const { results, skipped } = JSON.parse(stdout);
  expect(exitCode).toBe(0);
  expect(results.map(({ file, kind }) => `${kind} ${file}`)).toEqual([
    "compose tasks/built/compose.yaml",
    "compose tasks/each/compose.yaml",
    "compose tasks/open/compose.yaml",
    "dockerfile tasks/bare/Dockerfile",
  ]);
  expect(skipped).toEqual(["tasks/chart/values.yaml", "tasks/data.yaml"]);
  expect(results[2].changes).toContainEqual(expect.objectContaining({ kind: "privileges", values: ["NET_RAW"] }));
});

test.concurrent("--under refuses with the line and the fix, and tallies", async () => {
  const [strict, bad] = await Promise.all([
    check("tasks", "--under", "strict.yaml"),
    check("bad", "--under", "profile.yaml"),
  ]);
  expect([strict.exitCode, bad.exitCode]).toEqual([1, 1]);
  expect(strict.stdout).toContain("samples.network");
  expect(strict.stdout).toMatch(/3 files: docker-network-internal\n\n4 files: 1 admitted, 3 refused/);
  expect(bad.stdout).toMatch(/privileged.compose.yaml:4: exceeds \[docker-no-privileged\]/);
  expect(bad.stdout).toMatch(/unbuildable.compose.yaml:4: unproven \[task-buildable\]/);
});

test.concurrent.each([
  [["tasks", "--under", "missing.yaml"], "no such file"],
  [["tasks", "--under", "vm.yaml"], "no sandbox is made from a task's own files"],
  [["tasks/chart/values.yaml", "--under", "profile.yaml"], "no task on docker"],
  [["tasks", "--under", "profile.yaml", "--profile", "T0.H1.N2"], "cannot be used with"],
])("check %j is an error", async (args, message) => {
  const { exitCode, stderr } = await check(...args);
  expect([exitCode, stderr]).toEqual([2, expect.stringContaining(message)]);
});

test.concurrent("plain check reads a Dockerfile task, and gives advice that many files share once", async () => {
  const { stdout } = await check("tasks", "--profile", "T0.H1.N2");
  expect(stdout).toContain("tasks/bare/Dockerfile (dockerfile): within T0.H1.N2");
  expect(stdout.match(/.*\[docker-security-options\]/g)).toEqual([expect.stringContaining("4 files, such as")]);
  expect(stdout).toContain("3 files: docker-network-internal");
});
