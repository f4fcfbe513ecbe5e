import { grantedBuckets } from "../../../core/backends/ec2/grants.js";
import { partitionOf } from "../../../core/backends/ec2/partitions.js";
import type { Ceiling } from "../../../core/ceiling.js";
import { domainsCover } from "../../../core/domains.js";
import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { exceeds, type Observation, type Rule, unproven, whenNetworkLimited } from "../../rule.js";
import { isUnset, items, text } from "../../values.js";
import { ownBuckets } from "./iam/own.js";
import { layoutOf, nearGuests } from "./layout.js";
import { isSet, linked, pointingAt } from "./links.js";
import { DHCP_OPTIONS, DNS_ASSOCIATION, DNS_CONFIG, DNS_GROUP, DNS_LIST, DNS_RULE } from "./types.js";

const INTERNAL_NAME = /^ip(-\d{1,3}){4}\.(ec2|[a-z0-9-]+\.compute)\.internal$/;
const SERVICE_NAME =
  /^(?:(?:ssm|ssmmessages|ec2messages|s3)|([a-z0-9.-]+)\.s3)\.([a-z0-9-]+)\.(amazonaws\.com(?:\.cn)?)$/;

const canonical = (name: string): string => name.toLowerCase().replace(/\.$/, "");

/** Whether a query for this name ends with AWS, and names nothing of anyone else's. */
function isBackEndName(graph: Graph, { settings }: Ceiling, name: string): boolean {
  const [, bucket, region = "", suffix] = SERVICE_NAME.exec(name) ?? [];
  const buckets = [...ownBuckets(graph), ...grantedBuckets(settings.ec2?.grants ?? [])];
  const isService = suffix !== undefined && partitionOf(region)?.dnsSuffix === suffix;
  return INTERNAL_NAME.test(name) || (isService && (bucket === undefined || buckets.includes(bucket)));
}

/** The priorities that AWS takes for a rule group's association. */
const FIRST_PRIORITY = 101;
const LAST_PRIORITY = 9899;
const LISTABLE_NAME = /^(\*|(\*\.)?[\w-]{1,63}(\.[\w-]{1,63})*)$/;

/** A rule as one VPC meets it. */
interface Step {
  association: Resource;
  rule: Resource;
}

function isAfter(step: Step, other: Step): boolean {
  const part = step.association === other.association ? "rule" : "association";
  const own = step[part].props.priority;
  const theirs = other[part].props.priority;
  return typeof own === "number" && typeof theirs === "number" && own > theirs;
}

/** Of two with one priority, AWS creates whichever comes first. The guests are created either way. */
function wouldBeCreated(step: Step, steps: Step[]): boolean {
  const { priority } = step.association.props;
  return (
    typeof priority === "number" &&
    priority >= FIRST_PRIORITY &&
    priority <= LAST_PRIORITY &&
    Number.isInteger(step.rule.props.priority) &&
    steps.every((other) => other === step || isAfter(step, other) || isAfter(other, step))
  );
}

function blocksEverything(graph: Graph, rule: Resource): boolean {
  const { action, blockResponse, qType, dnsThreatProtection } = rule.props;
  const domains = items(linked(graph, rule, "firewallDomainListId", DNS_LIST)?.props.domains, "");
  const matchesAll = domains.some(([, domain]) => typeof domain === "string" && canonical(domain) === "*");
  // AWS refuses a whole list for one name, and a BLOCK rule with no response.
  const isValid =
    domains.every(([, domain]) => typeof domain === "string" && LISTABLE_NAME.test(canonical(domain))) &&
    ["NODATA", "NXDOMAIN", "OVERRIDE"].some((response) => response === blockResponse);
  return action === "BLOCK" && isValid && matchesAll && !isSet(qType) && !isSet(dnsThreatProtection);
}

