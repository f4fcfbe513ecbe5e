/** What is the stack's own, as policies would name it. */
import { roleName } from "../../../../core/backends/ec2/names.js";
import { PARTITION_NAMES } from "../../../../core/backends/ec2/partitions.js";
import type { Ceiling } from "../../../../core/ceiling.js";
import { isRunId, LABELS } from "../../../../core/ownership.js";
import type { Graph, Resource } from "../../../graph.js";
import { nameOf } from "../links.js";
import { homeAccount, isInOwnAccount } from "../providers.js";
import { tagOf } from "../tags.js";
import { BUCKETS, KMS_KEY, LOG_GROUP, ROLE, VPC } from "../types.js";

/** From the ceiling, the guests' provider or what was created; never from a policy's own words. */
export function ownAccount(graph: Graph, { settings }: Ceiling): string | undefined {
  return settings.ec2?.accountId ?? graph.view(homeAccount);
}

/** A name becomes part of a pattern, so one with a wildcard or a variable counts as unknown. */
function literalNames(graph: Graph, resources: Resource[], input?: string): string[] {
  return resources
    .filter((resource) => isInOwnAccount(graph, resource))
    .flatMap((resource) => nameOf(resource, input) ?? [])
    .filter((name) => /^[^*?$]+$/.test(name));
}

export function ownBuckets(graph: Graph): string[] {
  return literalNames(graph, graph.ofType(...BUCKETS), "bucket");
}

/** A key's ARN is known only once it exists. */
export function ownKeyArns(graph: Graph): string[] {
  return literalNames(graph, graph.ofType(KMS_KEY), "arn");
}

/**
 * The stack's run. Where its resources name several, a tag is not enough: a run is the stack's if the stack makes that
 * run's guest role, whose name is unique in the account. Failing that, it is the one run of its VPCs.
 */
export function ownRuns(graph: Graph): Set<string> {
  const runsOn = (resources: readonly Resource[]): string[] => {
    const values = new Set(resources.map((resource) => tagOf(graph, resource, LABELS.run)));
    return [...values].filter((value): value is string => typeof value === "string" && isRunId(value));
  };
  const runs = runsOn(graph.resources);
  if (runs.length < 2) return new Set(runs);
  const roles = literalNames(graph, graph.ofType(ROLE));
  const named = runs.filter((run) => roles.includes(roleName(run, "guest")));
  const ofVpcs = runsOn(graph.ofType(VPC));
  return new Set(named.length === 0 && ofVpcs.length === 1 ? ofVpcs : named);
}

/** Each partition is spelt out, since a wildcard there could match on into another bucket's key. */
export function arns(service: string, region: string, account: string, resources: string[]): string[] {
  return PARTITION_NAMES.flatMap((partition) =>
    resources.map((resource) => `arn:${partition}:${service}:${region}:${account}:${resource}`),
  );
}

export function bucketArns(buckets: string[], ...suffixes: string[]): string[] {
  return arns(
    "s3",
    "",
    "",
    buckets.flatMap((bucket) => suffixes.map((suffix) => bucket + suffix)),
  );
}

export function namedArns(
  graph: Graph,
  service: string,
  account: string,
  resources: Resource[],
  forms: (name: string) => string[],
): string[] {
  return arns(service, "*", account, literalNames(graph, resources).flatMap(forms));
}

export function logGroupArns(graph: Graph, account: string): string[] {
  return namedArns(graph, "logs", account, graph.ofType(LOG_GROUP), (name) => [
    `log-group:${name}`,
    `log-group:${name}:*`,
  ]);
}

export function roleArns(graph: Graph, account: string, roles: Resource[]): string[] {
  const resources = roles.flatMap((role) => {
    const path = role.props.path ?? "/";
    return typeof path === "string" && !/[*?$]/.test(path)
      ? literalNames(graph, [role]).map((name) => `role${path}${name}`)
      : [];
  });
  return arns("iam", "", account, resources);
}
