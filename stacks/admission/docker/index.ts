/** Admission on Docker, with no daemon: this machine stands for the host. */
import { availableParallelism, totalmem } from "node:os";
import { DEFAULT_ADDRESS_RANGE } from "../../../components/docker/address-plan.js";
import { harnessUplink, samplePlan } from "../../../components/docker/sample-template.js";
import { AddressSet } from "../../../core/addresses.js";
import { hostsOf } from "../../../core/backends/docker/hosts.js";
import type { Environment } from "../../../core/environment/environment.js";
import { readHarborTask } from "../../../core/harbor/task.js";
import { GATEWAY_SERVICE } from "../../../core/service.js";
import { type Preview, type TaskRequest, workspaceOf } from "../task.js";
import { judgePlan } from "./judge.js";
import { sampleSource } from "./source.js";

export const kinds = ["compose", "dockerfile", "harbor-task"];

function previewSandbox(environment: Environment, request: TaskRequest): Preview {
  const source = sampleSource(environment, request, { cpus: availableParallelism(), memoryBytes: totalmem() });
  const { addressRange = DEFAULT_ADDRESS_RANGE, addresses = [] } = hostsOf(environment)[0] ?? {};
  const site = { labels: {}, addressRange, taken: AddressSet.of(), seed: "preview" };
  const uplink = harnessUplink(site);
  const plan = samplePlan(source.environment, "preview", { ...site, uplink, publicAddresses: addresses });
  // Advice about the gateway is the environment's, and `check` gives it there.
  const findings = judgePlan(plan, uplink, source, environment).filter(
    ({ verdict, resource }) => verdict !== "advice" || resource !== GATEWAY_SERVICE,
  );
  return { findings, changes: source.changes };
}

function withoutRepeats<Item>(items: Item[]): Item[] {
  return [...new Map(items.map((item) => [JSON.stringify(item), item])).values()];
}

export function preview(environment: Environment, request: TaskRequest, kind: string): Preview {
  if (kind !== "harbor-task") return previewSandbox(environment, request);
  const previews = readHarborTask(String(request.config), workspaceOf(request)).map(({ project, allow }) =>
    previewSandbox(environment, { ...request, project, allow }),
  );
  return {
    findings: withoutRepeats(previews.flatMap(({ findings }) => findings)),
    changes: withoutRepeats(previews.flatMap(({ changes }) => changes)),
  };
}
