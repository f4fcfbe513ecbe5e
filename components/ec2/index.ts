export { Ec2DockerHost, type Ec2DockerHostArgs } from "./ec2-docker-host.js";
export { Ec2Fleet, type Ec2FleetArgs, type Ec2FleetGateway } from "./ec2-fleet.js";
export { type Ec2Machine, Ec2Sandbox, type Ec2SandboxArgs } from "./ec2-sandbox.js";
export type { Ec2GatewayOptions } from "./edge.js";
export { GuestRole, type GuestRoleArgs, RunnerRole, type RunnerRoleArgs } from "./roles.js";
export type { AwsScope } from "./scope.js";
export { SealedVpc, type SealedVpcArgs } from "./sealed-vpc.js";
export { TimeLimit, type TimeLimitArgs } from "./time-limit.js";
export { TransferBucket, type TransferBucketArgs } from "./transfer-bucket.js";
