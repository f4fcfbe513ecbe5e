/** A Harbor task's sandbox as it is declared: its compose project, and the hosts that its phases may reach. */
import { child, derive, fieldsOf } from "../../../core/compose/node.js";
import type { HarborSandbox } from "../../../core/harbor/task.js";
import { Graph, type Resource } from "../../graph.js";
import { HARBOR_NETWORK } from "../../rules/docker/types.js";
import { graphsOfCompose } from "./index.js";

/** Harbor holds only the services that name no network to the task's policy. Rewrites the project in place. */
function closeFilteredServices({ project }: HarborSandbox): void {
  for (const service of fieldsOf(child(project.root, "services")).values()) {
    const namesNetwork = child(service, "network_mode") ?? child(service, "networks");
    if (!namesNetwork) service.value = new Map([...fieldsOf(service), ["network_mode", derive(service, "none")]]);
  }
}

export function graphsOfHarborSandbox(sandbox: HarborSandbox): Graph[] {
  const { project, allow, networkAt } = sandbox;
  if (allow !== undefined) closeFilteredServices(sandbox);
  const declared: Resource = {
    urn: HARBOR_NETWORK,
    type: HARBOR_NETWORK,
    name: "task",
    props: { allowedHosts: allow ?? [] },
    locate: (input) => ({ ...networkAt, path: input && "allowed_hosts" }),
  };
  return graphsOfCompose(project).map(({ resources, kind }) => new Graph([...resources, declared], kind));
}
