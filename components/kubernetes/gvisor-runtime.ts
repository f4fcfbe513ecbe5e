import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { GVISOR_NODE, RUNTIME_CLASS } from "./names.js";

export interface GvisorRuntimeArgs {
  /** The labels of the nodes that have runsc. @default GvisorNodePool's: { "sandfleet.gvisor": "true" } */
  nodeSelector?: Record<string, string>;
}

/** The RuntimeClass `gvisor`. Inspect's chart sets no selector or toleration, so the class carries them. */
export class GvisorRuntime extends pulumi.ComponentResource {
  constructor(name: string, args: GvisorRuntimeArgs, opts?: pulumi.ComponentResourceOptions) {
    super("sandfleet:index:GvisorRuntime", name, {}, opts);
    const { nodeSelector = { [GVISOR_NODE]: "true" } } = args;
    const tolerations = [{ key: GVISOR_NODE, operator: "Exists", effect: "NoSchedule" }];
    new k8s.node.v1.RuntimeClass(
      `${name}/runtime-class`,
      { metadata: { name: RUNTIME_CLASS }, handler: "runsc", scheduling: { nodeSelector, tolerations } },
      { parent: this },
    );
    this.registerOutputs({});
  }
}
