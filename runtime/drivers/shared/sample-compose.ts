/** A sample's compose file as an environment, for the back ends whose providers take one. */
import { z } from "zod";
import { draftEnvironment } from "../../../core/compose/environment.js";
import { child } from "../../../core/compose/node.js";
import type { Project } from "../../../core/compose/project.js";
import type { SourceDocument, Workspace } from "../../../core/document.js";
import { environmentFaults } from "../../../core/environment/consistency.js";
import type { Environment } from "../../../core/environment/environment.js";
import { partName } from "../../../core/environment/fields.js";
import { networksSchema, servicesSchema } from "../../../core/environment/schema.js";
import { problemOf, validate } from "../../../core/environment/validate.js";
import { InputError } from "../../../core/errors.js";
import { defaultServiceOf, type Service } from "../../../core/service.js";
import { disk } from "../../../policy-packs/sources/disk.js";
import type { SampleRequest } from "../../contract/harness.js";

/** `--sandbox PROVIDER:sandfleet` chooses the environment's services over the task's. */
export const ENVIRONMENT_CONFIG = "sandfleet";

/** The sandbox of a task that names none. */
export const INSPECT_DEFAULT: Service = { image: "python:3.12-bookworm", command: ["tail", "-f", "/dev/null"] };

const sandboxSchema = z.object({
  services: servicesSchema,
  networks: networksSchema.default({}),
  defaultService: partName.optional(),
});

export function workspaceOf({
  variables = disk.variables as Record<string, string>,
  metadata,
}: SampleRequest): Workspace {
  const own = Object.entries(metadata).map(([key, value]) => [
    `SAMPLE_METADATA_${key.replaceAll(" ", "_").toUpperCase()}`,
    value,
  ]);
  return { read: disk.read, variables: { ...variables, ...Object.fromEntries(own) } };
}

/** A sample's metadata is the task's own data, whatever its key is called: a flag to capture is no credential. */
function hostSecrets({ root }: Project, name: string, { secretVariables }: Service): string[] | undefined {
  const sourcesOf = (variable: string): readonly string[] =>
    child(root, "services", name, "environment", variable)?.from?.secret ?? [];
  return secretVariables?.filter((variable) =>
    sourcesOf(variable).some((source) => !source.startsWith("SAMPLE_METADATA_")),
  );
}

export interface ComposedEnvironment {
  /** The run's environment, with the sample's services. */
  environment: Environment;
  locate?: SourceDocument["locate"];
}

/** `adjust` fits each service to the back end. Throws for whatever that cannot honour. */
export function composedEnvironment(
  project: Project,
  base: Environment,
  adjust: (service: Service) => Service,
  defaultService?: string,
): ComposedEnvironment {
  const { document, problems } = draftEnvironment(project);
  if (problems.length > 0) throw new InputError(problems.flatMap((error) => error.problems));
  const sandbox = validate(sandboxSchema, document);
  const services = Object.fromEntries(
    Object.entries(sandbox.services).map(([name, service]) => [
      name,
      { ...adjust(service), secretVariables: hostSecrets(project, name, service) },
    ]),
  );
  const environment = {
    ...base,
    services,
    networks: sandbox.networks,
    defaultService: defaultService ?? sandbox.defaultService ?? defaultServiceOf(services),
  };
  const faults = [...environmentFaults(environment)].map((fault) => problemOf(fault, document.locate));
  if (faults.length > 0) throw new InputError(faults);
  return { environment, locate: document.locate };
}
