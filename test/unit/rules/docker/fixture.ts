import { type Ceiling, ceilingOf } from "../../../../core/ceiling.js";
import { parseProfile } from "../../../../core/profile.js";
import { judge } from "../../../../policy-packs/judge.js";
import { CONTAINER, IMAGE, NETWORK, PROVIDER, VOLUME } from "../../../../policy-packs/rules/docker/types.js";
import { graphOfStates, type ResourceState } from "../../../../policy-packs/sources/pulumi.js";

/** The engine's mark for a value that a preview does not know yet. */
export const LATER = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";
export const BRIDGE = "com.docker.network.bridge";

export function state(type: string, name: string, inputs: Record<string, unknown>): ResourceState {
  return { urn: `urn:pulumi:test::hand-written::${type}::${name}`, type, custom: true, inputs };
}

export function container(name: string, inputs: Record<string, unknown> = {}): ResourceState {
  return state(CONTAINER, name, {
    name,
    image: "example:1",
    networksAdvanced: [{ name: "net" }],
    dns: ["127.0.0.1"],
    sysctls: { "net.ipv6.conf.all.disable_ipv6": "1" },
    capabilities: { drops: ["ALL"], adds: ["CHOWN"] },
    securityOpts: ["no-new-privileges:true"],
    mounts: [{ type: "volume", source: "data", target: "/data" }],
    envs: ["MODE=test"],
    user: "1000",
    readOnly: true,
    cpus: "1",
    memory: 256,
    ...inputs,
  });
}

/** A hand-written stack that is within T1.H1.N2. */
export function cleanStack(): ResourceState[] {
  return [
    state(PROVIDER, "daemon", { host: "unix:///run/example.sock" }),
    state(NETWORK, "net", { name: "net", internal: true, options: { [`${BRIDGE}.inhibit_ipv4`]: "true" } }),
    state(VOLUME, "data", { name: "data" }),
    state(IMAGE, "image", { name: "example:1" }),
    container("box"),
  ];
}

/** The stack with some inputs of one resource replaced. */
export function changed(stack: ResourceState[], name: string, inputs: Record<string, unknown>): ResourceState[] {
  const target = stack.find(({ urn }) => urn.endsWith(name));
  if (!target) throw new Error(`the stack has no ${name}`);
  return stack.map((one) => (one === target ? { ...one, inputs: { ...one.inputs, ...inputs } } : one));
}

/** Each finding as `verdict rule path`. */
export function verdicts(stack: ResourceState[], profile: string, rest: Partial<Ceiling> = {}): string[] {
  const findings = judge(graphOfStates(stack), ceilingOf({ profile: parseProfile(profile), ...rest }));
  return findings.map(({ verdict, rule, path }) => `${verdict} ${rule} ${path}`.trim());
}
