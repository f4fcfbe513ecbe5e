/** Inputs of any size. One resource in ten breaks a rule, so that findings are located and printed too. */
import { stringify } from "yaml";

const isOpen = (index: number): boolean => index % 10 === 0;
const times = <Item>(count: number, make: (index: number) => Item): Item[] =>
  Array.from({ length: count }, (_, index) => make(index));

export function composeFile(count: number): string {
  const service = (index: number): [string, object] => [
    `service-${index}`,
    {
      image: "example:1",
      command: "sleep infinity",
      network_mode: "none",
      environment: [`INDEX=${index}`],
      cpus: 1,
      mem_limit: "512m",
      privileged: isOpen(index),
    },
  ];
  return stringify({ services: Object.fromEntries(times(count, service)) });
}

/** Pairs of a network and a container on it. */
export function preview(count: number): string {
  const step = (type: string, name: string, inputs: object): object => {
    const urn = `urn:pulumi:bench::bench::${type}::${name}`;
    return { op: "create", urn, newState: { urn, type, custom: true, inputs: { name, ...inputs } } };
  };
  const pair = (index: number): object[] => [
    step("docker:index/network:Network", `network-${index}`, {
      internal: !isOpen(index),
      options: { "com.docker.network.bridge.inhibit_ipv4": "true" },
    }),
    step("docker:index/container:Container", `container-${index}`, {
      image: "example:1",
      command: ["sleep", "infinity"],
      envs: [`INDEX=${index}`],
      networksAdvanced: [{ name: `network-${index}` }],
      dns: ["127.0.0.1"],
      sysctls: { "net.ipv6.conf.all.disable_ipv6": "1" },
      capabilities: { drops: ["ALL"] },
      securityOpts: ["no-new-privileges:true"],
      cpus: "1",
      memory: 512,
      privileged: isOpen(index),
    }),
  ];
  return JSON.stringify({ steps: times(count / 2, pair).flat(), changeSummary: { create: count } }, null, 2);
}

/** Checkov has no checks for Docker resources or compose files, so both tools are given these same pods. */
export function pods(count: number): string {
  const pod = (index: number): string =>
    stringify({
      apiVersion: "v1",
      kind: "Pod",
      metadata: { name: `pod-${index}`, namespace: "sandboxes" },
      spec: {
        runtimeClassName: "gvisor",
        automountServiceAccountToken: false,
        containers: [
          {
            name: "main",
            image: "example:1",
            resources: { limits: { cpu: "1", memory: "512Mi" } },
            securityContext: { privileged: isOpen(index), capabilities: { drop: ["ALL"] } },
          },
        ],
      },
    });
  return times(count, pod).join("---\n");
}

/** A Docker environment at N1. */
export function environment(count: number, names: number): string {
  const allow = Array.from({ length: names }, (_, index) => `name-${index}.example.org`);
  const services = { default: { image: "example:1" } };
  return JSON.stringify({ version: 1, name: "fleet", profile: "T0.H1.N1", count, allow, services });
}
