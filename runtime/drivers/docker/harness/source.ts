/** Which services a sample gets: those of its own Docker configuration, or else the environment's. */

import { createHash } from "node:crypto";
import { existsSync, realpathSync } from "node:fs";
import { basename, dirname, parse, resolve } from "node:path";
import { ceilingOf } from "../../../../core/ceiling.js";
import { child, plainOf } from "../../../../core/compose/node.js";
import { type Project, projectOf, readProject } from "../../../../core/compose/project.js";
import type { Workspace } from "../../../../core/document.js";
import type { Environment } from "../../../../core/environment/environment.js";
import { InputError } from "../../../../core/errors.js";
import { requireAccepted } from "../../../../core/findings.js";
import { SERVICE_DEFAULTS, type Service } from "../../../../core/service.js";
import { judge } from "../../../../policy-packs/judge.js";
import { networkInternal, networkMode } from "../../../../policy-packs/rules/docker/network-reach.js";
import { graphsOfCompose } from "../../../../policy-packs/sources/compose/index.js";
import { disk } from "../../../../policy-packs/sources/disk.js";
import type { SampleRequest } from "../../../contract/harness.js";
import {
  type ComposedEnvironment,
  composedEnvironment,
  ENVIRONMENT_CONFIG,
  INSPECT_DEFAULT,
  workspaceOf,
} from "../../shared/sample-compose.js";

/** What Inspect looks for in its working directory when a task names no file, in its order. */
const IMPLICIT_FILES = ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml", "Dockerfile"];
const INSPECT_SETTINGS = "x-inspect_docker_sandbox";

export interface Source extends ComposedEnvironment {
  /** Inspect's own top-level settings, passed on as they are. */
  extensions?: Record<string, unknown>;
}

export function isSameFile(...paths: [unknown, unknown]): boolean {
  const [one, other] = paths.map((path) =>
    typeof path === "string" && existsSync(path) ? realpathSync(path) : undefined,
  );
  return one !== undefined && one === other;
}

function ownProject(config: unknown, workspace: Workspace): Project {
  const inline = (value: unknown, shown: string, folder: string): Project =>
    projectOf([{ value, locate: () => ({ file: shown }) }], resolve(folder, "compose.yaml"), workspace);
  if (typeof config !== "string") return inline(config, "the task's ComposeConfig", ".");
  const { name, ext } = parse(config);
  if (name !== "Dockerfile" && ext !== ".Dockerfile") return readProject(resolve(config), workspace);
  const build = { context: ".", dockerfile: basename(config).replaceAll("$", () => "$$") };
  return inline(
    { services: { default: { build, command: INSPECT_DEFAULT.command, network_mode: "none" } } },
    config,
    dirname(config),
  );
}

/** Rebuilding closes the network, which would quietly change a task that asks for an open one. */
function requireClosed(project: Project, environment: Environment): void {
  const findings = judge(graphsOfCompose(project), ceilingOf(environment), { rules: [networkMode, networkInternal] });
  const fix =
    "Close its network, or name this file as the environment's `compose` to give it the profile's network instead.";
  requireAccepted(findings.filter(({ rule }) => rule.startsWith("docker-")).map((finding) => ({ ...finding, fix })));
}

function sourceOf(project: Project, base: Environment, defaults: Service, defaultService?: string): Source {
  const composed = composedEnvironment(project, base, (service) => ({ ...defaults, ...service }), defaultService);
  const settings = child(project.root, INSPECT_SETTINGS);
  return { ...composed, extensions: settings && { [INSPECT_SETTINGS]: plainOf(settings) } };
}

function environmentSource(environment: Environment, workspace: Workspace): Source {
  const { compose, services, defaultService } = environment;
  // Read again for each sample, which may set its variables.
  if (compose) return sourceOf(readProject(compose, workspace), environment, {}, defaultService);
  if (Object.keys(services).length === 0)
    return { environment: { ...environment, services: { default: INSPECT_DEFAULT }, defaultService: "default" } };
  if (!JSON.stringify(services).includes("[secret]")) return { environment };
  throw new InputError({
    message: "a service of the environment holds a secret, which a run does not store and so cannot give to a harness",
    fix: "Move the services to a `compose` file that takes the secret from a variable.",
  });
}

function chosenSource(environment: Environment, request: SampleRequest): Source {
  const workspace = workspaceOf(request);
  const config = request.config ?? IMPLICIT_FILES.find((file) => disk.read(file) !== undefined);
  const isEnvironments = isSameFile(config, environment.compose);
  if (config === undefined || config === ENVIRONMENT_CONFIG || isEnvironments)
    return environmentSource(environment, workspace);

  const project = ownProject(config, workspace);
  requireClosed(project, environment);
  // The one way to raise the default limits without changing the task.
  const { cpus, memory, pids } = { ...SERVICE_DEFAULTS, ...environment.services[environment.defaultService ?? ""] };
  return sourceOf(project, environment, { cpus, memory, pids });
}

export function sampleSource(environment: Environment, request: SampleRequest): Source {
  const source = chosenSource(environment, request);
  const all = Object.values(source.environment.services);
  // A service may name the image that another one builds.
  const buildOf = ({ build, image }: Service): Service["build"] =>
    request.isPrebuilt && image
      ? undefined
      : (build ?? all.find((other) => other.build && other.image === image)?.build);
  const services = Object.entries(source.environment.services).map(([name, service]) => [
    name,
    { ...service, build: buildOf(service) },
  ]);
  return { ...source, environment: { ...source.environment, services: Object.fromEntries(services) } };
}

/** The same for samples that differ only in what their processes are told, which cannot move the boundary. */
export function templateKey({ services, networks }: Environment, images: Record<string, string>): string {
  const shapes = Object.entries(services).map(([name, service]) => {
    const { command, entrypoint, environment, labels, hostname, healthcheck, workingDir, ...shape } = service;
    return [name, shape, Object.keys(environment ?? {})];
  });
  return createHash("sha256")
    .update(JSON.stringify([shapes, networks, images]))
    .digest("hex")
    .slice(0, 12);
}
