/** Admission on Docker, with no daemon: this machine stands for the host. */
import { availableParallelism, totalmem } from "node:os";
import { DEFAULT_ADDRESS_RANGE } from "../../../components/docker/address-plan.js";
import { harnessUplink, samplePlan } from "../../../components/docker/sample-template.js";
import { AddressSet } from "../../../core/addresses.js";
import { hostsOf } from "../../../core/backends/docker/hosts.js";
import type { Environment } from "../../../core/environment/environment.js";
import type { Preview, TaskRequest } from "../task.js";
import { judgePlan } from "./judge.js";
import { sampleSource } from "./source.js";

export const kinds = ["compose", "dockerfile"];

export function preview(environment: Environment, request: TaskRequest): Preview {
  const source = sampleSource(environment, request, { cpus: availableParallelism(), memoryBytes: totalmem() });
  const { addressRange = DEFAULT_ADDRESS_RANGE, addresses = [] } = hostsOf(environment)[0] ?? {};
  const site = { labels: {}, addressRange, taken: AddressSet.of(), seed: "preview" };
  const uplink = harnessUplink(site);
  const plan = samplePlan(source.environment, "preview", { ...site, uplink, publicAddresses: addresses });
  return { findings: judgePlan(plan, uplink, source, environment), changes: source.changes };
}
