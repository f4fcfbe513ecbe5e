/** Admission on Kubernetes, with no cluster. */
import type { Environment } from "../../../core/environment/environment.js";
import { rejects } from "../../../core/findings.js";
import type { Preview, TaskRequest } from "../task.js";
import { valuesForCluster } from "./plain.js";
import { judgeValues, sampleSource } from "./source.js";

export const kinds = ["compose", "helm-values"];

export function preview(environment: Environment, request: TaskRequest): Preview {
  const source = sampleSource(environment, request);
  const findings = judgeValues(source, environment);
  // It throws for what the cluster's policies cannot give.
  if (!findings.some(rejects)) valuesForCluster(source, environment);
  return { findings, changes: source.changes };
}
