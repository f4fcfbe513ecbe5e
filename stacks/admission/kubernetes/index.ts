/** Admission on Kubernetes, with no cluster. */
import type { Environment } from "../../../core/environment/environment.js";
import type { Preview, TaskRequest } from "../task.js";
import { judgeValues, sampleSource } from "./source.js";

export const kinds = ["compose", "helm-values"];

export function preview(environment: Environment, request: TaskRequest): Preview {
  const source = sampleSource(environment, request);
  return { findings: judgeValues(source, environment), changes: source.changes };
}
