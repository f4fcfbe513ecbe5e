/** The values that a sample gets: its own, those of its compose file, or the environment's. */

import { basename, resolve } from "node:path";
import { stringify } from "yaml";
import { z } from "zod";
import { child, plainOf } from "../../../../core/compose/node.js";
import { type Project, projectOf, readProject } from "../../../../core/compose/project.js";
import type { Environment } from "../../../../core/environment/environment.js";
import { validate } from "../../../../core/environment/validate.js";
import { InputError, RejectedError } from "../../../../core/errors.js";
import type { Service } from "../../../../core/service.js";
import { disk } from "../../../../policy-packs/sources/disk.js";
import { field, isRecord } from "../../../../policy-packs/values.js";
import type { SampleRequest } from "../../../contract/harness.js";
import { composedEnvironment, ENVIRONMENT_CONFIG, workspaceOf } from "../../shared/sample-compose.js";
import { chartValues } from "./values.js";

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

const extensionSchema = z.strictObject({
  allow_domains: z.array(z.string()).default([]),
  allow_entities: z.array(z.string()).default([]),
});

/** As under Inspect's own conversion, a compose file reaches only what its extension lists, and `init` does nothing. */
async function composeSource(project: Project, base: Environment, file: string): Promise<Source> {
  const { environment } = composedEnvironment(project, base, (service) => ({ ...service, init: undefined }));
  const extension = child(project.root, "x-inspect_k8s_sandbox");
  const asked = validate(extensionSchema, { value: extension ? plainOf(extension) : {}, locate: () => ({ file }) });
  const closed = await chartValues({
    ...environment,
    profile: { ...base.profile, network: "N2" },
    allow: [],
    mirrors: [],
  });
  const values = { ...closed, allowDomains: asked.allow_domains, allowEntities: asked.allow_entities };
  return {
    file,
    text: stringify(values, { version: "1.1", aliasDuplicateObjects: false }),
    services: environment.services,
  };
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
