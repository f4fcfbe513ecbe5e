/** The one compose reader: variables, `.env`, `include`, `extends` and `env_file`, as Docker Compose reads them. */
import { basename, dirname, isAbsolute, join, relative, resolve } from "node:path";
import { inDialect, LIMITS, NotAFileError, parseSources, type SourceDocument, type Workspace } from "../document.js";
import { InputError } from "../errors.js";
import { inherit, parseDotenv, variableOf } from "./dotenv.js";
import { type Layer, layerOf } from "./layer.js";
import { asList, isRemote, isRooted } from "./long-form.js";
import { clearedWithin, merge, without } from "./merge.js";
import { child, descendants, type Fields, fieldsOf, flagOf, itemsOf, type Node, refuse, textOf } from "./node.js";
import { interpolate, processScope, type Scope, withDefaults } from "./variables.js";

export const MOST_FILES = 500;

/** Something that a review cannot read, such as a file whose name is a variable. */
export interface Gap {
  node: Node;
  cause: string;
  /** An `env_file` can add variables and nothing else. */
  onlyVariables?: boolean;
  /** The file is an optional one of the project, and is not there now. */
  isOptional?: boolean;
}

export interface Project {
  /** In long form, with `include`, `extends` and `env_file` worked in. */
  root: Node;
  folder: string;
  scope: Scope;
  gaps: Gap[];
  /** What the `.env` beside the file sets. */
  dotenv: Fields;
}

export interface ProjectOptions {
  /** Leave open what the files do not settle, where a run would take the process's variables or fail. */
  isReview?: boolean;
  /** Variables that the harness itself sets, whatever the process and `.env` say. */
  fixedVariables?: Readonly<Record<string, string | undefined>>;
}

/** The sections that an included file gives. */
const IMPORTED = ["services", "networks", "volumes", "secrets", "configs", "models"];

export function isInside(folder: string, path: string): boolean {
  return isAbsolute(path) && !/^\.\.([\\/]|$)/.test(relative(folder, path));
}

/** Adds what an included file defines. Where both define a thing, the including file has the last word. */
function importInto({ root, cleared }: Layer, included: Node): void {
  for (const section of IMPORTED) {
    const theirs = child(included, section);
    if (!theirs) continue;
    const fields = fieldsOf(child(root, section));
    for (const [name, definition] of fieldsOf(theirs)) {
      const own = fields.get(name);
      const kept = own ? without(definition, clearedWithin(cleared, section, name)) : definition;
      fields.set(name, own ? merge(kept, own, [section, name]) : kept);
    }
    fieldsOf(root).set(section, { ...(child(root, section) ?? theirs), value: fields });
  }
}

/** Lays a document over the earlier ones. After that Compose holds a service's lists of names as mappings. */
function laidOver(earlier: Node | undefined, { root, cleared }: Layer): Node {
  const model = merge(earlier && without(earlier, cleared), root);
  for (const service of fieldsOf(child(model, "services")).values()) {
    for (const names of [child(service, "networks"), child(service, "depends_on")]) if (names) names.isList = false;
  }
  return model;
}

class Reader {
  readonly gaps: Gap[] = [];
  private files = 0;
  private inherited = 0;
  private readonly bases = new Map<Scope, Map<string, Layer>>();

  constructor(
    private readonly workspace: Workspace,
    private readonly isAbsolute: boolean,
    private readonly projectFolder: string,
  ) {}

  /** Messages name every file in the way that the first one was named. */
  private shown(file: string): string {
    return this.isAbsolute ? file : relative(".", file);
  }

  /** A run reads `~` as its own home folder. A review cannot, as it may be on another machine. */
  private located(node: Node, scope: Scope): string {
    const home = scope.isReview ? undefined : this.workspace.variables.HOME;
    const path = textOf(node);
    return home !== undefined && path.startsWith("~") ? join(home, path.slice(1)) : path;
  }

