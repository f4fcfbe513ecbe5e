/** A Harbor task's sandboxes, as the compose files that Harbor lays over one another for each. */
import { dirname, join, resolve } from "node:path";
import { type Project, type ProjectOptions, projectOf } from "../compose/project.js";
import { type Path, parseSources, type SourceDocument, type Workspace } from "../document.js";
import { InputError, type Position } from "../errors.js";
import { type NetworkKeys, parseTaskFile, type TaskEnvironment, type TaskFile } from "./task-file.js";

const COMPOSE_FILE = "docker-compose.yaml";
/** A value that Harbor takes from its own process, if it is the whole value. */
const VARIABLE = /^\$\{[^}:]+(:-.*)?\}$/;

export interface HarborSandbox {
  project: Project;
  /** What any of its phases may reach, in sandfleet's patterns. Undefined if one of them is public. */
  allow?: string[];
  /** Where the network is declared. */
  networkAt: Position;
}

/** A table of `task.toml`, with its place there. */
interface Table<Keys> {
  keys: Keys;
  path: Path;
}

interface Definition {
  environment: Table<TaskEnvironment>;
  folder: string;
  image?: string;
  /** Those that set a network of their own, in place of the environment's. */
  phases: Table<NetworkKeys>[];
}

type Step = Pick<TaskFile, "agent" | "verifier"> & { name?: string; path: Path };

/** Harbor's `*.` stands for any number of labels. */
function allowedBy({
  network_mode,
  allowed_hosts = [],
  allow_internet,
}: NetworkKeys & { allow_internet?: boolean }): string[] | undefined {
  const mode = network_mode ?? (allow_internet === false ? "no-network" : "public");
  if (mode === "public") return undefined;
  return allowed_hosts.map((host) => host.trim().toLowerCase().replace(/\.$/, "").replace(/^\*\./, "**."));
}

/** A step's own setting comes before the task's. */
function phaseOf(task: TaskFile, step: Step, role: "agent" | "verifier"): Table<NetworkKeys>[] {
  const tables = [
    { keys: step[role], path: [...step.path, role] },
    { keys: task[role], path: [role] },
  ];
  return tables.filter(({ keys }) => keys.network_mode !== undefined).slice(0, 1);
}

function hasOwnSandbox(task: TaskFile, step: Step): boolean {
  const modes = [step, task].map(({ verifier }) => verifier.environment_mode ?? (verifier.environment && "separate"));
  return modes.find(Boolean) === "separate";
}

const literal = (text: string): string => text.replaceAll("$", () => "$$");

class TaskReader {
  private readonly folder: string;

  constructor(
    private readonly file: string,
    private readonly task: TaskFile,
    private readonly locate: SourceDocument["locate"],
    private readonly workspace: Workspace,
  ) {
    this.folder = dirname(file);
  }

  private isDefinedIn(folder: string): boolean {
    return ["Dockerfile", COMPOSE_FILE].some((name) => this.workspace.read(join(folder, name)) !== undefined);
  }

  /** A verifier's image is the first that these give: the step's table or tests, the task's, and the agent's own. */
  private verifierDefinition(step: Step, agent: Definition): Definition {
    const candidates = [
      {
        keys: step.verifier.environment,
        path: step.path,
        folder: join(this.folder, "steps", step.name ?? "", "tests"),
      },
      { keys: this.task.verifier.environment, path: [], folder: join(this.folder, "tests") },
    ].slice(step.name === undefined ? 1 : 0);
    const stated = candidates.find(({ keys }) => keys !== undefined);
    const defined = candidates.find(({ keys, folder }) => keys?.docker_image || this.isDefinedIn(folder));
    return {
      environment: stated?.keys
        ? { keys: stated.keys, path: [...stated.path, "verifier", "environment"] }
        : agent.environment,
      folder: defined?.folder ?? agent.folder,
      image: defined ? defined.keys?.docker_image : agent.image,
      phases: phaseOf(this.task, step, "verifier"),
    };
  }

