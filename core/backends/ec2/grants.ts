/** Authority for guests beyond what the SSM agent needs. */
export interface Grant {
  /** Whole S3 or SSM actions, with no wildcard. @example ["s3:GetObject"] */
  actions: string[];
  /** @example ["arn:aws:s3:::example-datasets/public/*"] */
  resources: string[];
  /** Shown to reviewers. */
  reason?: string;
}

/** A guest's credentials work only through the VPC's endpoints, and there are endpoints for these services alone. */
export const GRANTABLE_ACTION = /^(s3|ssm):[A-Za-z]+$/;

/** A wildcard may stand only within one named bucket, or one kind of SSM resource of one account. */
export const GRANTABLE_RESOURCE =
  /^arn:aws(-cn|-us-gov)?:(s3:::[a-z0-9][a-z0-9.-]{1,61}[a-z0-9](\/[^$]+)?|ssm:[a-z0-9-]+:\d{12}:[a-z-]+\/[^$]+)$/;

/** The part of each grant that concerns one service. */
export function grantsFor(grants: readonly Grant[], service: string): Grant[] {
  return grants
    .map(({ actions, resources }) => ({
      actions: actions.filter((action) => action.startsWith(`${service}:`)),
      resources: resources.filter((resource) => resource.split(":")[2] === service),
    }))
    .filter(({ actions, resources }) => actions.length > 0 && resources.length > 0);
}

export function grantedBuckets(grants: readonly Grant[]): string[] {
  const resources = grantsFor(grants, "s3").flatMap((grant) => grant.resources);
  return [...new Set(resources.map((resource) => resource.split(/[:/]/)[5] ?? ""))];
}