  /** The text of the file that a node names. In a review, one that cannot be read is a gap. */
  private read(node: Node, file: string, scope: Scope, onlyVariables = false): string | undefined {
    if (++this.files > MOST_FILES) refuse(node, `leads to more than ${MOST_FILES} files`, "Use fewer files.");
    const [variable] = node.from?.open ?? [];
    if (variable)
      this.gaps.push({ node, cause: `names a file that the variable ${variable} can change`, onlyVariables });
    if (node.from?.blank.length && scope.isReview) return undefined;
    // Beside a reviewer's copy of the project, such a path leads to the reviewer's file and not to the runner's.
    const isOnMachine =
      !isRemote(file) && !isInside(this.projectFolder, file) && (node.isRooted ?? isRooted(textOf(node)));
    if (isOnMachine && scope.isReview) {
      if (!variable) this.gaps.push({ node, cause: "names a file of the machine that runs it", onlyVariables });
      return undefined;
    }
    const isLocal = !isRemote(textOf(node));
    const text = isLocal ? this.workspace.read(this.shown(file)) : undefined;
    if (text !== undefined) return text;
    const cause = isLocal ? "names a file that does not exist" : "names a remote file";
    if (!scope.isReview) refuse(node, cause, "Put the file beside this one, and give its path.");
    if (!variable) this.gaps.push({ node, cause, onlyVariables });
    return undefined;
  }

  /** Adds the given variable files, or else the folder's `.env`. */
  withDotenv(outer: Scope, folder: string, named: Node[] = [], fields: Fields = new Map()): Scope {
    const variables = new Map<string, ReturnType<typeof variableOf>>();
    const scope = withDefaults(outer, variables, this.workspace);
    for (const node of named.length > 0 ? named : [undefined]) {
      const file = resolve(folder, node ? textOf(node) : ".env");
      const text = node ? this.read(node, file, outer) : this.optional(file);
      for (const [name, field] of parseDotenv(text ?? "", this.shown(file), outer)) {
        fields.set(name, field);
        variables.set(name, variableOf(field));
      }
    }
    return scope;
  }

