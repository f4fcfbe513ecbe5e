/** The projects that `docker compose up` may make of one file, by what lies beside it. */
import { basename, dirname, join, resolve } from "node:path";
import { type Node, textOf } from "../core/compose/node.js";
import { type Project, projectOf } from "../core/compose/project.js";
import { parseSources, type SourceDocument, type Workspace } from "../core/document.js";

/** Variables by which a `.env` makes Compose take its variables from somewhere else. */
const OTHER_VARIABLE_FILES = ["COMPOSE_ENV_FILES", "COMPOSE_DISABLE_ENV_FILE"];

const hasDefaultName = (file: string): boolean => /^(docker-)?compose\.ya?ml$/.test(basename(file));

/** The files that `docker compose up` lays over this one unasked. Inspect, which names its file, does not. */
export function overridesOf(file: string): string[] {
  if (!hasDefaultName(file)) return [];
  return ["compose", "docker-compose"].flatMap((stem) =>
    ["yaml", "yml"].map((end) => join(dirname(file), `${stem}.override.${end}`)),
  );
}

/** The project of the files that COMPOSE_FILE in `.env` lists. If that cannot be read, `alone` gets a gap. */
function listedProject(file: string, alone: Project, node: Node, workspace: Workspace): Project[] {
  const separator = alone.dotenv.get("COMPOSE_PATH_SEPARATOR");
  const names = textOf(node).split((separator && textOf(separator)) || ":");
  const files = names.map((name) => resolve(alone.folder, name));
  if (!hasDefaultName(file) && !files.includes(resolve(file))) return [];

  const gap = (cause: string): Project[] => {
    alone.gaps.push({ node, cause });
    return [];
  };
  if ([node, separator].some((part) => part?.from?.open.length)) return gap("lists files that a variable can change");
  // The first file's folder is the project's, and its own `.env` would be read too.
  if (dirname(files[0] ?? "") !== alone.folder) return gap("starts with a file of another folder");
  if (names.some((name) => name.startsWith("/"))) return gap("lists a file of the machine that runs it");
  const documents: SourceDocument[] = [];
  for (const name of names) {
    const listed = join(dirname(file), name);
    const text = workspace.read(listed);
    if (text === undefined) return gap("lists a file that does not exist");
    documents.push(...parseSources(text, listed));
  }
  return [projectOf(documents, join(dirname(file), names[0] ?? ""), workspace, { isReview: true })];
}

export function composeProjects(file: string, documents: SourceDocument[], workspace: Workspace): Project[] {
  const alone = projectOf(documents, file, workspace, { isReview: true });
  const overridden = overridesOf(file).flatMap((other) => {
    const text = workspace.read(other);
    if (text === undefined) return [];
    return [projectOf([...documents, ...parseSources(text, other)], file, workspace, { isReview: true })];
  });
  const setting = (name: string): Node | undefined => {
    const node = alone.dotenv.get(name);
    return node && (node.value || node.from?.open.length) ? node : undefined;
  };
  for (const node of OTHER_VARIABLE_FILES.flatMap((name) => setting(name) ?? []))
    alone.gaps.push({ node, cause: "changes which files Compose takes variables from" });
  const listed = setting("COMPOSE_FILE");
  return [alone, ...overridden, ...(listed ? listedProject(file, alone, listed, workspace) : [])];
}
