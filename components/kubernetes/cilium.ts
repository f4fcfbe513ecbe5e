import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";

export interface CiliumArgs {
  /** An exact version of the chart, 1.18 or later. @default "1.18.2" */
  version?: string;
  /** For a cluster with no kube-proxy: the API server's host name. Cilium then takes kube-proxy's place. */
  apiServerHost?: pulumi.Input<string>;
  /** Where pods' addresses come from. It must not overlap the nodes' network, and each node takes a /24. @default "100.64.0.0/16" */
  podRange?: string;
  /** A mirror that holds the images cilium, cilium-envoy and operator-generic. @default the chart's */
  registry?: string;
  /** false returns before the agents run, for a cluster whose nodes come later. @default true */
  waitUntilReady?: boolean;
}

/** Cilium as the cluster's network, in overlay mode, so that neither it nor the nodes need cloud permissions. */
export class Cilium extends pulumi.ComponentResource {
  constructor(name: string, args: CiliumArgs, opts?: pulumi.ComponentResourceOptions) {
    super("sandfleet:index:Cilium", name, {}, opts);
    const { version = "1.18.2", apiServerHost, podRange = "100.64.0.0/16", registry, waitUntilReady = true } = args;
    const values = {
      policyEnforcementMode: "default",
      policyAuditMode: false,
      l7Proxy: true,
      // Balancing at the socket cannot see gVisor's sockets, so Services and DNS would fail.
      socketLB: { hostNamespaceOnly: true },
      // glibc and musl stop searching at REFUSED, the default, and so never come to a sandbox's own domain.
      dnsProxy: { dnsRejectResponseCode: "nameError" },
      ipv6: { enabled: false },
      ipam: { mode: "cluster-pool", operator: { clusterPoolIPv4PodCIDRList: [podRange] } },
      hubble: { enabled: true, eventBufferCapacity: "65535" },
      ...(registry && {
        image: { repository: `${registry}/cilium` },
        envoy: { image: { repository: `${registry}/cilium-envoy` } },
        // The chart appends `-generic`.
        operator: { image: { repository: `${registry}/operator` } },
      }),
      ...(apiServerHost && { kubeProxyReplacement: true, k8sServiceHost: apiServerHost, k8sServicePort: 443 }),
    };
    new k8s.helm.v3.Release(
      `${name}/cilium`,
      {
        name: "cilium",
        namespace: "kube-system",
        chart: "cilium",
        repositoryOpts: { repo: "https://helm.cilium.io" },
        version,
        values,
        skipAwait: !waitUntilReady,
      },
      { parent: this },
    );
    this.registerOutputs({});
  }
}
