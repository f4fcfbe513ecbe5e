/** What admission is asked, by the guard of a run and by `check --under` alike. It creates nothing. */
import type { Project } from "../../core/compose/project.js";
import type { Workspace } from "../../core/document.js";
import type { Environment } from "../../core/environment/environment.js";
import { exceptionFor } from "../../core/exceptions.js";
import type { Finding } from "../../core/findings.js";
import type { Service } from "../../core/service.js";
import type { Change } from "../../core/task-changes.js";
import { disk } from "../../policy-packs/sources/disk.js";

/** `--sandbox PROVIDER:sandfleet` chooses the environment's services over the task's. */
export const ENVIRONMENT_CONFIG = "sandfleet";

/** The sandbox of a task that names none. */
export const INSPECT_DEFAULT: Service = { image: "python:3.12-bookworm", command: ["tail", "-f", "/dev/null"] };

export const METADATA_PREFIX = "SAMPLE_METADATA_";

export interface TaskRequest {
  /** Null, the path of a file, or a configuration object as JSON. */
  config: unknown;
  metadata: Record<string, string>;
  /** @default this process's */
  variables?: Record<string, string>;
  /** A service that has both `build` and `image` is not built. */
  isPrebuilt?: boolean;
  /** On Docker, the only names that the task's open networks may reach. With none, they are closed. */
  allow?: string[];
  /** There is no sample yet, so its metadata is not known. */
  isPreview?: boolean;
  /** On Docker, what `config` stands for, where the caller has read it already. */
  project?: Project;
}

/** What a run would do with a task's configuration. A finding that rejects means that it is refused. */
export interface Preview {
  findings: Finding[];
  changes: Change[];
}

export function workspaceOf({ variables, metadata }: TaskRequest): Workspace {
  const own = Object.entries(metadata).map(([key, value]) => [
    `${METADATA_PREFIX}${key.replaceAll(" ", "_").toUpperCase()}`,
    value,
  ]);
  return { read: disk.read, variables: { ...(variables ?? disk.variables), ...Object.fromEntries(own) } };
}

export function hasException({ exceptions }: Environment, rule: string, service: string): boolean {
  return exceptionFor(exceptions, { rule, resource: service }, new Date()) !== undefined;
}

export function hardensSamples({ samples, profile }: Environment): boolean {
  return profile.tooling === "T1" || (samples?.harden ?? false);
}

/** The limits that the environment gives a task's service that sets none. */
export function statedLimits({ samples, services, defaultService = "" }: Environment): Service {
  const own = Object.hasOwn(services, defaultService) ? services[defaultService] : undefined;
  return {
    cpus: samples?.limits?.cpus ?? own?.cpus,
    memory: samples?.limits?.memory ?? own?.memory,
    pids: samples?.limits?.pids ?? own?.pids,
    disk: samples?.limits?.disk ?? own?.disk,
  };
}

/** Inspect puts the programs behind `text_editor` and `bash_session` here. */
const TOOLS_FOLDER = "/var/tmp";

/** At T1 the root is read-only, so that folder needs a volume. */
export function withToolsFolder(service: Service, { profile }: Environment): Service {
  const { volumes = [] } = service;
  if (profile.tooling !== "T1" || volumes.some(({ target }) => target === TOOLS_FOLDER)) return service;
  return { ...service, volumes: [...volumes, { type: "volume", target: TOOLS_FOLDER }] };
}

export function mapServices(
  environment: Environment,
  change: (service: Service, name: string) => Service,
): Environment {
  const services = Object.entries(environment.services).map(([name, service]) => [name, change(service, name)]);
  return { ...environment, services: Object.fromEntries(services) };
}
