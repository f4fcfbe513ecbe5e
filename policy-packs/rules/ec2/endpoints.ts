import { grantedBuckets, grantsFor } from "../../../core/backends/ec2/grants.js";
import { partitionOf } from "../../../core/backends/ec2/partitions.js";
import type { Ceiling } from "../../../core/ceiling.js";
import type { Graph, Resource } from "../../graph.js";
import { advice, always, exceeds, type Observation, type Rule, unproven, whenNetworkLimited } from "../../rule.js";
import { isUnset } from "../../values.js";
import { endpointCeiling } from "./iam/ceilings.js";
import { covers } from "./iam/compare.js";
import { readGuard, readPolicy, type Statement } from "./iam/document.js";
import { judgePolicy, unreadPolicy } from "./iam/judge-policy.js";
import { bucketArns, ownBuckets } from "./iam/own.js";
import { judgeCallers } from "./iam/principals.js";
import { nearGuests } from "./layout.js";
import { pointingAt } from "./links.js";
import { ENDPOINT, ENDPOINT_POLICY } from "./types.js";

const NEEDED = ["s3", "ssm", "ssmmessages", "ec2messages"];

/** Undefined unless it is a service of AWS itself. */
function serviceOf({ props }: Resource): string | undefined {
  const [, region = "", service] =
    /^(?:cn\.)?com\.amazonaws\.([a-z0-9-]+)\.([a-z0-9.-]+)$/.exec(
      typeof props.serviceName === "string" ? props.serviceName : "",
    ) ?? [];
  return partitionOf(region) && service;
}

/** The resources that give an endpoint its policy. One that has no `policy` gives it the default, which allows everything. */
function policyHolders(graph: Graph, endpoint: Resource): Resource[] {
  const separate = pointingAt(graph, endpoint, ENDPOINT_POLICY, "vpcEndpointId");
  // What was read back when the endpoint was made is from before a separate policy replaced it.
  const declaresNone = isUnset(endpoint.props.policy) || endpoint.isFromOutputs?.("policy");
  return separate.length > 0 && declaresNone ? separate : [endpoint, ...separate];
}

export const endpointServices: Rule = {
  id: "ec2-endpoint-service",
  axis: "network",
  requirement: "VPC endpoints lead only to AWS's own services, and at N1 and N2 only to SSM and S3.",
  fix: "Remove the endpoint.",
  appliesTo: always,

  *check(graph, { profile }) {
    for (const endpoint of nearGuests(graph, ENDPOINT)) {
      const { serviceName, vpcEndpointType = "Gateway" } = endpoint.props;
      const service = serviceOf(endpoint);
      const trail = `a guest → ${endpoint.name} →`;
      if (typeof vpcEndpointType !== "string") yield unproven(endpoint, "vpcEndpointType");
      else if (!["Gateway", "Interface"].includes(vpcEndpointType))
        yield exceeds(endpoint, "vpcEndpointType", `${trail} another network`);
      else if (typeof serviceName !== "string") yield unproven(endpoint, "serviceName");
      else if (!service || (profile.network !== "N0" && !NEEDED.includes(service)))
        yield exceeds(endpoint, "serviceName", `${trail} ${serviceName}`);
    }
  },
};

function* foreignBuckets(
  graph: Graph,
  { settings }: Ceiling,
  holder: Resource,
  statement: Statement,
  trail: string,
): Generator<Observation> {
  const own = bucketArns([...ownBuckets(graph), ...grantedBuckets(settings.ec2?.grants ?? [])], "", "/*");
  const foreign = statement.resources.negated
    ? "any bucket"
    : statement.resources.patterns.find((resource) => !own.some((arn) => covers(arn, resource)));
  if (foreign !== undefined)
    yield exceeds(holder, "policy", `${trail} ${foreign}, which is not the run's own (${statement.label})`);
}

export const endpointReach: Rule = {
  id: "ec2-endpoint-reach",
  axis: "network",
  requirement:
    "Each endpoint has a policy that admits only this account's principals and, for S3, only the run's buckets.",
  fix: "Give it a policy with an `aws:PrincipalArn` or `aws:PrincipalAccount` condition, and name the bucket.",
  appliesTo: whenNetworkLimited,

  *check(graph, ceiling) {
    for (const endpoint of nearGuests(graph, ENDPOINT)) {
      const service = serviceOf(endpoint);
      const trail = `a guest → ${endpoint.name} →`;
      for (const holder of policyHolders(graph, endpoint)) {
        const policy = isUnset(holder.props.policy) ? undefined : readGuard(holder.props.policy, "endpoint");
        if (policy === undefined)
          yield exceeds(holder, "policy", `${trail} any account's ${service ?? "service"}: there is no policy`);
        else if (typeof policy === "string") yield unreadPolicy({ resource: holder, path: "policy" }, policy);
        for (const statement of Array.isArray(policy) ? policy.filter(({ effect }) => effect === "Allow") : []) {
          yield* judgeCallers(
            graph,
            ceiling,
            { resource: holder, path: "policy" },
            statement,
            `${trail} another account, with its credentials`,
          );
          if (service === "s3") yield* foreignBuckets(graph, ceiling, holder, statement, trail);
        }
      }
      const writes = grantsFor(ceiling.settings.ec2?.grants ?? [], service ?? "")
        .flatMap(({ actions }) => actions)
        .filter((action) => !/:(Get|List|Describe)/.test(action));
      if (writes.length > 0)
        yield advice(endpoint, "policy", `the grant of ${writes.join(", ")} lets data leave`, "Grant only reading.");
    }
  },
};

export const endpointAuthority: Rule = {
  id: "ec2-iam-endpoint-policy",
  axis: "iam",
  requirement:
    "An endpoint's policy allows no more than a guest's own calls and presigned transfers, and only to this account.",
  fix: "List only the SSM agent's actions, and s3:GetObject and s3:PutObject on the run's bucket.",
  appliesTo: whenNetworkLimited,

  *check(graph, ceiling) {
    for (const holder of nearGuests(graph, ENDPOINT).flatMap((endpoint) => policyHolders(graph, endpoint))) {
      const place = { resource: holder, path: "policy" };
      const { policy } = holder.props;
      if (isUnset(policy)) {
        yield exceeds(holder, "policy", "with no policy, anyone may do anything through it");
        continue;
      }
      yield* judgePolicy(place, policy, "an endpoint", () => endpointCeiling(graph, ceiling));
      const statements = readPolicy(policy);
      for (const statement of Array.isArray(statements) ? statements.filter(({ effect }) => effect === "Allow") : []) {
        yield* judgeCallers(graph, ceiling, place, statement, "admits principals of other accounts");
      }
    }
  },
};