  definitions(): [Definition, ...Definition[]] {
    const { task } = this;
    const listed = task.steps.map((step, index): Step => ({ ...step, path: ["steps", index] }));
    const steps = listed.length > 0 ? listed : [{ ...task, path: [] }];
    const agent: Definition = {
      environment: { keys: task.environment, path: ["environment"] },
      folder: join(this.folder, "environment"),
      image: task.environment.docker_image,
      phases: steps.flatMap((step) => [
        ...phaseOf(task, step, "agent"),
        ...(hasOwnSandbox(task, step) ? [] : phaseOf(task, step, "verifier")),
      ]),
    };
    if (!agent.image && !this.isDefinedIn(agent.folder)) {
      const fix = `Add environment/Dockerfile or environment/${COMPOSE_FILE} beside it, or set \`docker_image\`.`;
      throw new InputError({ file: this.file, message: "the task has no environment", fix });
    }
    const separate = steps.filter((step) => hasOwnSandbox(task, step));
    return [agent, ...separate.map((step) => this.verifierDefinition(step, agent))];
  }

  /** Harbor's own settings for the service `main`, each at the line of `task.toml` that it comes from. */
  private overlay(main: object, { path }: Table<TaskEnvironment>): SourceDocument {
    const origins: Record<string, string> = { mem_limit: "memory_mb", environment: "env", image: "docker_image" };
    return {
      // The round trip drops the keys that have no value.
      value: JSON.parse(JSON.stringify({ services: { main } })),
      locate: ([, , key = "", ...rest]) => this.locate([...path, origins[key] ?? key, ...rest]),
    };
  }

  sandbox({ environment, folder, image, phases }: Definition, options: ProjectOptions): HarborSandbox {
    const { cpus, memory_mb, gpus, env, workdir } = environment.keys;
    const memory = memory_mb === undefined ? environment.keys.memory : `${memory_mb}m`;
    const base = {
      ...(image ? { image: literal(image) } : { build: { context: literal(resolve(folder)) } }),
      command: ["sh", "-c", "sleep infinity"],
      cpus,
      mem_limit: memory,
      gpus: gpus ? [{ driver: "nvidia", count: gpus }] : undefined,
      working_dir: workdir && literal(workdir),
    };
    const entries = Object.entries(env);
    const variables = entries.map(([name, value]) => [name, VARIABLE.test(value) ? value : literal(value)]);
    const last = { environment: entries.length > 0 ? Object.fromEntries(variables) : undefined, "x-default": true };
    const composeFile = join(folder, COMPOSE_FILE);
    const own = parseSources(this.workspace.read(composeFile) ?? "", composeFile);
    const documents = [this.overlay(base, environment), ...own, this.overlay(last, environment)];

    const fixedVariables = {
      ...Object.fromEntries(entries.filter(([, value]) => !VARIABLE.test(value))),
      MAIN_IMAGE_NAME: "harbor-main",
      CONTEXT_DIR: resolve(folder),
      PREBUILT_IMAGE_NAME: image,
      CPUS: cpus?.toString(),
      MEMORY: memory,
    };
    const tables = [environment, ...phases];
    const lists = tables.map(({ keys }) => allowedBy(keys));
    const widest =
      tables[lists.indexOf(undefined)] ?? tables.find(({ keys }) => keys.allowed_hosts?.length) ?? environment;
    return {
      project: projectOf(documents, composeFile, this.workspace, { ...options, fixedVariables }),
      allow: lists.every((list) => list !== undefined) ? [...new Set(lists.flat())].sort() : undefined,
      networkAt: this.locate([...widest.path, widest.keys.allowed_hosts ? "allowed_hosts" : "network_mode"]),
    };
  }
}

/** The agent's sandbox, and then that of each verifier that has its own. */
export function readHarborTask(
  file: string,
  workspace: Workspace,
  options: ProjectOptions = {},
): [HarborSandbox, ...HarborSandbox[]] {
  const text = workspace.read(file);
  if (text === undefined) throw new InputError({ file, message: "no such file", fix: "Check the path." });
  const { task, locate } = parseTaskFile(text, file);
  const reader = new TaskReader(file, task, locate, workspace);
  const [agent, ...verifiers] = reader.definitions();
  return [reader.sandbox(agent, options), ...verifiers.map((verifier) => reader.sandbox(verifier, options))];
}
