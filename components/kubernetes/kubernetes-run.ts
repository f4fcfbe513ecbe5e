import * as pulumi from "@pulumi/pulumi";
import type { SandboxNetwork, Service } from "../../core/service.js";
import { KubernetesFleet } from "./kubernetes-fleet.js";
import { RunNamespace, type RunNamespaceArgs } from "./run-namespace.js";

export interface KubernetesRunArgs extends RunNamespaceArgs {
  /** @example { default: { image: "python:3.12-slim", command: ["sleep", "infinity"] } } */
  services: Record<string, Service>;
  /** The networks that services name, other than `default`. */
  networks?: Record<string, SandboxNetwork>;
  /** Narrows the RuntimeClass's choice of nodes. */
  nodeSelector?: Record<string, string>;
  /** 0 leaves the namespace for a harness to fill. @default 1 */
  count?: number;
}

/** A `RunNamespace` with a `KubernetesFleet` in it. It takes only plain data, so programs in any language can use it. */
export class KubernetesRun extends pulumi.ComponentResource {
  readonly namespace: pulumi.Output<string>;
  /** For each sandbox, its services' pods. */
  readonly podNames: pulumi.Output<Record<string, string>[]>;

  constructor(name: string, args: KubernetesRunArgs, opts?: pulumi.ComponentResourceOptions) {
    super("sandfleet:index:KubernetesRun", name, {}, opts);
    const { services, networks, nodeSelector, count, ...limits } = args;
    let podNames: KubernetesFleet["podNames"] = pulumi.output([]);
    const run = new RunNamespace(name, limits, { parent: this }, (namespace) => {
      const fleet = new KubernetesFleet(name, { namespace, services, networks, nodeSelector, count }, { parent: this });
      podNames = fleet.podNames;
      return fleet;
    });

    this.namespace = pulumi.output(run.namespace);
    this.podNames = podNames;
    this.registerOutputs({ namespace: this.namespace, podNames: this.podNames });
  }
}
