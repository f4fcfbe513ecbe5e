/** The one compose reader: variables, `.env`, `include`, `extends` and `env_file`, as Docker Compose reads them. */
import { basename, dirname, isAbsolute, join, relative, resolve } from "node:path";
import { LIMITS, type Path, parseSources, type SourceDocument, type Workspace } from "../document.js";
import { InputError } from "../errors.js";
import { inherit, parseDotenv, variableOf } from "./dotenv.js";
import { asList, isRemote, longForm } from "./long-form.js";
import { merge, settled } from "./merge.js";
import { child, descendants, type Fields, fieldsOf, flagOf, itemsOf, type Node, refuse, textOf } from "./node.js";
import { interpolate, processScope, type Scope, withDefaults } from "./variables.js";

export const MOST_FILES = 500;

/** Something that a review cannot read, such as a file whose name is a variable. */
export interface Gap {
  node: Node;
  cause: string;
  /** An `env_file` can add variables and nothing else. */
  onlyVariables?: boolean;
}

export interface Project {
  /** In long form, with `include`, `extends` and `env_file` worked in. */
  root: Node;
  folder: string;
  scope: Scope;
  gaps: Gap[];
}

export interface ProjectOptions {
  /** Leave open what the files do not settle, where a run would take the process's variables or fail. */
  isReview?: boolean;
}

function treeOf(document: SourceDocument, scope: Scope, value = document.value, path: Path = []): Node {
  const node: Node = {
    value: null,
    at: document.locate(path),
    path: path.join("."),
    from: undefined,
    tag: document.tagAt?.(path),
  };
  const below = (item: unknown, step: string | number): Node => treeOf(document, scope, item ?? null, [...path, step]);
  if (typeof value === "string") ({ text: node.value, from: node.from } = interpolate(value, scope, node.at));
  else if (typeof value !== "object" || value === null) node.value = (value ?? null) as Node["value"];
  else if (Array.isArray(value)) node.value = value.map(below);
  else node.value = new Map(Object.entries(value).map(([key, item]) => [key, below(item, key)]));
  return node;
}

class Reader {
  readonly gaps: Gap[] = [];
  private files = 0;
  private inherited = 0;
  private readonly bases = new Map<Scope, Map<string, Node>>();

  constructor(
    private readonly workspace: Workspace,
    private readonly isAbsolute: boolean,
  ) {}

  /** Messages name every file in the way that the first one was named. */
  private shown(file: string): string {
    return this.isAbsolute ? file : relative(".", file);
  }

  /** The text of the file that a node names. In a review, one that cannot be read is a gap. */
  private read(node: Node, file: string, scope: Scope, onlyVariables = false): string | undefined {
    if (++this.files > MOST_FILES) refuse(node, `leads to more than ${MOST_FILES} files`, "Use fewer files.");
    const [variable] = node.from?.open ?? [];
    if (variable)
      this.gaps.push({ node, cause: `names a file that the variable ${variable} can change`, onlyVariables });
    if (node.from?.blank.length && scope.isReview) return undefined;
    const isLocal = !isRemote(textOf(node));
    const text = isLocal ? this.workspace.read(this.shown(file)) : undefined;
    if (text !== undefined) return text;
    const cause = isLocal ? "names a file that does not exist" : "names a remote file";
    if (!scope.isReview) refuse(node, cause, "Put the file beside this one, and give its path.");
    if (!variable) this.gaps.push({ node, cause, onlyVariables });
    return undefined;
  }

  /** Adds the given variable files, or else the folder's `.env`. */
  withDotenv(outer: Scope, folder: string, named: Node[] = []): Scope {
    const variables = new Map<string, ReturnType<typeof variableOf>>();
    const scope = withDefaults(outer, variables, this.workspace);
    for (const node of named.length > 0 ? named : [undefined]) {
      const file = resolve(folder, node ? textOf(node) : ".env");
      const text = node ? this.read(node, file, outer) : this.optional(file);
      for (const [name, field] of parseDotenv(text ?? "", this.shown(file), outer))
        variables.set(name, variableOf(field));
    }
    return scope;
  }

  /** Python projects often have a folder named `.env`, which Compose passes over. */
  private optional(file: string): string | undefined {
    try {
      return this.workspace.read(this.shown(file));
    } catch (error) {
      if (error instanceof InputError && error.problems[0]?.message === "this is not a file") return undefined;
      throw error;
    }
  }

  /** Documents laid over one another, each with its own `include` and `extends` worked in first. */
  model(
    documents: readonly SourceDocument[],
    folder: string,
    scope: Scope,
    trail: readonly string[],
  ): Node | undefined {
    let model: Node | undefined;
    for (const document of documents) {
      const own = longForm(treeOf(document, scope), folder);
      const services = fieldsOf(child(own, "services"));
      for (const [name, service] of services) {
        if (service.tag !== "!reset") services.set(name, this.extended(service, services, scope, []));
      }
      // Where two included files define the same thing, the first has the last word.
      for (const entry of itemsOf(child(own, "include")).toReversed()) {
        const included = this.included(entry, folder, scope, trail);
        if (included) model = merge(model, settled(included));
      }
      fieldsOf(own).delete("include");
      model = merge(model, own);
    }
    for (const service of fieldsOf(child(model, "services")).values()) this.settleVariables(service, scope, folder);
    return model;
  }

