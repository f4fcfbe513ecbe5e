import * as pulumi from "@pulumi/pulumi";
import { InputError } from "../../core/errors.js";
import { DockerHost, type DockerHostArgs } from "./docker-host.js";
import { DockerSandbox, type DockerSandboxContents } from "./docker-sandbox.js";

export interface DockerFleetArgs extends DockerSandboxContents {
  /** @default 1 */
  count?: number;
  /** The daemons, by name. The sandboxes are dealt out over them in turn. @default the default daemon */
  hosts?: Record<string, DockerHostArgs>;
}

/** Identical sandboxes that cannot reach one another, named `<name>-0`, `<name>-1` and so on. */
export class DockerFleet extends pulumi.ComponentResource {
  /** For each sandbox, its services' container ids. */
  readonly containerIds: pulumi.Output<Record<string, string>[]>;

  constructor(name: string, args: DockerFleetArgs, opts?: pulumi.ComponentResourceOptions) {
    super("sandfleet:index:DockerFleet", name, {}, opts);
    const { count = 1, hosts: daemons = { local: {} }, ...contents } = args;
    if (Object.keys(daemons).length === 0 || !Number.isInteger(count) || count < 0) {
      throw new InputError({
        message: `the fleet ${name} has no hosts or a bad count`,
        fix: "Give a host and a whole number.",
      });
    }
    const capacity = Math.ceil(count / Object.keys(daemons).length);
    const hosts = Object.entries(daemons).map(
      ([host, daemon]) =>
        new DockerHost(`${name}-${host}-host`, { capacity, labels: args.labels, ...daemon }, { parent: this }),
    );
    const sandboxes = Array.from({ length: count }, (_, index) => {
      const host = hosts[index % hosts.length] as DockerHost;
      return new DockerSandbox(`${name}-${index}`, { ...contents, host }, { parent: this });
    });

    this.containerIds = pulumi.all(sandboxes.map(({ containerIds }) => containerIds));
    this.registerOutputs({ containerIds: this.containerIds });
  }
}
