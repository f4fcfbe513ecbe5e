import * as pulumi from "@pulumi/pulumi";
import { InputError } from "../../core/errors.js";
import { KubernetesSandbox, type KubernetesSandboxArgs } from "./kubernetes-sandbox.js";

export interface KubernetesFleetArgs extends KubernetesSandboxArgs {
  /** @default 1 */
  count?: number;
}

/** Identical sandboxes that cannot reach one another, named `<name>-0`, `<name>-1` and so on. */
export class KubernetesFleet extends pulumi.ComponentResource {
  /** For each sandbox, its services' pods. */
  readonly podNames: pulumi.Output<Record<string, string>[]>;

  constructor(name: string, args: KubernetesFleetArgs, opts?: pulumi.ComponentResourceOptions) {
    super("sandfleet:index:KubernetesFleet", name, {}, opts);
    const { count = 1, ...contents } = args;
    if (!Number.isInteger(count) || count < 0) {
      throw new InputError({ message: `the fleet ${name} has a bad count`, fix: "Give a whole number." });
    }
    const sandboxes = Array.from(
      { length: count },
      (_, index) => new KubernetesSandbox(`${name}-${index}`, contents, { parent: this }),
    );
    this.podNames = pulumi.all(sandboxes.map(({ podNames }) => podNames));
    this.registerOutputs({ podNames: this.podNames });
  }
}