  private included(entry: Node, folder: string, outer: Scope, trail: readonly string[]): Node | undefined {
    const paths = itemsOf(asList(child(entry, "path") ?? refuse(entry, "has no `path`", "Name the file to include.")));
    const files = paths.map((path) => resolve(folder, textOf(path)));
    if (files.some((file) => trail.includes(file))) refuse(entry, "leads back to itself", "Break the cycle.");
    const [directory, named] = [child(entry, "project_directory"), child(entry, "env_file")];
    if (directory?.from?.open.length)
      this.gaps.push({ node: directory, cause: "is a folder that a variable can change" });
    const home = directory ? resolve(folder, textOf(directory)) : dirname(files[0] ?? folder);
    const scope = named ? this.withDotenv(outer, folder, itemsOf(asList(named))) : this.withDotenv(outer, home);
    const documents = paths.flatMap((path, index) => {
      const file = files[index] as string;
      return parseSources(this.read(path, file, outer) ?? "", this.shown(file));
    });
    const model = this.model(documents, home, scope, [...trail, ...files]);
    fieldsOf(model).delete("name");
    return model;
  }

  private baseFile(file: Node, scope: Scope): Node | undefined {
    const path = textOf(file);
    const known = this.bases.get(scope) ?? new Map<string, Node>();
    this.bases.set(scope, known);
    if (!known.has(path) || file.from?.open.length) {
      for (const document of parseSources(this.read(file, path, scope) ?? "", this.shown(path))) {
        const own = longForm(treeOf(document, scope), dirname(path));
        known.set(path, known.has(path) ? merge(known.get(path), own) : own);
      }
    }
    return known.get(path);
  }

  private extended(service: Node, siblings: Fields, scope: Scope, trail: readonly Node[]): Node {
    const reference = child(service, "extends");
    if (!reference) return service;
    if (trail.includes(service) || trail.length > LIMITS.depth)
      refuse(reference, "leads back to itself", "Break the cycle.");
    const name = child(reference, "service") ?? refuse(reference, "has no `service`", "Name the service to extend.");
    const file = child(reference, "file");
    const other = file && this.baseFile(file, scope);
    const services = file ? fieldsOf(child(other, "services")) : siblings;
    const base = services.get(textOf(name));
    const [variable] = name.from?.open ?? [];
    if (variable) this.gaps.push({ node: name, cause: `names a service that the variable ${variable} can change` });
    else if (!base && (!file || other)) refuse(name, "names a service that does not exist", "Correct the name.");

    const inherited = base && this.extended(base, services, scope, [...trail, service]);
    if (inherited && !file?.from?.open.length) services.set(textOf(name), inherited);
    this.inherited += inherited ? descendants(inherited).length : 0;
    if (this.inherited > LIMITS.aliasedValues) refuse(reference, "copies too many values", "Extend smaller services.");
    const merged = merge(inherited && settled(inherited), service);
    fieldsOf(merged).delete("extends");
    return merged;
  }

  /** Works `env_file` into `environment`, fills in variables that have only a name, and gives a build its context. */
  private settleVariables(service: Node, scope: Scope, folder: string): void {
    const variables: Fields = new Map();
    for (const entry of itemsOf(child(service, "env_file"))) {
      const path = child(entry, "path") ?? refuse(entry, "has no `path`", "Name the file.");
      const required = child(entry, "required");
      if (child(entry, "format"))
        refuse(entry, "has a `format`, which is not supported", "Use the usual NAME=value form.");
      if (required && !flagOf(required) && this.optional(textOf(path)) === undefined) continue;
      const text = this.read(path, textOf(path), scope, true) ?? "";
      for (const pair of parseDotenv(text, this.shown(textOf(path)), scope)) variables.set(...pair);
    }
    const filled = (node: Node | undefined): [string, Node][] =>
      [...fieldsOf(node)].map(([name, field]) => [
        name,
        field.value === null && !field.from ? inherit(field, name, scope) : field,
      ]);

    const fields = fieldsOf(service);
    const environment = child(service, "environment") ?? child(service, "env_file");
    if (environment) {
      fields.set("environment", {
        ...environment,
        value: new Map([...variables, ...filled(child(service, "environment"))]),
      });
    }
    fields.delete("env_file");
    const build = child(service, "build");
    if (!build) return;
    const [args, parts] = [child(build, "args"), new Map(fieldsOf(build))];
    if (args) parts.set("args", { ...args, value: new Map(filled(args)) });
    if (!child(build, "context")) parts.set("context", { ...build, value: folder });
    fields.set("build", { ...build, value: parts });
  }
}

/** The project that these documents make together. `file` is the first one's, and decides where paths start. */
export function projectOf(
  documents: readonly SourceDocument[],
  file: string,
  workspace: Workspace,
  { isReview = false }: ProjectOptions = {},
): Project {
  const folder = resolve(dirname(file));
  const reader = new Reader(workspace, isAbsolute(file));
  const outer = reader.withDotenv(processScope(workspace, isReview), folder);
  const projectName = basename(folder)
    .toLowerCase()
    .replace(/[^a-z0-9_-]/g, "");
  const scope: Scope = {
    ...outer,
    lookup(name) {
      const variable = outer.lookup(name);
      return name === "COMPOSE_PROJECT_NAME" ? { ...variable, value: variable.value ?? projectName } : variable;
    },
  };
  const root = reader.model(documents, folder, scope, [join(folder, basename(file))]);
  if (!root || (fieldsOf(child(root, "services")).size === 0 && reader.gaps.length === 0)) {
    throw new InputError({ file, message: "the compose file has no services", fix: "Add one under `services`." });
  }
  return { root, folder, scope, gaps: reader.gaps };
}

export function readProject(file: string, workspace: Workspace, options?: ProjectOptions): Project {
  const text = workspace.read(file);
  if (text === undefined) throw new InputError({ file, message: "no such file", fix: "Check the path." });
  return projectOf(parseSources(text, file), file, workspace, options);
}
