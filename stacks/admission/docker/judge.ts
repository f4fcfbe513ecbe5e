/** Judges a sample's sandbox as the resources that a stack would hold, and as strictly. */
import { type ComposeNetwork, composeNetwork, UPLINK } from "../../../components/docker/compose-template.js";
import { imageName } from "../../../components/docker/image-spec.js";
import type { ContainerPlan, SandboxPlan } from "../../../components/docker/sandbox-plan.js";
import { ceilingOf } from "../../../core/ceiling.js";
import type { Environment } from "../../../core/environment/environment.js";
import type { Finding } from "../../../core/findings.js";
import { GATEWAY_SERVICE } from "../../../core/service.js";
import { Graph, type Resource } from "../../../policy-packs/graph.js";
import { judge } from "../../../policy-packs/judge.js";
import { EXCEPTION_UNUSED } from "../../../policy-packs/review-rules.js";
import { noHostMounts } from "../../../policy-packs/rules/docker/storage.js";
import { CONTAINER, IMAGE, NETWORK, VOLUME } from "../../../policy-packs/rules/docker/types.js";
import { serviceKeyOf } from "../../../policy-packs/sources/environment.js";
import { resourceOf } from "../../../policy-packs/sources/pulumi.js";
import { BIND_FIX } from "./copies.js";
import type { Source } from "./source.js";

/** How a stack's state shows a secret value. */
const SECRET = "[secret]";
/** Compose's names for the keys of a service, where they are not the same words. */
const COMPOSE_KEYS: Readonly<Record<string, string>> = { memory: "mem_limit", memorySwap: "memswap_limit" };

/** A name that none of Docker's own networks has. */
const networkName = (key: string): string => `network ${key}`;

function resource(type: string, name: string, inputs: object): Resource {
  // The round trip drops the inputs that have no value.
  return resourceOf({
    urn: `urn:pulumi:sample::sandfleet::${type}::${name}`,
    type,
    inputs: JSON.parse(JSON.stringify(inputs)),
  });
}

function networkResource(key: string, { driver, internal, driver_opts, ipam }: ComposeNetwork): Resource {
  return resource(NETWORK, key, {
    name: networkName(key),
    driver,
    internal,
    options: driver_opts,
    ipamConfigs: ipam.config,
  });
}

function containerResources(name: string, { service, spec, endpoints }: ContainerPlan): Resource[] {
  const { pids: _, ...inputs } = spec;
  const image = imageName(service);
  const isSecret = (entry: string): boolean => service.secretVariables?.includes(entry.split("=")[0] ?? "") ?? false;
  const container = resource(CONTAINER, name, {
    ...inputs,
    image,
    envs: spec.envs?.map((entry) => (isSecret(entry) ? SECRET : entry)),
    networksAdvanced: [
      ...(name === GATEWAY_SERVICE ? [{ name: networkName(UPLINK) }] : []),
      ...endpoints.map(({ network, address }) => ({ name: networkName(network), ipv4Address: address })),
    ],
  });
  if (!service.build) return [container];
  const { args, ...build } = service.build;
  return [container, resource(IMAGE, name, { name: image, build: { ...build, buildArgs: args } })];
}

function inTaskFile(part: Resource, { locate }: Source): Resource {
  if (!locate || (part.type !== CONTAINER && part.type !== IMAGE)) return part;
  return {
    ...part,
    locate(input) {
      const key = serviceKeyOf(input);
      const path = COMPOSE_KEYS[key] ?? key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
      return { ...locate(["services", part.name, key]), path };
    },
  };
}

/** `environment` is the run's, whose list is the ceiling whatever the sample's own has become. */
export function judgePlan(
  plan: SandboxPlan,
  uplink: ComposeNetwork,
  source: Source,
  environment: Environment,
): Finding[] {
  const resources = [
    ...Object.entries(plan.networks).map(([key, network]) => networkResource(key, composeNetwork(network, {}))),
    ...(Object.hasOwn(plan.containers, GATEWAY_SERVICE) ? [networkResource(UPLINK, uplink)] : []),
    ...plan.volumes.map((name) => resource(VOLUME, name, { name })),
    ...Object.entries(plan.containers).flatMap(([name, container]) => containerResources(name, container)),
  ];
  const graph = new Graph(resources.map((part) => inTaskFile(part, source)));
  // An exception may be meant for another sample.
  return judge(graph, ceilingOf({ ...environment, services: source.environment.services }))
    .filter(({ rule }) => rule !== EXCEPTION_UNUSED.id)
    .map((finding) => (finding.rule === noHostMounts.id && source.copies ? { ...finding, fix: BIND_FIX } : finding));
}
