/** What is the stack's own, as policies would name it. */
import { isAccountId, PARTITION_NAMES } from "../../../../core/backends/ec2/partitions.js";
import type { Ceiling } from "../../../../core/ceiling.js";
import { isRunId, LABELS } from "../../../../core/ownership.js";
import type { Graph, Resource } from "../../../graph.js";
import { nameOf, tagOf } from "../links.js";
import { BUCKETS, LOG_GROUP, PROVIDER, ROLE, VPC } from "../types.js";

function accountInGraph(graph: Graph): string | undefined {
  // Providers get their lists as JSON text.
  const allowed = graph
    .ofType(PROVIDER)
    .flatMap(({ props }) => JSON.stringify(props.allowedAccountIds)?.match(/\d+/g) ?? []);
  const created = graph
    .ofType(ROLE, VPC)
    .flatMap(({ outputs }) => (typeof outputs?.arn === "string" ? (outputs.arn.split(":")[4] ?? []) : []));
  const [account, other] = new Set([...allowed, ...created]);
  return account !== undefined && other === undefined && isAccountId(account) ? account : undefined;
}

/** From the ceiling, the provider's `allowedAccountIds` or what was created; never from a policy's own words. */
export function ownAccount(graph: Graph, { settings }: Ceiling): string | undefined {
  return settings.ec2?.accountId ?? graph.view(accountInGraph);
}

/** A name becomes part of a pattern, so one with a wildcard or a variable counts as unknown. */
function literalNames(resources: Resource[], input?: string): string[] {
  return resources.flatMap((resource) => nameOf(resource, input) ?? []).filter((name) => /^[^*?$]+$/.test(name));
}

export function ownBuckets(graph: Graph): string[] {
  return literalNames(graph.ofType(...BUCKETS), "bucket");
}

/** The values of the run tag on the stack's own resources. */
export function ownRuns(graph: Graph): Set<string> {
  const values = graph.resources.map((resource) => tagOf(resource, LABELS.run));
  return new Set(values.filter((value): value is string => typeof value === "string" && isRunId(value)));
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
  service: string,
  account: string,
  resources: Resource[],
  forms: (name: string) => string[],
): string[] {
  return arns(service, "*", account, literalNames(resources).flatMap(forms));
}

export function logGroupArns(graph: Graph, ceiling: Ceiling): string[] {
  const account = ownAccount(graph, ceiling);
  return account === undefined
    ? []
    : namedArns("logs", account, graph.ofType(LOG_GROUP), (name) => [`log-group:${name}`, `log-group:${name}:*`]);
}

export function roleArns(account: string, roles: Resource[]): string[] {
  const resources = roles.flatMap((role) => {
    const path = role.props.path ?? "/";
    return typeof path === "string" && !/[*?$]/.test(path)
      ? literalNames([role]).map((name) => `role${path}${name}`)
      : [];
  });
  return arns("iam", "", account, resources);
}
