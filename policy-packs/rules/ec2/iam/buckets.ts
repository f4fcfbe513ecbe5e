import { type Graph, type Resource, UNKNOWN } from "../../../graph.js";
import { advice, always, exceeds, type Rule, unproven } from "../../../rule.js";
import { isUnset, text } from "../../../values.js";
import { nearGuests } from "../layout.js";
import { linked, pointingAt } from "../links.js";
import { BUCKET_BLOCK, BUCKET_LIFECYCLES, BUCKET_POLICY, BUCKETS } from "../types.js";
import { ROLE_CEILINGS } from "./ceilings.js";
import { covers } from "./compare.js";
import { readPolicy, type Statement } from "./document.js";
import { holdingsOf, rolesFor } from "./holdings.js";
import { judgePolicy } from "./judge-policy.js";
import { judgeCallers, mayIncludeGuests } from "./principals.js";

const BLOCKS = ["blockPublicAcls", "blockPublicPolicy", "ignorePublicAcls", "restrictPublicBuckets"];

function statementsOf({ props }: Resource): Statement[] {
  const statements = readPolicy(props.policy);
  return Array.isArray(statements) ? statements : [];
}

export const bucketAccess: Rule = {
  id: "ec2-iam-bucket-policy",
  axis: "iam",
  requirement:
    "A bucket's policy admits only this account, and gives a guest or runner no more than its own role could have.",
  fix: "Remove the statement; roles of the same account need none.",
  appliesTo: always,

  *check(graph, ceiling) {
    for (const holder of graph.ofType(...BUCKETS, BUCKET_POLICY).filter(({ props }) => !isUnset(props.policy))) {
      const place = { resource: holder, path: "policy" };
      if (holder.type === BUCKET_POLICY && !linked(graph, holder, "bucket", ...BUCKETS)) {
        yield unproven(holder, "bucket", "the bucket is not in this stack", "Create the bucket in the same stack.");
      }
      yield* judgePolicy(place, holder.props.policy, "its principals", (statement) =>
        ROLE_CEILINGS[mayIncludeGuests(graph, statement) ? "guest" : "runner"](graph, ceiling),
      );
      for (const statement of statementsOf(holder).filter(({ effect }) => effect === "Allow")) {
        yield* judgeCallers(graph, ceiling, place, statement, "opens the bucket beyond this account");
      }
    }
  },
};

function requiresTls(graph: Graph, bucket: Resource): boolean {
  return [bucket, ...pointingAt(graph, bucket, BUCKET_POLICY, "bucket")]
    .flatMap(statementsOf)
    .some(
      ({ effect, conditions }) =>
        effect === "Deny" &&
        conditions.some(({ key, values }) => key === "aws:securetransport" && values.includes("false")),
    );
}

export const privateBucket: Rule = {
  id: "ec2-iam-private-bucket",
  axis: "iam",
  requirement:
    "A bucket blocks public access in all four ways and has no ACL. That it requires TLS and expires its objects is advice.",
  fix: "Add an `aws.s3.BucketPublicAccessBlock` with all four settings on.",
  appliesTo: always,

  *check(graph) {
    for (const block of graph.ofType(BUCKET_BLOCK)) {
      for (const input of BLOCKS.filter((key) => block.props[key] !== true)) {
        yield block.props[input] === UNKNOWN
          ? unproven(block, input)
          : exceeds(block, input, "the bucket can be made public");
      }
    }
    for (const bucket of graph.ofType(...BUCKETS)) {
      const acl = text(bucket.props.acl) ?? "private";
      if (acl !== "private")
        yield (acl === UNKNOWN ? unproven : exceeds)(
          bucket,
          "acl",
          "an ACL opens the bucket to others",
          "Remove `acl`.",
        );
      if (pointingAt(graph, bucket, BUCKET_BLOCK, "bucket").length === 0)
        yield exceeds(bucket, "", "nothing in the stack blocks public access");
    }
    for (const bucket of nearGuests(graph, ...BUCKETS)) {
      if (!requiresTls(graph, bucket))
        yield advice(bucket, "", "takes requests without TLS", "Deny requests whose aws:SecureTransport is false.");
      const expires =
        !isUnset(bucket.props.lifecycleRules) ||
        BUCKET_LIFECYCLES.some((type) => pointingAt(graph, bucket, type, "bucket").length > 0);
      if (!expires)
        yield advice(
          bucket,
          "",
          "keeps what passes through it for ever",
          "Add a lifecycle rule that expires objects and old versions.",
        );
    }
  },
};

function concernsWrites({ actions }: Statement): boolean {
  return actions.patterns.some((action) => covers(action, "s3:putobject"));
}

function deniesConditionalWrites(statement: Statement): boolean {
  const [condition, another] = statement.conditions;
  const isPresent = condition?.operator === "Null" && condition.values.includes("false");
  return (
    statement.effect === "Deny" &&
    concernsWrites(statement) &&
    isPresent &&
    condition.key === "s3:if-none-match" &&
    !another
  );
}

export const sharedKeys: Rule = {
  id: "ec2-iam-shared-keys",
  axis: "iam",
  requirement:
    "Guests that write to one bucket cannot learn whether a key exists, by which they could signal to one another. This is advice.",
  fix: 'Deny s3:PutObject with the condition `"Null": { "s3:if-none-match": "false" }`, in the role or on the bucket.',
  appliesTo: always,

  *check(graph) {
    const onBuckets = graph.ofType(...BUCKETS, BUCKET_POLICY).flatMap(statementsOf);
    for (const role of rolesFor(graph, "guest")) {
      const statements = holdingsOf(graph)
        .holdings.filter((holding) => holding.role === role)
        .map(({ value }) => readPolicy(value))
        .flatMap((read) => (Array.isArray(read) ? read : []));
      const writes = statements.some((statement) => statement.effect === "Allow" && concernsWrites(statement));
      if (writes && ![...statements, ...onBuckets].some(deniesConditionalWrites))
        yield advice(role, "", "a guest → a conditional write to S3, which fails if the key exists → another sandbox");
    }
  },
};
