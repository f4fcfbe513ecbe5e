/** A Harbor task's sandbox, as the services of an environment. */
import { domainPattern } from "../../core/environment/fields.js";
import type { HarborSandbox } from "../../core/harbor/task.js";
import { DEFAULT_NETWORK } from "../../core/service.js";
import type { Draft } from "./draft.js";
import { draftOfProject } from "./from-compose.js";

/** The services are the agent's. The list also has the names of any verifier that has a sandbox of its own. */
export function draftOfHarborTask([agent, ...verifiers]: [HarborSandbox, ...HarborSandbox[]]): Draft {
  const draft = draftOfProject(agent.project);
  for (const { allow = [], networkAt } of [agent, ...verifiers]) {
    for (const host of allow) {
      const pattern = domainPattern.safeParse(host).data;
      if (pattern) draft.allow.push(pattern);
      else draft.changes.push({ ...networkAt, message: `left out the host ${host}, which an environment cannot hold` });
    }
  }
  if (agent.allow?.length === 0) {
    const names = [DEFAULT_NETWORK, ...Object.keys(draft.networks)];
    draft.networks = Object.fromEntries(names.map((name) => [name, { internal: true }]));
  }
  if (verifiers.length > 0) draft.changes.push({ message: "left out the services of the verifier's own sandbox" });
  return draft;
}
