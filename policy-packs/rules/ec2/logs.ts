import type { Ceiling } from "../../../core/ceiling.js";
import type { Graph, Resource } from "../../graph.js";
import { advice, always, exceeds, type Rule, unproven } from "../../rule.js";
import { covers } from "./iam/compare.js";
import { bucketArns, logGroupArns, ownAccount, ownBuckets } from "./iam/own.js";
import { unknownAccount } from "./iam/principals.js";
import { layoutOf, nearGuests } from "./layout.js";
import { linked, pointingAt } from "./links.js";
import { BUCKETS, FLOW_LOG, LOG_GROUP, QUERY_LOG, QUERY_LOG_ASSOCIATION } from "./types.js";

function isOwnDestination(graph: Graph, ceiling: Ceiling, log: Resource, input: string): boolean {
  const arn = log.props[input];
  if (linked(graph, log, input, LOG_GROUP, ...BUCKETS)) return true;
  const account = ownAccount(graph, ceiling);
  const own = [...bucketArns(ownBuckets(graph), "", "/*"), ...(account ? logGroupArns(graph, account) : [])];
  return typeof arn === "string" && own.some((pattern) => covers(pattern, arn));
}

export const networkLogs: Rule = {
  id: "ec2-network-logs",
  axis: "network",
  requirement:
    "Flow and query logs, whose content a guest chooses, go only to the stack's own log groups or buckets. Their absence is advice.",
  fix: "Send flow logs and Resolver query logs to a log group of this stack.",
  appliesTo: always,

  *check(graph, ceiling) {
    for (const log of nearGuests(graph, FLOW_LOG, QUERY_LOG)) {
      const input = log.type === FLOW_LOG ? "logDestination" : "destinationArn";
      if (isOwnDestination(graph, ceiling, log, input)) continue;
      const arn = log.props[input];
      const mayBeOwn = typeof arn === "string" && logGroupArns(graph, "*").some((pattern) => covers(pattern, arn));
      if (mayBeOwn && ownAccount(graph, ceiling) === undefined) {
        yield unknownAccount({ resource: log, path: input }, "the destination");
        continue;
      }
      yield (typeof arn === "string" ? exceeds : unproven)(
        log,
        input,
        `a guest → ${log.name} → a destination outside this stack`,
      );
    }
    for (const vpc of layoutOf(graph).vpcs) {
      if (pointingAt(graph, vpc, FLOW_LOG, "vpcId").length === 0) yield advice(vpc, "", "has no flow log");
      if (pointingAt(graph, vpc, QUERY_LOG_ASSOCIATION, "resourceId").length === 0)
        yield advice(vpc, "", "has no DNS query log");
    }
  },
};
