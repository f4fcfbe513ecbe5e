/** What belongs to an EKS cluster is judged by the Kubernetes rules. */
import type { Graph, Resource } from "../../graph.js";
import { field, items } from "../../values.js";
import { holdingsOf } from "./iam/holdings.js";
import { candidates, linked } from "./links.js";
import { scalingGroupsOf } from "./scaling-groups.js";
import { LAUNCH_TEMPLATE, ROLE, SUBNET, VPC } from "./types.js";

function usedByEks(graph: Graph): Set<Resource> {
  const used = graph.resources
    .filter(({ type }) => type.startsWith("aws:eks/"))
    .flatMap((user) => {
      const { roleArn, nodeRoleArn, launchTemplate, subnetIds, vpcConfig } = user.props;
      const values: [string, unknown][] = [
        ["roleArn", roleArn],
        ["nodeRoleArn", nodeRoleArn],
        ["launchTemplate.id", field(launchTemplate, "id")],
        ["launchTemplate.name", field(launchTemplate, "name")],
        ...items(subnetIds, "subnetIds"),
        ...items(field(vpcConfig, "subnetIds"), "vpcConfig.subnetIds"),
      ];
      return values.flatMap(
        ([path, value]) => candidates(graph, user, path, value, [ROLE, LAUNCH_TEMPLATE, SUBNET]) ?? [],
      );
    });
  return new Set(
    used.flatMap((resource) => (resource.type === SUBNET ? (linked(graph, resource, "vpcId", VPC) ?? []) : resource)),
  );
}

export function holdsEks(graph: Graph, vpc: Resource): boolean {
  return graph.view(usedByEks).has(vpc);
}

/** Whether this is a role, a policy or attachment of one, or a launch template, that only `aws:eks/*` resources use. */
export function isOnlyForEks(graph: Graph, resource: Resource): boolean {
  const used = graph.view(usedByEks);
  if (resource.type === LAUNCH_TEMPLATE) return used.has(resource) && scalingGroupsOf(graph, resource).length === 0;
  const { attachments, holdings } = holdingsOf(graph);
  const isEksRole = (role: Resource | undefined): boolean =>
    role !== undefined && used.has(role) && !attachments.has(role);
  if (resource.type === ROLE) return isEksRole(resource);
  const own = holdings.filter(({ via, source }) => via === resource || source === resource);
  return own.length > 0 && own.every(({ role }) => isEksRole(role));
}
