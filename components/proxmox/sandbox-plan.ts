/** A sandbox's VMs as plain arguments. */

import { PROXMOX_LABELS } from "../../core/backends/proxmox/labels.js";
import {
  hostsLines,
  layOut,
  type Port,
  type SandboxLayout,
  type SandboxShape,
  vnetNames,
} from "../../core/backends/proxmox/layout.js";
import { memoryMibOf, shapeFaults, templateIdOf } from "../../core/backends/proxmox/services.js";
import type { Mirror } from "../../core/domains.js";
import type { RequestRule } from "../../core/door.js";
import { InputError } from "../../core/errors.js";
import { LABELS } from "../../core/ownership.js";
import { parseProfile } from "../../core/profile.js";
import { GATEWAY_SERVICE, type SandboxNetwork, type Service, T1_USER } from "../../core/service.js";
import { gatewayRules } from "./firewall-rules.js";
import { gatewayUserData } from "./gateway-user-data.js";
import { type ProxmoxVnet, requireSubnets } from "./proxmox-networks.js";
import type { ProxmoxNic, ProxmoxVmArgs } from "./proxmox-vm.js";
import { guestUserData } from "./user-data.js";

export interface ProxmoxSandboxContents {
  node: string;
  /** @example "T0.H3.N2" */
  profile: string;
  /** The VMs. An `image` is a template's VM id, or a key of `templates`. */
  services: Record<string, Service>;
  networks?: Record<string, SandboxNetwork>;
  templates?: Record<string, number>;
  /** N1: the names that the gateway lets through. */
  allow?: string[];
  /** N1: the requests that may be sent to some of them. The gateway serves nothing until `sandfleet` gives it its keys. */
  inspected?: RequestRule[];
  mirrors?: Mirror[];
  /** N1: the gateway's template, a Debian or Ubuntu cloud image. */
  gatewayImage?: string;
  /** N0 and N1: the resolvers for outside names. */
  nameservers?: string[];
  /** The cluster's public addresses, which are refused. */
  hostAddresses?: string[];
  /** Builds the services as templates for Inspect's plugin to clone. @default false */
  forInspect?: boolean;
  /** @default "local-lvm" */
  storage?: string;
  /** @default "local" */
  snippetStorage?: string;
  pool?: string;
  labels?: Record<string, string>;
}

export interface SandboxPlan {
  vnets: ProxmoxVnet[];
  /** By service; the gateway is among them. */
  vms: Record<string, ProxmoxVmArgs>;
}

export function checkedShape(contents: ProxmoxSandboxContents): SandboxShape {
  const { profile, services, networks = {}, templates, nameservers = [], gatewayImage } = contents;
  const shape = { level: parseProfile(profile).network, services, networks };
  const problems = [...shapeFaults(shape, templates)].map(({ path, message, fix }) => ({
    message: `${path.join(".")} ${message}`,
    fix,
  }));
  if (Object.entries(services).some(([name, { image }]) => image === undefined || name === GATEWAY_SERVICE)) {
    problems.push({
      message: "a service has no image, or the gateway's name",
      fix: "Give it a template and another name.",
    });
  }
  if (shape.level !== "N2" && nameservers.length === 0) {
    problems.push({ message: `${shape.level} resolves outside names`, fix: "Give `nameservers`." });
  }
  if (shape.level === "N1" && templateIdOf(gatewayImage, templates) === undefined) {
    problems.push({ message: "N1 needs a template for its gateway", fix: "Give `gatewayImage`." });
  }
  if (problems.length > 0) throw new InputError(problems);
  return shape;
}

const nicOf = ({ vnet, address }: Port): ProxmoxNic => ({ subnet: vnet.subnet, address, routed: vnet.isRouted });

function common(
  contents: ProxmoxSandboxContents,
  sandbox: string,
  service: string,
  image = "",
): Omit<ProxmoxVmArgs, "nics"> {
  const { node, storage, snippetStorage, pool, hostAddresses, templates } = contents;
  const labels = { ...contents.labels, [LABELS.sandbox]: sandbox, [LABELS.service]: service, [LABELS.image]: image };
  const template = templateIdOf(image, templates) as number;
  return { node, storage, snippetStorage, pool, hostAddresses, template, labels, hostname: service };
}

function guestOf(
  contents: ProxmoxSandboxContents,
  layout: SandboxLayout,
  sandbox: string,
  name: string,
): ProxmoxVmArgs {
  const service = contents.services[name] as Service;
  const ports = layout.ports[name] ?? [];
  const base = common(contents, sandbox, name, service.image);
  const hostname = service.hostname ?? name;
  const hosts = hostsLines(contents.services, layout, name);
  const user = service.user ?? (parseProfile(contents.profile).tooling === "T1" ? T1_USER : undefined);
  const resolvers = layout.gateway ? [layout.gateway.inside.address] : contents.nameservers;
  return {
    ...base,
    hostname,
    nics: ports.map(nicOf),
    cpus: service.cpus,
    memoryMib: memoryMibOf(service),
    nameservers: ports.some(({ vnet }) => vnet.isOutward) ? resolvers : undefined,
    userData: guestUserData(service, { hostname, hosts, user, workingDir: service.workingDir }),
    forInspect: contents.forInspect,
    labels: {
      ...base.labels,
      [PROXMOX_LABELS.hosts]: hosts.join("\n"),
      ...(contents.forInspect && { [PROXMOX_LABELS.template]: "1" }),
    },
  };
}

function gatewayOf(contents: ProxmoxSandboxContents, inside: Port, uplink: Port, sandbox: string): ProxmoxVmArgs {
  const { allow = [], inspected, mirrors = [], nameservers = [], hostAddresses = [] } = contents;
  return {
    ...common(contents, sandbox, GATEWAY_SERVICE, contents.gatewayImage),
    nics: [nicOf(inside), nicOf(uplink)],
    nameservers,
    userData: gatewayUserData({ address: inside.address, allow, inspected, mirrors, closed: hostAddresses }),
    rules: gatewayRules({
      inside: nicOf(inside),
      nameservers,
      mirrors,
      hostAddresses,
      uplinkSubnet: uplink.vnet.subnet,
    }),
  };
}

export function planSandbox(name: string, contents: ProxmoxSandboxContents, subnets: readonly string[]): SandboxPlan {
  const shape = checkedShape(contents);
  const needed = vnetNames(shape);
  requireSubnets(subnets);
  if (subnets.length !== needed.length) {
    const message = `the sandbox ${name} has ${subnets.length} subnets for ${needed.length} vnets`;
    throw new InputError({ message, fix: `Give one for each of: ${needed.join(", ")}.` });
  }
  const layout = layOut(shape, subnets);
  const vms = Object.keys(shape.services).map((service) => [service, guestOf(contents, layout, name, service)]);
  if (layout.gateway)
    vms.push([GATEWAY_SERVICE, gatewayOf(contents, layout.gateway.inside, layout.gateway.uplink, name)]);
  return {
    vnets: layout.vnets.map((vnet) => ({ name: `${name}/${vnet.name}`, subnet: vnet.subnet, routed: vnet.isRouted })),
    vms: Object.fromEntries(vms),
  };
}
