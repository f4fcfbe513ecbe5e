/** What someone who escaped to a node would find there. */
import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { isReviewed } from "../../reviewed/index.js";
import { always, exceeds, type Observation, type Rule, unproven, whenIsolated } from "../../rule.js";
import { field, isRecord, isUnset, items, record, text } from "../../values.js";
import { fields, unknownInputs } from "../shape.js";
import { at } from "./objects.js";
import { EKS_ADDON, EKS_CLUSTER, NODE_GROUP } from "./types.js";

const IAM_ROLE = "aws:iam/role:Role";
const ATTACHMENT = "aws:iam/rolePolicyAttachment:RolePolicyAttachment";
const LAUNCH_TEMPLATE = "aws:ec2/launchTemplate:LaunchTemplate";

/** The resource that an input names: by its known value, or else by the one edge that it was computed along. */
function resolve(graph: Graph, from: Resource, path: string, type: string): Resource | undefined {
  const value = at(from.props, path);
  const edges = graph.referencedBy(from, path.split(".")[0] ?? "");
  const isNamed = ({ id, outputs, props }: Resource): boolean =>
    [id, outputs?.arn, outputs?.name, props.name].includes(value);
  if (typeof value === "string")
    return graph.ofType(type).find((one) => isNamed(one) && one.provider === from.provider);
  return value === UNKNOWN && edges.length === 1 && edges[0]?.type === type ? edges[0] : undefined;
}

const ROLES = {
  [NODE_GROUP]: {
    input: "nodeRoleArn",
    service: "ec2.amazonaws.com",
    policies:
      /^arn:aws[\w-]*:iam::aws:policy\/Amazon(EKSWorkerNode(Minimal)?Policy|EC2ContainerRegistry(Pull|Read)Only)$/,
  },
  [EKS_CLUSTER]: {
    input: "roleArn",
    service: "eks.amazonaws.com",
    policies: /^arn:aws[\w-]*:iam::aws:policy\/AmazonEKSClusterPolicy$/,
  },
};
const ROLE_INPUTS =
  fields(`assumeRolePolicy description forceDetachPolicies inlinePolicies managedPolicyArns maxSessionDuration
  name namePrefix path permissionsBoundary tags tagsAll`);

function trustsOnly(document: unknown, service: string): boolean {
  try {
    const statements = [field(typeof document === "string" ? JSON.parse(document) : document, "Statement")].flat();
    return statements.every((statement) => {
      const principal = field(statement, "Principal");
      return (
        isRecord(principal) &&
        Object.keys(principal).join() === "Service" &&
        [principal.Service].flat().join() === service
      );
    });
  } catch {
    return false;
  }
}

/** Whether an IAM resource gives something to the role, or may. */
function bearsOn(graph: Graph, grant: Resource, role: Resource): boolean {
  const names: unknown[] = [role.props.name, role.outputs?.name, role.id].filter((name) => typeof name === "string");
  return ["role", "roles", "roleName"].some((input) => {
    const [written, edges] = [[grant.props[input]].flat(), graph.referencedBy(grant, input)];
    return (
      edges.includes(role) || written.some((name) => names.includes(name) || (name === UNKNOWN && edges.length === 0))
    );
  });
}

function* roleFaults(graph: Graph, role: Resource, service: string, allowed: RegExp): Generator<Observation> {
  const managed = function* (resource: Resource, path: string, arn: unknown): Generator<Observation> {
    if (typeof arn !== "string") yield unproven(resource, path);
    else if (!allowed.test(arn)) yield exceeds(resource, path, `grants ${arn.split("/").at(-1)}`);
  };
  yield* unknownInputs(role, ROLE_INPUTS);
  if (!trustsOnly(role.props.assumeRolePolicy, service))
    yield exceeds(role, "assumeRolePolicy", `may trust more than ${service}`);
  if (!isUnset(role.props.inlinePolicies)) yield exceeds(role, "inlinePolicies", "has a policy of its own");
  for (const [path, arn] of items(role.props.managedPolicyArns, "managedPolicyArns")) yield* managed(role, path, arn);
  for (const grant of graph.resources.filter((one) => one.type.startsWith("aws:iam/") && bearsOn(graph, one, role))) {
    if (grant.type === ATTACHMENT) yield* managed(grant, "policyArn", grant.props.policyArn);
    else yield exceeds(grant, "", "adds to a role of the cluster, or hands it on");
  }
}

export const nodeRole: Rule = {
  id: "kubernetes-node-role",
  axis: "iam",
  requirement:
    "A node's role can only join the cluster and pull images, and a cluster's role has only EKS's own policy.",
  fix: "Declare the role in this stack, with AmazonEKSWorkerNodePolicy and AmazonEC2ContainerRegistryPullOnly alone.",
  appliesTo: always,

  *check(graph) {
    for (const [type, { input, service, policies }] of Object.entries(ROLES)) {
      for (const user of graph.ofType(type)) {
        const role = resolve(graph, user, input, IAM_ROLE);
        if (role) yield* roleFaults(graph, role, service, policies);
        else yield unproven(user, input, "uses a role that is defined elsewhere");
      }
    }
  },
};

const TEMPLATE_INPUTS = fields(
  "description instanceType keyName name namePrefix region tagSpecifications tags tagsAll updateDefaultVersion userData",
  {
    blockDeviceMappings: fields("deviceName", {
      ebs: fields("deleteOnTermination encrypted iops kmsKeyId throughput volumeSize volumeType"),
    }),
    metadataOptions: fields("httpEndpoint httpProtocolIpv6 httpPutResponseHopLimit httpTokens instanceMetadataTags"),
  },
);

