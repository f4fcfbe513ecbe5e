/** Which services a sample gets: those of its own Docker configuration, or else the environment's. */
import { createHash } from "node:crypto";
import { existsSync, realpathSync } from "node:fs";
import { resolve } from "node:path";
import { z } from "zod";
import { ceilingOf } from "../../../core/ceiling.js";
import { dockerfileProject, isDockerfile } from "../../../core/compose/dockerfile.js";
import { child, plainOf } from "../../../core/compose/node.js";
import { type Project, projectOf, readProject } from "../../../core/compose/project.js";
import { parseSources, type SourceDocument, type Workspace } from "../../../core/document.js";
import type { Environment } from "../../../core/environment/environment.js";
import { InputError } from "../../../core/errors.js";
import { requireAccepted } from "../../../core/findings.js";
import type { Service } from "../../../core/service.js";
import type { Change } from "../../../core/task-changes.js";
import { judge } from "../../../policy-packs/judge.js";
import { networkInternal, networkMode } from "../../../policy-packs/rules/docker/network-reach.js";
import { graphsOfCompose } from "../../../policy-packs/sources/compose/index.js";
import { disk } from "../../../policy-packs/sources/disk.js";
import { composedEnvironment, requireBuildable } from "../compose.js";
import { fitKeys } from "../compose-keys.js";
import {
  ENVIRONMENT_CONFIG,
  INSPECT_DEFAULT,
  mapServices,
  statedLimits,
  type TaskRequest,
  withToolsFolder,
  workspaceOf,
} from "../task.js";
import { type Copy, fitBinds } from "./copies.js";
import { fitNetworks } from "./networks.js";
import { diskChange, fitService, type HostSize } from "./services.js";
import { requireNamesChecked, withTaskAllow } from "./task-allow.js";

/** What Inspect looks for in its working directory when a task names no file, in its order. */
const IMPLICIT_FILES = ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml", "Dockerfile"];
const INSPECT_SETTINGS = "x-inspect_docker_sandbox";

export interface Source {
  /** The run's environment, with the sample's services and its list of domains. */
  environment: Environment;
  changes: Change[];
  /** The services are the task's, and not the environment's. */
  isTasksOwn?: boolean;
  locate?: SourceDocument["locate"];
  /** Inspect's own top-level settings, passed on as they are. */
  extensions?: Record<string, unknown>;
  /** The task's files that go into read-only volumes, by volume. */
  copies?: Record<string, Copy>;
  /** The services whose memory limit is only the host's share, which nobody expects them to use. */
  unsized?: string[];
}

export function isSameFile(...paths: [unknown, unknown]): boolean {
  const [one, other] = paths.map((path) =>
    typeof path === "string" && existsSync(path) ? realpathSync(path) : undefined,
  );
  return one !== undefined && one === other;
}

function inlineProject(value: unknown, shown: string, workspace: Workspace): Project {
  return projectOf([{ value, locate: () => ({ file: shown }) }], resolve("compose.yaml"), workspace);
}

/** Several files laid over one another, as `docker compose -f A -f B --project-directory D` reads them. */
const overlaySchema = z.object({ composeFiles: z.array(z.string()).min(1), projectDirectory: z.string() });

function overlaidProject(
  { composeFiles, projectDirectory }: z.output<typeof overlaySchema>,
  workspace: Workspace,
): Project {
  const documents = composeFiles.flatMap((file) => {
    const text = workspace.read(file);
    if (text === undefined) throw new InputError({ file, message: "no such file", fix: "Check the path." });
    return parseSources(text, file);
  });
  return projectOf(documents, resolve(projectDirectory, "docker-compose.yaml"), workspace);
}

function ownProject(config: unknown, workspace: Workspace): Project {
  const overlay = overlaySchema.safeParse(config);
  if (overlay.success) return overlaidProject(overlay.data, workspace);
  if (typeof config !== "string") return inlineProject(config, "the task's ComposeConfig", workspace);
  return isDockerfile(config) ? dockerfileProject(config, workspace) : readProject(resolve(config), workspace);
}

/** Rebuilding closes the network, which changes a task that asks for an open one. The environment must ask for that. */
function requireClosed(project: Project, environment: Environment): void {
  const rules = [networkMode, networkInternal];
  const findings = judge(graphsOfCompose(project), ceilingOf(environment), { rules });
  const fix =
    "Write `samples: { network: profile }` in the environment file to give it the profile's network (`samples.network`), or close its network.";
  const objections = findings.filter(({ rule }) => rules.some(({ id }) => id === rule));
  requireAccepted(objections.map((finding) => ({ ...finding, fix })));
}

function extensionsOf({ root }: Project): Source["extensions"] {
  const settings = child(root, INSPECT_SETTINGS);
  return settings && { [INSPECT_SETTINGS]: plainOf(settings) };
}

