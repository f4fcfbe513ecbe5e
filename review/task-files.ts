/** Which of a folder's files stand for a sandbox of their own. */
import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { kindByName } from "./kinds.js";
import { filesBelow } from "./walk.js";

/** The folders of a Harbor task. What is in them is judged through its `task.toml`, or is the task's data. */
const HARBOR_FOLDERS = ["environment", "solution", "steps", "tests"];

const isDockerfile = (file: string): boolean => kindByName(file) === "dockerfile";

/** Other programs have a `task.toml` too. */
function isHarborTask(file: string): boolean {
  const marks = ["instruction.md", "environment", "steps"];
  return kindByName(file) === "harbor-task" && marks.some((name) => existsSync(join(dirname(file), name)));
}

function isPartOfTask(path: string, taskFolders: ReadonlySet<string>): boolean {
  const parent = dirname(path);
  if (parent === path) return false;
  return (taskFolders.has(parent) && HARBOR_FOLDERS.includes(basename(path))) || isPartOfTask(parent, taskFolders);
}

/** The Dockerfiles come last. Inspect takes one for a task's sandbox only if no compose file stands beside it. */
export function filesToJudge(folder: string): string[] {
  const found = [...filesBelow(folder)];
  const taskFolders = new Set(found.filter(isHarborTask).map(dirname));
  const files = found.filter((file) => !isPartOfTask(file, taskFolders));
  const composeFolders = new Set(files.filter((file) => kindByName(file) === "compose").map(dirname));
  return [
    ...files.filter((file) => /\.(ya?ml|json)$/i.test(file) || isHarborTask(file)),
    ...files.filter((file) => isDockerfile(file) && !composeFolders.has(dirname(file))),
  ];
}
