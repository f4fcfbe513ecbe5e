/** The values that a sample gets: its own, those of its compose file, or the environment's. */
import { basename, resolve } from "node:path";
import { stringify } from "yaml";
import { z } from "zod";
import { ceilingOf } from "../../../core/ceiling.js";
import { DOMAINS_EXTENSION } from "../../../core/compose/asked-reach.js";
import { isDockerfile } from "../../../core/compose/dockerfile.js";
import { child, plainOf } from "../../../core/compose/node.js";
import { type Project, projectOf, readProject } from "../../../core/compose/project.js";
import { parseSource, type SourceDocument } from "../../../core/document.js";
import type { Environment } from "../../../core/environment/environment.js";
import { validate } from "../../../core/environment/validate.js";
import { InputError, RejectedError } from "../../../core/errors.js";
import type { Finding } from "../../../core/findings.js";
import { processOf, type Service } from "../../../core/service.js";
import type { Change } from "../../../core/task-changes.js";
import { judge } from "../../../policy-packs/judge.js";
import { disk } from "../../../policy-packs/sources/disk.js";
import { graphOfHelmValues } from "../../../policy-packs/sources/kubernetes/index.js";
import { field, isRecord } from "../../../policy-packs/values.js";
import { composedEnvironment, requireBuildable } from "../compose.js";
import { fitKeys } from "../compose-keys.js";
import { privilegeChanges, withSamplePrivileges } from "../privileges.js";
import {
  ENVIRONMENT_CONFIG,
  mapServices,
  statedLimits,
  type TaskRequest,
  withToolsFolder,
  workspaceOf,
} from "../task.js";
import { asksBeyondProfile, edited, fitReach, fitServices, valuesOf } from "./own-values.js";
import { chartValues } from "./values.js";

/** The chart's own memory limit, and a whole CPU. The namespace's quota has room for pods of this size. */
const DEFAULT_LIMITS = { cpus: 1, memory: "2g" };

export interface Source {
  /** What findings name. */
  file: string;
  text: string;
  /** Where a value stands in the task's own file, if the text differs from that. */
  locate?: SourceDocument["locate"];
  /** Empty for a task's own values, which declare nothing that the probes could compare with. */
  services: Record<string, Service>;
  changes: Change[];
  /** The sample's list, where the profile has replaced the task's. */
  allow?: string[];
  /** The provider's other settings, passed on as they are. */
  settings?: object;
}

/** The advice about a cluster's guards is left out: it is what a run has already followed. */
export function judgeValues({ text, file, locate }: Source, environment: Environment): Finding[] {
  const parsed = parseSource(text, file);
  const document = { ...parsed, locate: locate ?? parsed.locate };
  const fix = "Write `samples: { network: profile }` in the environment file (`samples.network`), or remove it.";
  const isRefusing = environment.samples?.network !== "profile";
  return judge(graphOfHelmValues(document), ceilingOf(environment))
    .filter(({ verdict }) => verdict !== "advice")
    .map((finding) => (isRefusing && asksBeyondProfile(finding) ? { ...finding, fix } : finding));
}

/** Helm reads YAML 1.1, in which `no` and `on` are not text. */
function textOf(values: object): string {
  return stringify(values, { version: "1.1", aliasDuplicateObjects: false });
}

/** Values that are within the profile stay as they are. */
function withProfileNetwork(source: Source, environment: Environment): Source {
  if (environment.samples?.network !== "profile" || !judgeValues(source, environment).some(asksBeyondProfile))
    return source;
  const { edits, changes, allow } = fitReach(valuesOf(source.text, source.file), environment);
  return { ...source, text: edited(source.text, edits), changes: [...changes, ...source.changes], allow };
}

export function environmentSource(written: Environment): Source {
  const environment = mapServices(written, (service) => withToolsFolder(service, written));
  const message = "it has the environment's services, with their limits and hardening, in place of the task's sandbox";
  return {
    file: "the environment's values",
    text: textOf(chartValues(environment)),
    services: environment.services,
    changes: [{ kind: "setting", key: "services", message }],
  };
}

const extensionSchema = z.strictObject({
  allow_domains: z.array(z.string()).default([]),
  allow_entities: z.array(z.string()).default([]),
});