function taskSource(project: Project, base: Environment, request: TaskRequest, host: HostSize): Source {
  const keyChanges = fitKeys(project, base, request);
  const defaultService = isSameFile(request.config, base.compose) ? base.defaultService : undefined;
  const { environment: written, locate } = composedEnvironment(project, base, defaultService);
  const listed = withTaskAllow(written, request.allow);
  const networked = fitNetworks(listed.environment, project);
  if (request.allow) requireNamesChecked(networked.environment);
  const copied = fitBinds(networked.environment, project.folder);
  const serviceChanges: Change[] = [];
  // The limits of the environment's default service are the task's own if it has the task's file.
  const settings = defaultService === undefined ? base : { ...base, services: {} };
  const environment = mapServices(copied.environment, (service, name) => {
    const fitted = fitService(name, service, settings, host);
    serviceChanges.push(...fitted.changes);
    return fitted.service;
  });
  requireBuildable({ environment, locate });

  const isStarted = ({ service }: Change): boolean => service === undefined || Object.hasOwn(written.services, service);
  const isSized = statedLimits(settings).memory !== undefined;
  return {
    environment,
    changes: [
      ...listed.changes,
      ...networked.changes,
      ...keyChanges.filter(isStarted),
      ...copied.changes,
      ...serviceChanges,
    ],
    isTasksOwn: !isSameFile(request.config, base.compose),
    locate,
    extensions: extensionsOf(project),
    copies: copied.copies,
    unsized: Object.keys(written.services).filter((name) => !isSized && written.services[name]?.memory === undefined),
  };
}

/** Inspect's default sandbox, on the profile's network. */
function defaultSource(environment: Environment, request: TaskRequest, host: HostSize): Source {
  const isClosed = environment.profile.network === "N2";
  const services = { default: { ...INSPECT_DEFAULT, init: true, network_mode: isClosed ? "none" : undefined } };
  const project = inlineProject({ services }, "Inspect's default sandbox", workspaceOf(request));
  const source = taskSource(project, environment, request, host);
  if (isClosed) return source;
  const message = "it has the profile's network, where Inspect's default sandbox has none";
  return { ...source, changes: [{ kind: "network", key: "network_mode", message }, ...source.changes] };
}

function environmentSource(environment: Environment, request: TaskRequest, host: HostSize): Source {
  const { compose, services, defaultService } = environment;
  if (Object.keys(services).length === 0) return defaultSource(environment, request, host);
  const message = "it has the environment's services, with their limits and hardening, in place of the task's sandbox";
  const changes: Change[] = [{ kind: "setting", key: "services", message }];
  if (compose) {
    // Read again for each sample, which may set its variables.
    const project = readProject(compose, workspaceOf(request));
    const composed = composedEnvironment(project, environment, defaultService);
    requireBuildable(composed);
    return { ...composed, changes, extensions: extensionsOf(project) };
  }
  if (!JSON.stringify(services).includes("[secret]")) return { environment, changes };
  throw new InputError({
    message: "a service of the environment holds a secret, which a run does not store and so cannot give to a harness",
    fix: "Move the services to a `compose` file that takes the secret from a variable.",
  });
}

/** The environment's own services have a default for every limit but this one. */
function withSamplesDisk(source: Source): Source {
  const disk = source.environment.samples?.limits?.disk;
  if (disk === undefined) return source;
  const unlimited = Object.entries(source.environment.services).filter(([, service]) => service.disk === undefined);
  return {
    ...source,
    environment: mapServices(source.environment, (service) => ({ ...service, disk: service.disk ?? disk })),
    changes: [...(source.changes ?? []), ...unlimited.map(([name]) => diskChange(name, disk))],
  };
}

function chosenSource(environment: Environment, request: TaskRequest, host: HostSize): Source {
  const config = request.config ?? IMPLICIT_FILES.find((file) => disk.read(file) !== undefined);
  if (config === undefined || config === ENVIRONMENT_CONFIG) {
    if (!request.allow) return withSamplesDisk(environmentSource(environment, request, host));
    throw new InputError({ message: "`allow` narrows only a task's own configuration", fix: "Give `config` too." });
  }

  const project = request.project ?? ownProject(config, workspaceOf(request));
  const getsProfile = environment.samples?.network === "profile" || isSameFile(config, environment.compose);
  if (!getsProfile && !request.allow) requireClosed(project, environment);
  return taskSource(project, environment, { ...request, config }, host);
}

export function sampleSource(environment: Environment, request: TaskRequest, host: HostSize): Source {
  const source = chosenSource(environment, request, host);
  const all = Object.values(source.environment.services);
  // A service may name the image that another one builds.
  const buildOf = ({ build, image }: Service): Service["build"] =>
    request.isPrebuilt && image
      ? undefined
      : (build ?? all.find((other) => other.build && other.image === image)?.build);
  const complete = (service: Service): Service => withToolsFolder({ ...service, build: buildOf(service) }, environment);
  return { ...source, environment: mapServices(source.environment, complete) };
}

/** The same for samples that differ only in what their processes are told, which cannot move the boundary. */
export function templateKey({ environment, copies }: Source, images: Record<string, string>): string {
  const shapes = Object.entries(environment.services).map(([name, service]) => {
    const { command, entrypoint, environment, labels, hostname, healthcheck, workingDir, ...shape } = service;
    return [name, shape, Object.keys(environment ?? {})];
  });
  return createHash("sha256")
    .update(JSON.stringify([shapes, environment.networks, environment.allow, copies, images]))
    .digest("hex")
    .slice(0, 12);
}
