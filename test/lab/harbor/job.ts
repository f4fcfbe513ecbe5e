import { readdirSync } from "node:fs";
import { join } from "node:path";
import { scratch } from "../../support/cli.js";
import { IMAGE, readJson } from "../../support/lab.js";

export interface Task {
  /** The rest of `task.toml`, after `[environment]`. */
  settings?: string;
  /** What the oracle agent runs. */
  solve?: string;
  /** The reward is 1 if this succeeds. */
  test?: string;
  /** The files of `environment/`. */
  files?: Record<string, string | object>;
}

export const DOCKERFILE = { Dockerfile: `FROM ${IMAGE}\nWORKDIR /app\n` };

/** A folder with an environment file, and ordinary Harbor tasks in `tasks`. */
export function project(environment: object, tasks: Record<string, Task>) {
  const files = Object.entries(tasks).flatMap(([name, task]) => {
    const { settings = "", solve = "echo done >out.txt", test = "grep -q done out.txt", files = DOCKERFILE } = task;
    const own = {
      "task.toml": `version = "1.0"\n[environment]\ncpus = 1\nmemory_mb = 1024\n${settings}\n`,
      "instruction.md": "Do it.\n",
      "solution/solve.sh": `#!/bin/bash\n${solve}\n`,
      "tests/test.sh": `#!/bin/bash\nif ${test}; then echo 1; else echo 0; fi >/logs/verifier/reward.txt\n`,
      ...Object.fromEntries(Object.entries(files).map(([file, content]) => [`environment/${file}`, content])),
    };
    return Object.entries(own).map(([file, content]) => [`tasks/${name}/${file}`, content]);
  });
  return scratch({ "env.yaml": { version: 1, count: 0, ...environment }, ...Object.fromEntries(files) });
}

export const HARBOR_RUN = ["harbor", "run", "--path", "tasks", "--agent", "oracle", "--job-name", "job", "--quiet"];

/** Each trial's `result.json`, by task. */
export function results(cwd: string) {
  const job = join(cwd, "jobs/job");
  const trials = readdirSync(job).filter((name) => name.includes("__"));
  return Object.fromEntries(trials.map((trial) => [trial.split("__")[0], readJson(job, trial, "result.json")]));
}

export function rewards(cwd: string) {
  const entries = Object.entries(results(cwd));
  return Object.fromEntries(
    entries.map(([task, result]) => [
      task,
      result.verifier_result?.rewards.reward ?? result.exception_info.exception_message,
    ]),
  );
}
