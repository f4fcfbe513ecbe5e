import * as pulumi from "@pulumi/pulumi";
import { InputError } from "../../core/errors.js";
import { DockerHost } from "./docker-host.js";
import { DockerSandbox, type DockerSandboxContents } from "./docker-sandbox.js";

export interface DockerFleetArgs extends DockerSandboxContents {
  /** @default 1 */
  count?: number;
  /** The sandboxes are dealt out over these in turn. @default one host, on the default daemon */
  hosts?: DockerHost[];
}

/** Identical sandboxes that cannot reach one another, named `<name>-0`, `<name>-1` and so on. */
export class DockerFleet extends pulumi.ComponentResource {
  /** For each sandbox, its services' container ids. */
  readonly containerIds: pulumi.Output<Record<string, string>[]>;

  constructor(name: string, args: DockerFleetArgs, opts?: pulumi.ComponentResourceOptions) {
    super("sandfleet:index:DockerFleet", name, {}, opts);
    const { count = 1, hosts: given, ...contents } = args;
    if (given?.length === 0 || !Number.isInteger(count) || count < 0) {
      throw new InputError({
        message: `the fleet ${name} has no hosts or a bad count`,
        fix: "Give a host and a whole number.",
      });
    }
    const hosts = given ?? [new DockerHost(`${name}-host`, { capacity: count, labels: args.labels }, { parent: this })];
    const sandboxes = Array.from({ length: count }, (_, index) => {
      const host = hosts[index % hosts.length] as DockerHost;
      return new DockerSandbox(`${name}-${index}`, { ...contents, host }, { parent: this });
    });

    this.containerIds = pulumi.all(sandboxes.map(({ containerIds }) => containerIds));
    this.registerOutputs({ containerIds: this.containerIds });
  }
}
