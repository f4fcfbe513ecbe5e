/** The values that a sample gets: its own, those of its compose file, or the environment's. */
import { basename, resolve } from "node:path";
import { stringify } from "yaml";
import { z } from "zod";
import { draftEnvironment } from "../../../../core/compose/environment.js";
import { child, plainOf } from "../../../../core/compose/node.js";
import { type Project, projectOf, readProject } from "../../../../core/compose/project.js";
import type { Workspace } from "../../../../core/document.js";
import { environmentFaults } from "../../../../core/environment/consistency.js";
import type { Environment } from "../../../../core/environment/environment.js";
import { networksSchema, servicesSchema } from "../../../../core/environment/schema.js";
import { problemOf, validate } from "../../../../core/environment/validate.js";
import { InputError, RejectedError } from "../../../../core/errors.js";
import { defaultServiceOf, type Service } from "../../../../core/service.js";
import { disk } from "../../../../policy-packs/sources/disk.js";
import { field, isRecord } from "../../../../policy-packs/values.js";
import type { SampleRequest } from "../../../harness/harness.js";
import { chartValues } from "./values.js";

/** `--sandbox k8s:sandfleet` chooses the environment's services over the task's. */
const ENVIRONMENT_CONFIG = "sandfleet";

export interface Source {
  /** What findings name. */
  file: string;
  text: string;
  /** Empty for a task's own values, which declare nothing that the probes could compare with. */
  services: Record<string, Service>;
  /** The provider's other settings, passed on as they are. */
  settings?: object;
}

export async function environmentSource(environment: Environment, file = "the environment's values"): Promise<Source> {
  // Helm reads YAML 1.1, in which `no` and `on` are not text.
  const text = stringify(await chartValues(environment), { version: "1.1", aliasDuplicateObjects: false });
  return { file, text, services: environment.services };
}

const sandboxSchema = z.object({
  services: servicesSchema,
  networks: networksSchema.default({}),
  defaultService: z.string().optional(),
});
const extensionSchema = z.strictObject({
  allow_domains: z.array(z.string()).default([]),
  allow_entities: z.array(z.string()).default([]),
});

/** As under Inspect's own conversion, a compose file reaches only what its extension lists, and `init` does nothing. */
async function composeSource(project: Project, base: Environment, file: string): Promise<Source> {
  const { document, problems } = draftEnvironment(project);
  if (problems.length > 0) throw new InputError(problems.flatMap((error) => error.problems));
  const sandbox = validate(sandboxSchema, document);
  const services = Object.fromEntries(
    Object.entries(sandbox.services).map(([name, service]) => [name, { ...service, init: undefined }]),
  );
  const defaultService = sandbox.defaultService ?? defaultServiceOf(services);
  const environment = { ...base, services, networks: sandbox.networks, defaultService };
  const faults = [...environmentFaults(environment)].map((fault) => problemOf(fault, document.locate));
  if (faults.length > 0) throw new InputError(faults);

  const extension = child(project.root, "x-inspect_k8s_sandbox");
  const asked = validate(extensionSchema, { value: extension ? plainOf(extension) : {}, locate: () => ({ file }) });
  const closed = await chartValues({
    ...environment,
    profile: { ...base.profile, network: "N2" },
    allow: [],
    mirrors: [],
  });
  const values = { ...closed, allowDomains: asked.allow_domains, allowEntities: asked.allow_entities };
  return { file, text: stringify(values, { version: "1.1", aliasDuplicateObjects: false }), services };
}

function workspaceOf({ variables = disk.variables as Record<string, string>, metadata }: SampleRequest): Workspace {
  const own = Object.entries(metadata).map(([key, value]) => [
    `SAMPLE_METADATA_${key.replaceAll(" ", "_").toUpperCase()}`,
    value,
  ]);
  return { read: disk.read, variables: { ...variables, ...Object.fromEntries(own) } };
}

async function fileSource(file: string | undefined, environment: Environment, request: SampleRequest): Promise<Source> {
  if (file === undefined || basename(file) === ENVIRONMENT_CONFIG || resolve(file) === environment.compose)
    return environmentSource(environment);
  if (/compose\.ya?ml$/.test(file))
    return composeSource(readProject(resolve(file), workspaceOf(request)), environment, file);
  if (/Dockerfile$/.test(file))
    throw new InputError({
      file,
      message: "a cluster cannot build an image",
      fix: "Build and push it, and name it in a values file.",
    });
  const text = disk.read(file);
  if (text === undefined)
    throw new InputError({ file, message: "no such file", fix: "Check the task's sandbox configuration." });
  return { file, text, services: {} };
}

export async function sampleSource(environment: Environment, request: SampleRequest): Promise<Source> {
  const { config } = request;
  if (!isRecord(config)) return fileSource(typeof config === "string" ? config : undefined, environment, request);
  if (field(config, "services") !== undefined) {
    const file = "the task's ComposeConfig";
    const project = projectOf(
      [{ value: config, locate: () => ({ file }) }],
      resolve("compose.yaml"),
      workspaceOf(request),
    );
    return composeSource(project, environment, file);
  }
  const { chart, context, values, ...settings } = config;
  if (chart || context) {
    const message = chart
      ? "the task has a chart of its own, whose output cannot be judged"
      : "the task chooses a cluster of its own";
    throw new RejectedError({ message, fix: "Remove `chart` and `context` from the task's sandbox configuration." });
  }
  return { ...(await fileSource(typeof values === "string" ? values : undefined, environment, request)), settings };
}