function* judgeRule(graph: Graph, ceiling: Ceiling, rule: Resource): Generator<Observation> {
  const { action, blockResponse, blockOverrideDomain } = rule.props;
  const isRedirect = action === "BLOCK";
  if (isRedirect && (blockResponse === "NXDOMAIN" || blockResponse === "NODATA" || isUnset(blockResponse))) return;
  if (typeof action !== "string") return yield unproven(rule, "action");
  if (isRedirect && !(typeof blockOverrideDomain === "string" && INTERNAL_NAME.test(canonical(blockOverrideDomain)))) {
    return yield (typeof blockOverrideDomain === "string" ? exceeds : unproven)(
      rule,
      "blockOverrideDomain",
      "answers with a name outside the VPC",
    );
  }
  const list = linked(graph, rule, "firewallDomainListId", DNS_LIST);
  if (!list)
    return yield unproven(rule, "firewallDomainListId", "the names that it lets through are not in this stack");

  const allow = ceiling.profile.network === "N1" ? ceiling.allow : [];
  for (const [path, domain] of items(list.props.domains, "domains")) {
    if (typeof domain !== "string") {
      yield unproven(list, path);
      continue;
    }
    const name = canonical(domain);
    // DNS Firewall's wildcard is any number of labels deep, so only the gateway can hold it to one.
    if (isBackEndName(graph, ceiling, name) || (domainsCover(allow, name) && (isRedirect || !name.includes("*"))))
      continue;
    yield exceeds(
      list,
      path,
      `a guest → the VPC's resolver → ${rule.name} → ${isRedirect ? `the gateway, for ${name}` : `the name servers of ${name}`}`,
    );
  }
}

function* judgeResolver(graph: Graph, ceiling: Ceiling, vpc: Resource): Generator<Observation> {
  const steps = pointingAt(graph, vpc, DNS_ASSOCIATION, "vpcId").flatMap((association) => {
    const group = linked(graph, association, "firewallRuleGroupId", DNS_GROUP);
    const rules = group ? pointingAt(graph, group, DNS_RULE, "firewallRuleGroupId") : [];
    return rules.map((rule): Step => ({ association, rule }));
  });
  const walls = steps.filter((step) => blocksEverything(graph, step.rule) && wouldBeCreated(step, steps));
  if (walls.length === 0) {
    const gap =
      steps.length === 0
        ? "there is no DNS Firewall"
        : "no rule that AWS would accept blocks `*` for every type of query";
    yield exceeds(vpc, "", `a guest → the VPC's resolver → any name server: ${gap}`);
  }
  for (const step of steps) {
    if (!walls.some((wall) => isAfter(step, wall))) yield* judgeRule(graph, ceiling, step.rule);
  }
  for (const config of pointingAt(graph, vpc, DNS_CONFIG, "resourceId")) {
    const mode = text(config.props.firewallFailOpen) ?? "DISABLED";
    if (mode === UNKNOWN) yield unproven(config, "firewallFailOpen");
    else if (mode !== "DISABLED")
      yield exceeds(
        config,
        "firewallFailOpen",
        "every query is let through while the firewall is impaired",
        "Set it to DISABLED.",
      );
  }
}

export const dnsFirewall: Rule = {
  id: "ec2-dns-firewall",
  axis: "network",
  requirement:
    "The VPC's resolver is off, or a DNS Firewall that fails closed blocks every name but SSM's, the run's bucket's and those that N1 allows.",
  fix: "Associate a rule group that allows those exact names and then blocks `*`.",
  appliesTo: whenNetworkLimited,

  *check(graph, ceiling) {
    for (const vpc of layoutOf(graph).vpcs) {
      if (vpc.props.enableDnsSupport !== false) yield* judgeResolver(graph, ceiling, vpc);
    }
    for (const options of nearGuests(graph, DHCP_OPTIONS)) {
      for (const [path, server] of items(options.props.domainNameServers, "domainNameServers")) {
        if (server === "AmazonProvidedDNS") continue;
        yield (server === UNKNOWN ? unproven : exceeds)(
          options,
          path,
          "sends guests to a name server that DNS Firewall does not cover",
          "Use AmazonProvidedDNS.",
        );
      }
    }
  },
};