function* limitChanges(name: string, written: Service, { cpus, memory }: Service): Generator<Change> {
  const note = (key: string, value: string, what: string): Change => {
    const message = `it is limited to ${value} ${what}, where the task sets no limit`;
    return { kind: "limits", service: name, key, values: [value], message };
  };
  if (written.cpus === undefined) yield note("cpus", String(cpus), "CPU");
  if (written.memory === undefined) yield note("mem_limit", String(memory), "of memory");
}

/**
 * As under Inspect's own conversion, a compose file reaches only what its extension lists, `init` does nothing,
 * and the services start together.
 */
function composeSource(project: Project, base: Environment, request: TaskRequest, file: string): Source {
  const changes = fitKeys(project, base, request);
  const { environment: written, locate } = composedEnvironment(project, base);
  const stated = statedLimits(base);
  const buildable = mapServices(written, (service) => ({
    ...service,
    ...processOf(service),
    init: undefined,
    dependsOn: undefined,
    cpus: service.cpus ?? stated.cpus ?? DEFAULT_LIMITS.cpus,
    memory: service.memory ?? stated.memory ?? DEFAULT_LIMITS.memory,
  }));
  requireBuildable({ environment: buildable, locate });
  const environment = mapServices(buildable, (service, name) => {
    const fitted = withToolsFolder(withSamplePrivileges(service, base), base);
    changes.push(...privilegeChanges(name, fitted, base), ...limitChanges(name, written.services[name] ?? {}, fitted));
    return fitted;
  });

  const extension = child(project.root, DOMAINS_EXTENSION);
  const asked = validate(extensionSchema, { value: extension ? plainOf(extension) : {}, locate: () => ({ file }) });
  const closed = chartValues({ ...environment, profile: { ...base.profile, network: "N2" }, allow: [], mirrors: [] });
  const text = textOf({ ...closed, allowDomains: asked.allow_domains, allowEntities: asked.allow_entities });
  const inComposeFile: Source["locate"] = (path) =>
    path[0] === "services" ? locate(path) : (extension?.at ?? { file });
  return withProfileNetwork({ file, text, locate: inComposeFile, services: environment.services, changes }, base);
}

function valuesSource(file: string, environment: Environment): Source {
  const written = disk.read(file);
  if (written === undefined) {
    throw new InputError({ file, message: "no such file", fix: "Check the task's sandbox configuration." });
  }
  const { edits, changes } = fitServices(valuesOf(written, file), environment);
  const { locate } = parseSource(written, file);
  return withProfileNetwork({ file, text: edited(written, edits), locate, services: {}, changes }, environment);
}

function fileSource(file: string | undefined, environment: Environment, request: TaskRequest): Source {
  if (file === undefined || basename(file) === ENVIRONMENT_CONFIG || resolve(file) === environment.compose) {
    return environmentSource(environment);
  }
  if (/compose\.ya?ml$/.test(file)) {
    return composeSource(readProject(resolve(file), workspaceOf(request)), environment, request, file);
  }
  if (isDockerfile(file)) {
    const fix = "Build and push it, and name it in a values file.";
    throw new InputError({ file, message: "a cluster cannot build an image", fix });
  }
  return valuesSource(file, environment);
}

export function sampleSource(environment: Environment, request: TaskRequest): Source {
  const { config } = request;
  if (!isRecord(config)) return fileSource(typeof config === "string" ? config : undefined, environment, request);
  if (field(config, "services") !== undefined) {
    const file = "the task's ComposeConfig";
    const document = { value: config, locate: () => ({ file }) };
    return composeSource(
      projectOf([document], resolve("compose.yaml"), workspaceOf(request)),
      environment,
      request,
      file,
    );
  }
  const { chart, context, values, ...settings } = config;
  if (chart || context) {
    const message = chart
      ? "the task has a chart of its own, whose output cannot be judged"
      : "the task chooses a cluster of its own";
    throw new RejectedError({ message, fix: "Remove `chart` and `context` from the task's sandbox configuration." });
  }
  return { ...fileSource(typeof values === "string" ? values : undefined, environment, request), settings };
}
