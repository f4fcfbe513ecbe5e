/** A sample's compose file as an environment, for the back ends whose providers take one. */
import { z } from "zod";
import { draftEnvironment } from "../../core/compose/environment.js";
import { child } from "../../core/compose/node.js";
import type { Project } from "../../core/compose/project.js";
import type { SourceDocument } from "../../core/document.js";
import { environmentFaults } from "../../core/environment/consistency.js";
import type { Environment } from "../../core/environment/environment.js";
import { partName } from "../../core/environment/fields.js";
import { networksSchema, servicesSchema } from "../../core/environment/schema.js";
import { problemOf, validate } from "../../core/environment/validate.js";
import { InputError } from "../../core/errors.js";
import { defaultServiceOf, type Service } from "../../core/service.js";
import { METADATA_PREFIX, mapServices } from "./task.js";

const sandboxSchema = z.object({
  services: servicesSchema,
  networks: networksSchema.default({}),
  defaultService: partName.optional(),
});

/** A sample's metadata is the task's own data, whatever its key is called: a flag to capture is no credential. */
function hostSecrets({ root }: Project, name: string, { secretVariables }: Service): string[] | undefined {
  const sourcesOf = (variable: string): readonly string[] =>
    child(root, "services", name, "environment", variable)?.from?.secret ?? [];
  return secretVariables?.filter((variable) =>
    sourcesOf(variable).some((source) => !source.startsWith(METADATA_PREFIX)),
  );
}

export interface ComposedEnvironment {
  /** The run's environment, with the sample's services. */
  environment: Environment;
  locate: SourceDocument["locate"];
}

/** Throws for any key that no sandbox can honour. */
export function composedEnvironment(project: Project, base: Environment, defaultService?: string): ComposedEnvironment {
  const { document, problems } = draftEnvironment(project);
  if (problems.length > 0) throw new InputError(problems.flatMap((error) => error.problems));
  const sandbox = validate(sandboxSchema, document);
  const environment = {
    ...base,
    count: 0,
    services: sandbox.services,
    networks: sandbox.networks,
    defaultService: defaultService ?? sandbox.defaultService ?? defaultServiceOf(sandbox.services),
  };
  return {
    environment: mapServices(environment, (service, name) => ({
      ...service,
      secretVariables: hostSecrets(project, name, service),
    })),
    locate: document.locate,
  };
}

/** Throws for whatever the back end cannot build. */
export function requireBuildable({ environment, locate }: ComposedEnvironment): void {
  const problems = [...environmentFaults(environment)].map((fault) => problemOf(fault, locate));
  if (problems.length > 0) throw new InputError(problems);
}
