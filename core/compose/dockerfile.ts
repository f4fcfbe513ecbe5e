/** A task that has only a Dockerfile, as the compose file that Inspect writes for it. */
import { basename, dirname, parse, resolve } from "node:path";
import type { Workspace } from "../document.js";
import { InputError } from "../errors.js";
import { child, fieldsOf } from "./node.js";
import { type Project, type ProjectOptions, projectOf } from "./project.js";

/** The names that Inspect takes for one: `Dockerfile`, `Dockerfile.gpu` and `agent.Dockerfile`. */
export function isDockerfile(file: string): boolean {
  const { name, ext } = parse(file);
  return name === "Dockerfile" || ext === ".Dockerfile";
}

export function dockerfileProject(file: string, workspace: Workspace, options?: ProjectOptions): Project {
  const text = workspace.read(file);
  if (text === undefined) throw new InputError({ file, message: "no such file", fix: "Check the path." });
  if (!/^[ \t]*FROM\s/im.test(text)) {
    throw new InputError({
      file,
      message: "the Dockerfile has no FROM line",
      fix: "Name the image that it starts from.",
    });
  }
  const build = { context: ".", dockerfile: basename(file).replaceAll("$", () => "$$") };
  const service = { build, command: ["tail", "-f", "/dev/null"], init: true, network_mode: "none" };
  const document = { value: { services: { default: service } }, locate: () => ({ file }) };
  return projectOf([document], resolve(dirname(file), "compose.yaml"), workspace, options);
}

/** The Dockerfiles that a project's services are built from. */
export function dockerfilesOf({ root }: Project): string[] {
  return [...fieldsOf(child(root, "services")).values()].flatMap((service) => {
    const context = child(service, "build", "context")?.value;
    const name = child(service, "build", "dockerfile")?.value ?? "Dockerfile";
    return typeof context === "string" && typeof name === "string" ? resolve(context, name) : [];
  });
}
