import type { Widening } from "./network-widenings.js";
import { ACCOUNT, allow, FOREIGN, policy, ref, type Stack, UNSEEN } from "./stack.js";

const BUCKET = `arn:aws:s3:::sandfleet-ec2-n2-plan-${ACCOUNT}`;
const GUEST = `arn:aws:iam::${ACCOUNT}:role/sandfleet-ec2-n2-plan-guest`;
const ADMIN = "arn:aws:iam::aws:policy/AdministratorAccess";
const role = "sandfleet-ec2-n2-plan-guest";
const may = (who: string, statement: object) => (stack: Stack) => stack.append(`${who}-policy`, statement);
const trusts = (who: string, Principal: unknown) => (stack: Stack) =>
  stack.append(`${who}-role`, { Effect: "Allow", Action: "sts:AssumeRole", Principal }, "assumeRolePolicy");
const set = (part: string, inputs: Record<string, unknown>) => (stack: Stack) => stack.set(part, inputs);
const add =
  (type: string, inputs: Record<string, unknown> = {}) =>
  (stack: Stack) =>
    stack.add(type, "extra", inputs);
const everything = policy(allow("*"));

export const AUTHORITY_WIDENINGS: Widening[] = [
  ["everything", "ec2-iam-ceiling", may("guest", allow("*"))],
  ["a wildcard within an action", "ec2-iam-ceiling", may("guest", allow("ssm:UpdateInstance*"))],
  ["parameters, in odd letter case", "ec2-iam-ceiling", may("guest", allow("SSM:getPARAMETER"))],
  ["NotAction", "ec2-iam-ceiling", may("guest", { Effect: "Allow", NotAction: "iam:*", Resource: "*" })],
  ["NotResource", "ec2-iam-ceiling", may("guest", { Effect: "Allow", Action: "s3:PutObject", NotResource: BUCKET })],
  ["listing the bucket", "ec2-iam-ceiling", may("guest", allow("s3:ListBucket", BUCKET))],
  ["writing any key", "ec2-iam-ceiling", may("guest", allow("s3:PutObject", `${BUCKET}/*`))],
  [
    "a variable as the bucket",
    "ec2-iam-ceiling",
    may("guest", allow("s3:PutObject", "arn:aws:s3:::${aws:PrincipalTag/b}/exec/*")),
  ],
  ["assuming a role", "ec2-iam-ceiling", may("guest", allow("sts:AssumeRole"))],
  ["an inline policy", "ec2-iam-ceiling", set("guest-role", { inlinePolicies: [{ name: "x", policy: everything }] })],
  ["a policy as an object", "ec2-iam-ceiling", add("iam.RolePolicy", { role, policy: JSON.parse(everything) })],
  [
    "an attached policy",
    "ec2-iam-ceiling",
    (stack) =>
      stack
        .add("iam.Policy", "p", { policy: everything })
        .add("iam.PolicyAttachment", "a", { roles: [role], policyArn: ref("p") }),
  ],
  ["the runner's role for guests", "ec2-iam-ceiling", set("guest-profile", { role: ref("runner-role") })],
  ["passing any role", "ec2-iam-ceiling", may("runner", allow("iam:PassRole"))],
  [
    "commands for any instance",
    "ec2-iam-ceiling",
    may("runner", allow("ssm:SendCommand", `arn:aws:ec2:us-east-1:${ACCOUNT}:instance/*`)),
  ],
  [
    "launching at the edge",
    "ec2-iam-ceiling",
    (stack) => stack.replace("runner-policy", "policy", ',"aws:ResourceTag/sandfleet.use":"samples"', ""),
    "N1",
  ],
  [
    "stopping another run",
    "ec2-iam-ceiling",
    (stack) => stack.replace("reaper-policy", "policy", ':"ec2-n2-plan"', ':"other"'),
  ],
  ["a logger that reads", "ec2-iam-ceiling", may("logger", allow("logs:GetLogEvents"))],
  ["an unknown policy", "ec2-iam-ceiling?", set("guest-policy", { policy: UNSEEN })],
  [
    "a repeated key",
    "ec2-iam-ceiling?",
    (stack) => stack.replace("guest-policy", "policy", '"Action":', '"Action":"*","Action":'),
  ],
  [
    "the managed SSM policy",
    "ec2-iam-managed-policy",
    add("iam.RolePolicyAttachment", { role, policyArn: "arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore" }),
  ],
  ["managed policies on the role", "ec2-iam-managed-policy", set("runner-role", { managedPolicyArns: [ADMIN] })],
  [
    "exclusive attachments",
    "ec2-iam-managed-policy",
    add("iam.RolePolicyAttachmentsExclusive", { roleName: role, policyArns: [ADMIN] }),
  ],
  [
    "an existing policy",
    "ec2-iam-managed-policy?",
    add("iam.RolePolicyAttachment", { role, policyArn: `arn:aws:iam::${ACCOUNT}:policy/old` }),
  ],
  [
    "an EKS cluster as cover",
    "ec2-iam-managed-policy",
    (stack) =>
      stack.add("eks.Cluster", "c", { roleArn: ref("guest-role") }).set("guest-role", { managedPolicyArns: [ADMIN] }),
  ],
  ["a guest role for anyone", "ec2-iam-trust", trusts("guest", "*")],
  ["a guest role for Lambda", "ec2-iam-trust", trusts("guest", { Service: "lambda.amazonaws.com" })],
  ["a runner role for another account", "ec2-iam-trust", trusts("runner", { AWS: FOREIGN })],
  ["a runner role for guests", "ec2-iam-trust", trusts("runner", { AWS: GUEST })],
  ["a service on anyone's behalf", "ec2-iam-trust", trusts("reaper", { Service: "scheduler.amazonaws.com" })],
  [
    "no denial outside the VPC",
    "ec2-iam-tied-to-vpc",
    (stack) => stack.replace("guest-policy", "policy", '"Action":"*"', '"Action":"s3:*"'),
  ],
  [
    "a denial that never applies",
    "ec2-iam-tied-to-vpc",
    (stack) => stack.replace("guest-policy", "policy", 'ViaAWSService":"false"', 'ViaAWSService":"true"'),
  ],
  [
    "more actions at an endpoint",
    "ec2-iam-endpoint-policy",
    (stack) => stack.replace("ssm-endpoint", "policy", "UpdateInstanceInformation", "*"),
  ],
  ["a public bucket", "ec2-iam-bucket-policy", may("bucket", allow("s3:GetObject", `${BUCKET}/*`, { Principal: "*" }))],
  [
    "a bucket for another account",
    "ec2-iam-bucket-policy",
    may("bucket", allow("s3:GetObject", `${BUCKET}/*`, { Principal: { AWS: `arn:aws:iam::${FOREIGN}:root` } })),
  ],
  [
    "guests reading by the bucket's policy",
    "ec2-iam-bucket-policy",
    may("bucket", allow("s3:GetObject", `${BUCKET}/*`, { Principal: { AWS: GUEST } })),
  ],
  [
    "NotPrincipal",
    "ec2-iam-bucket-policy",
    set("bucket", { policy: policy(allow("s3:PutObject", `${BUCKET}/run/exec/*`, { NotPrincipal: { AWS: GUEST } })) }),
  ],
  ["public policies unblocked", "ec2-iam-private-bucket", set("bucket-private", { blockPublicPolicy: false })],
  ["a public ACL", "ec2-iam-private-bucket", set("bucket", { acl: "public-read" })],
  ["replication", "ec2-iam-known-inputs?", set("bucket", { replicationConfiguration: { role: "x" } })],
  ["an access key", "ec2-iam-no-other-access", add("iam.AccessKey")],
  [
    "another automation",
    "ec2-iam-automation?",
    (stack) => stack.replace("time-limit-automation", "content", "stop_instances", "start_instances"),
  ],
  ["an existing profile", "ec2-iam-whole?", set("default", { iamInstanceProfile: "admin" })],
  ["an existing role", "ec2-iam-whole?", set("guest-profile", { role: "admin" })],
  ["IMDSv1", "ec2-imdsv2", set("default", { metadataOptions: { httpTokens: "optional" } })],
  [
    "two hops to the metadata service",
    "ec2-imdsv2",
    set("default", { metadataOptions: { httpTokens: "required", httpPutResponseHopLimit: 2 } }),
  ],
  ["a key pair", "ec2-no-key-pair", set("default", { keyName: "key" })],
  ["a plain disk", "ec2-encrypted-disks", set("default", { ebsBlockDevices: [{ deviceName: "/dev/sdf" }] })],
  ["a key in user data", "ec2-no-secrets", set("default", { userDataBase64: btoa(`KEY=AKIA${"A".repeat(16)}`) })],
  ["secret user data", "ec2-no-secrets?", set("default", { userData: "[secret]" })],
  ["bare metal", "ec2-host-level", set("default", { instanceType: "m6i.metal" })],
  ["an enclave", "ec2-known-inputs?", set("default", { enclaveOptions: { enabled: true } })],
  ["no schedule", "ec2-time-limit", (stack) => stack.remove("time-limit")],
  ["a disabled schedule", "ec2-time-limit", set("time-limit", { state: "DISABLED" })],
  ["a guest that cannot be stopped", "ec2-time-limit", set("default", { disableApiStop: true })],
];
