/** Judges the live configuration. A clone inherits devices that no plan shows, and anyone may have changed a switch since. */
import { AddressSet, NON_PUBLIC } from "../../../core/addresses.js";
import { GUEST_PATHS } from "../../../core/backends/proxmox/guest.js";
import { settingsOf } from "../../../core/backends/proxmox/index.js";
import { ceilingOf } from "../../../core/ceiling.js";
import type { Environment } from "../../../core/environment/environment.js";
import { type Finding, rejects } from "../../../core/findings.js";
import { Graph, type Resource } from "../../../policy-packs/graph.js";
import { judge } from "../../../policy-packs/judge.js";
import { ruleSet } from "../../../policy-packs/rules/proxmox/index.js";
import { SUBNETS, VM, VNETS } from "../../../policy-packs/rules/proxmox/types.js";
import { Guest } from "./agent.js";
import type { Api } from "./api.js";
import { isGateway, type LiveVm } from "./inventory.js";
import { liveNetworks, livePlatform } from "./live-graph.js";
import { liveVm } from "./live-vm.js";

const BOUNDARY_RULES = ruleSet.rules.filter(({ axis }) => ["network", "host", "secrets"].includes(axis));
const PLATFORM_RULES = /^proxmox-(datacenter-firewall|node-firewall|node-closed)$/;
/** A gateway is known by what it booted with, so these must wait until it runs. */
const AFTER_BOOT = /^proxmox-(subnet-gateway|egress|ingress|gateway)$/;

function rejections(environment: Environment, resources: Resource[], isJudged: (rule: string) => boolean): Finding[] {
  const rules = BOUNDARY_RULES.filter(({ id }) => isJudged(id));
  return judge(new Graph(resources), ceilingOf(environment), { rules }).filter(
    (finding) => rejects(finding) && finding.rule.startsWith("proxmox-"),
  );
}

/** Tries the platform against a vnet that spans the whole address range. */
export async function judgePlatform(api: Api, environment: Environment): Promise<Finding[]> {
  const { node, addressRange } = settingsOf(environment);
  const anySandbox = [
    { type: `${VNETS[0]}`, props: { resourceId: "sf000000" } },
    { type: `${SUBNETS[0]}`, props: { vnet: "sf000000", cidr: addressRange } },
    { type: VM, props: { nodeName: node, networkDevices: [{ bridge: "sf000000" }] } },
  ].map((part) => ({ ...part, urn: part.type, name: "a sandbox" }));
  return rejections(environment, [...(await livePlatform(api, [node])), ...anySandbox], (rule) =>
    PLATFORM_RULES.test(rule),
  );
}

async function userDataOf(api: Api, vm: LiveVm): Promise<string | undefined> {
  if (!isGateway(vm) || !vm.isRunning) return undefined;
  return Buffer.from(await new Guest(api, vm.path).step(`base64 -w0 ${GUEST_PATHS.userData}`), "base64").toString();
}

export async function judgeVms(
  api: Api,
  environment: Environment,
  vms: LiveVm[],
  { isBeforeBoot = false } = {},
): Promise<Finding[]> {
  const parts = await Promise.all([
    livePlatform(
      api,
      vms.map(({ node }) => node),
    ),
    liveNetworks(api, vms),
    ...vms.map(async (vm) => liveVm(api, vm, await userDataOf(api, vm))),
  ]);
  return rejections(environment, parts.flat(), (rule) => !isBeforeBoot || !AFTER_BOOT.test(rule));
}

/** The addresses of this node's interfaces and of the cluster's other nodes, and the networks that the node is on. */
export async function clusterAddresses(api: Api): Promise<{ addresses: string[]; networks: AddressSet }> {
  const [interfaces, members] = await Promise.all([
    api.list(`/nodes/${api.node}/network`),
    api.list("/cluster/status"),
  ]);
  const valid = (values: unknown[]): string[] =>
    [...new Set(values)].filter(
      (value): value is string => typeof value === "string" && AddressSet.parse([value]) !== undefined,
    );
  return {
    addresses: valid([
      ...interfaces.flatMap(({ address, address6 }) => [address, address6]),
      ...members.map(({ ip }) => ip),
    ]),
    networks: AddressSet.of(...valid([...interfaces.map(({ cidr }) => cidr), ...members.map(({ ip }) => ip)])),
  };
}

export function publicIpv4(addresses: string[]): string[] {
  return addresses.filter((address) => !address.includes(":") && !NON_PUBLIC.has(address));
}