  /** Python projects often have a folder named `.env`, which Compose passes over. */
  private optional(file: string): string | undefined {
    try {
      return this.workspace.read(this.shown(file));
    } catch (error) {
      if (error instanceof NotAFileError) return undefined;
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
      const layer = layerOf(inDialect(document, "compose"), scope, folder);
      for (const entry of itemsOf(child(layer.root, "include"))) {
        const included = this.included(entry, folder, scope, trail);
        if (included) importInto(layer, included);
      }
      fieldsOf(layer.root).delete("include");
      for (const name of fieldsOf(child(layer.root, "services")).keys()) this.extend(layer, name, scope, []);
      model = laidOver(model, layer);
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
    return this.model(documents, home, scope, [...trail, ...files]);
  }

  private baseFile(file: Node, scope: Scope): Layer | undefined {
    const path = textOf(file);
    const known = this.bases.get(scope) ?? new Map<string, Layer>();
    this.bases.set(scope, known);
    if (!known.has(path) || file.from?.open.length) {
      for (const document of parseSources(this.read(file, path, scope) ?? "", this.shown(path))) {
        const layer = layerOf(inDialect(document, "compose"), scope, dirname(path));
        known.set(path, { ...layer, root: laidOver(known.get(path)?.root, layer) });
      }
    }
    return known.get(path);
  }

  /** Works a service's `extends` in, and returns the service. */
  private extend(layer: Layer, serviceName: string, scope: Scope, trail: readonly Node[]): Node | undefined {
    const siblings = fieldsOf(child(layer.root, "services"));
    const service = siblings.get(serviceName);
    const reference = child(service, "extends");
    if (!service || !reference) return service;
    if (trail.includes(service) || trail.length > LIMITS.depth)
      refuse(reference, "leads back to itself", "Break the cycle.");
    const name = child(reference, "service") ?? refuse(reference, "has no `service`", "Name the service to extend.");
    const file = child(reference, "file");
    const source = file ? this.baseFile(file, scope) : layer;
    const inherited = source && this.extend(source, textOf(name), scope, [...trail, service]);
    const [variable] = name.from?.open ?? [];
    if (variable) this.gaps.push({ node: name, cause: `names a service that the variable ${variable} can change` });
    else if (source && !inherited) refuse(name, "names a service that does not exist", "Correct the name.");

    this.inherited += inherited ? descendants(inherited).length : 0;
    if (this.inherited > LIMITS.aliasedValues) refuse(reference, "copies too many values", "Extend smaller services.");
    const kept = inherited && without(inherited, clearedWithin(layer.cleared, "services", serviceName));
    const fields = new Map(fieldsOf(merge(kept, service, ["services", serviceName])));
    fields.delete("extends");
    const extended = { ...service, value: fields };
    siblings.set(serviceName, extended);
    return extended;
  }

  /** The text of an `env_file`. An optional one that a review does not find may still be there when the sandbox starts. */
  private variableFile(path: Node, isOptional: boolean, scope: Scope): string {
    const file = this.located(path, scope);
    const isSettled = !scope.isReview || (isInside(this.projectFolder, file) && !path.from?.open.length);
    if (!isOptional || !isSettled || this.optional(file) !== undefined) return this.read(path, file, scope, true) ?? "";
    if (scope.isReview)
      this.gaps.push({
        node: path,
        cause: "names an optional file that is not there",
        onlyVariables: true,
        isOptional,
      });
    return "";
  }

  /** Works `env_file` into `environment`, fills in variables that have only a name, and gives a build its context. */
  private settleVariables(service: Node, scope: Scope, folder: string): void {
    const variables: Fields = new Map();
    for (const entry of itemsOf(child(service, "env_file"))) {
      const path = child(entry, "path") ?? refuse(entry, "has no `path`", "Name the file.");
      const required = child(entry, "required");
      if (child(entry, "format"))
        refuse(entry, "has a `format`, which is not supported", "Use the usual NAME=value form.");
      const text = this.variableFile(path, required !== undefined && !flagOf(required), scope);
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
        isList: child(service, "environment")?.isList,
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

/** The project's name if nobody gives one: the last `name` of its documents, or else its folder's. */
function defaultName(documents: readonly SourceDocument[], folder: string, scope: Scope): string {
  const written = documents.flatMap(({ value, locate }) => {
    const name: unknown = Reflect.get(Object(value), "name");
    return typeof name === "string" ? [interpolate(name, scope, locate(["name"])).text] : [];
  });
  const names = [basename(folder), ...written].map((name) =>
    name
      .toLowerCase()
      .replace(/[^a-z0-9_-]/g, "")
      .replace(/^[_-]+/, ""),
  );
  return names.findLast((name) => name !== "") ?? "project";
}

/** The project that these documents make together. `file` is the first one's, and decides where paths start. */
export function projectOf(
  documents: readonly SourceDocument[],
  file: string,
  workspace: Workspace,
  { isReview = false, fixedVariables = {} }: ProjectOptions = {},
): Project {
  const folder = resolve(dirname(file));
  const reader = new Reader(workspace, isAbsolute(file), folder);
  const dotenv: Fields = new Map();
  const outer = reader.withDotenv(processScope(workspace, isReview), folder, [], dotenv);
  const scope: Scope = {
    ...outer,
    lookup(name) {
      const fixed = Object.hasOwn(fixedVariables, name) ? fixedVariables[name] : undefined;
      if (fixed !== undefined) return { value: fixed, open: [], secret: [] };
      const variable = outer.lookup(name);
      if (name !== "COMPOSE_PROJECT_NAME") return variable;
      // It is never empty, and a harness gives its own on the command line, whatever `.env` says.
      const value = variable.value || defaultName(documents, folder, outer);
      return { ...variable, value, open: isReview ? [name] : [] };
    },
  };
  const root = reader.model(documents, folder, scope, [join(folder, basename(file))]);
  if (!root || (fieldsOf(child(root, "services")).size === 0 && reader.gaps.length === 0)) {
    throw new InputError({ file, message: "the compose file has no services", fix: "Add one under `services`." });
  }
  return { root, folder, scope, gaps: reader.gaps, dotenv };
}

export function readProject(file: string, workspace: Workspace, options?: ProjectOptions): Project {
  const text = workspace.read(file);
  if (text === undefined) throw new InputError({ file, message: "no such file", fix: "Check the path." });
  return projectOf(parseSources(text, file), file, workspace, options);
}