/** A node's user data with its parameters taken out, where they have the only form that is safe in a shell. */
export function userDataProgram(encoded: string): string {
  return Buffer.from(encoded, "base64")
    .toString()
    .replace(/^url='https:\/\/[\w./:%~+-]+'$/m, "url=")
    .replace(/^sha512='[0-9a-f]{128}'$/m, "sha512=")
    .replace(/^( +podPidsLimit:) [1-9]\d*$/m, "$1");
}

function* templateFaults(template: Resource, isForSandboxes: boolean): Generator<Observation> {
  const { metadataOptions, keyName } = template.props;
  yield* unknownInputs(template, TEMPLATE_INPUTS);
  for (const [key, safe] of Object.entries({ httpTokens: "required", httpPutResponseHopLimit: 1 })) {
    const value = field(metadataOptions, key);
    if (value === UNKNOWN) yield unproven(template, `metadataOptions.${key}`);
    else if (value !== safe)
      yield exceeds(template, `metadataOptions.${key}`, "lets a pod ask for the node's credentials");
  }
  if (!isUnset(keyName)) yield exceeds(template, "keyName", "opens the nodes to SSH");
  const userData = text(template.props.userData);
  if (userData === undefined && isForSandboxes) yield exceeds(template, "userData", "does not install gVisor");
  else if (
    userData === UNKNOWN ||
    (userData !== undefined && !isReviewed("eks-node-user-data", userDataProgram(userData)))
  )
    yield unproven(template, "userData", "is not the set-up of gVisor that the rules know, pinned by checksum");
}

/** Each change to a launch template makes a new version, and the older ones stay. */
function isDeclaredVersion(version: unknown, { props, outputs }: Resource): boolean {
  if (version === "$Default") return props.updateDefaultVersion === true;
  const latest = outputs?.latestVersion;
  return (
    typeof version !== "string" || version === "$Latest" || typeof latest !== "number" || version === String(latest)
  );
}

export const nodePool: Rule = {
  id: "kubernetes-node-pool",
  axis: "host",
  requirement:
    "A node needs a token for metadata with a hop limit of 1, takes no SSH, waits for Cilium, and installs only a pinned gVisor.",
  fix: "Use sandfleet's GvisorNodePool, or give the group a launch template and taints like its own.",
  appliesTo: whenIsolated,

  *check(graph) {
    for (const group of graph.ofType(NODE_GROUP)) {
      const { launchTemplate, remoteAccess, taints, amiType, labels } = group.props;
      const key = isUnset(field(launchTemplate, "id")) ? "name" : "id";
      const template = resolve(graph, group, `launchTemplate.${key}`, LAUNCH_TEMPLATE);
      const effects = new Map(items(taints, "").map(([, taint]) => [field(taint, "key"), field(taint, "effect")]));
      const isForSandboxes =
        effects.has("sandfleet.gvisor") || Object.keys(record(labels)).includes("sandfleet.gvisor");
      if (template) yield* templateFaults(template, isForSandboxes);
      else yield unproven(group, "launchTemplate", "has no launch template in this stack");
      if (template && !isDeclaredVersion(field(launchTemplate, "version"), template))
        yield unproven(group, "launchTemplate.version", "is not the version of the template that this stack declares");
      if (!isUnset(remoteAccess)) yield exceeds(group, "remoteAccess", "opens the nodes to SSH");
      if (!/^AL2023_(x86_64|ARM_64)_STANDARD$/.test(String(amiType ?? "AL2023_x86_64_STANDARD")))
        yield unproven(group, "amiType", "is not an image that the set-up is written for");
      if (effects.get("node.cilium.io/agent-not-ready") !== "NO_EXECUTE")
        yield exceeds(group, "taints", "lets pods start before Cilium, with no policy");
      if (
        !isUnset(template?.props.userData) &&
        !["NO_SCHEDULE", "NO_EXECUTE"].includes(String(effects.get("sandfleet.gvisor")))
      )
        yield exceeds(group, "taints", "lets other pods share the sandboxes' nodes");
    }
    for (const addon of graph.ofType(EKS_ADDON).filter(({ props }) => props.addonName !== "coredns"))
      yield unproven(addon, "addonName", "what this add-on would create cannot be seen", "Move it to another stack.");
  },
};

export const privateCluster: Rule = {
  id: "kubernetes-private-cluster",
  axis: "network",
  requirement: "An EKS cluster's API server has no public address, and its pods have no IPv6.",
  fix: "Set `endpointPublicAccess: false` and `endpointPrivateAccess: true`, and keep to IPv4.",
  isLocal: true,
  appliesTo: whenIsolated,

  *check(graph) {
    for (const cluster of graph.ofType(EKS_CLUSTER)) {
      const path = "vpcConfig.endpointPublicAccess";
      if (at(cluster.props, path) === UNKNOWN) yield unproven(cluster, path);
      else if (at(cluster.props, path) !== false) yield exceeds(cluster, path, "internet → the API server");
      if ((at(cluster.props, "kubernetesNetworkConfig.ipFamily") ?? "ipv4") !== "ipv4")
        yield exceeds(cluster, "kubernetesNetworkConfig.ipFamily", "gives pods IPv6");
    }
  },
};
