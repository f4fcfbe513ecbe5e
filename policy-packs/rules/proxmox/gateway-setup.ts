/** What configures a gateway beside its user data, and whether sandfleet would know it for one. */
import { isIPv4 } from "node:net";
import { AddressSet } from "../../../core/addresses.js";
import { templateIdOf } from "../../../core/backends/proxmox/services.js";
import type { Ceiling } from "../../../core/ceiling.js";
import { LABELS } from "../../../core/ownership.js";
import { GATEWAY_SERVICE } from "../../../core/service.js";
import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { exceeds, type Observation, unproven } from "../../rule.js";
import { field, isUnset, items, text } from "../../values.js";
import { labelsOf, type Machine, rangeOf, topologyOf, vmOf } from "./topology.js";

/** sandfleet runs the agent's commands in any VM that lacks this label, and neither probes nor saves one that has it. */
export function isLabelledGateway(vm: Resource): boolean {
  return labelsOf(vm)[LABELS.service] === GATEWAY_SERVICE;
}

function* templateFaults(graph: Graph, vm: Resource, { settings }: Ceiling): Generator<Observation> {
  const { clone } = vm.props;
  const template = field(clone, "vmId");
  const { gatewayImage, templates } = settings.proxmox ?? {};
  const declared = templateIdOf(gatewayImage, templates);
  const fix = "Clone the gateway from the template that `proxmox.gatewayImage` names.";
  if (isUnset(clone) || template === UNKNOWN || vmOf(graph, vm, "clone", template)) {
    yield unproven(vm, "clone", "the gateway's disk is not that of a template from outside the stack", fix);
  } else if (template !== undefined && declared !== undefined && template !== declared) {
    yield unproven(vm, "clone.vmId", `the gateway is a clone of ${String(template)}, and not of ${declared}`, fix);
  }
}

/** Whoever answers its queries decides where an allowed name leads. */
function* resolverFaults(graph: Graph, vm: Resource, { settings }: Ceiling): Generator<Observation> {
  const dns = field(vm.props.initialization, "dns");
  const servers = items(field(dns, "servers"), "initialization.dns.servers");
  const declared = settings.proxmox?.nameservers;
  const fix = "Give the gateway the resolvers of `proxmox.nameservers`.";
  if (servers.length === 0) yield unproven(vm, "initialization.dns", "the gateway gets the node's resolvers", fix);
  for (const [path, server] of servers) {
    if (typeof server !== "string" || !isIPv4(server)) yield unproven(vm, path, "this is not one IPv4 address", fix);
    else if (topologyOf(graph).vnets.some(({ range }) => range.has(server))) {
      yield exceeds(vm, path, `${server} is in the sandbox's networks, and decides where allowed names lead`, fix);
    } else if (declared && !declared.includes(server)) {
      yield exceeds(vm, path, `${server} is not a declared resolver, and decides where allowed names lead`, fix);
    }
  }
}

/** A route into the sandbox would hand it the gateway's own queries and downloads. */
function* routeFaults({ resource, nics }: Machine): Generator<Observation> {
  const configs = items(field(resource.props.initialization, "ipConfigs"), "");
  const fix = "Give each NIC an address in its own subnet, and only the uplink the node as its `gateway`.";
  for (const { iface, vnet, address } of nics) {
    if (!vnet) continue;
    const slot = Number(iface.slice("net".length));
    const path = `initialization.ipConfigs.${slot}.ipv4`;
    const onLink = rangeOf(address);
    const router = text(field(field(configs[slot]?.[1], "ipv4"), "gateway"));
    if (onLink === UNKNOWN || router === UNKNOWN || (router !== undefined && !AddressSet.parse([router]))) {
      yield unproven(resource, path, "the gateway's address or route is not fixed", fix);
    } else if (!vnet.range.contains(onLink) || (router !== undefined && !vnet.node.has(router))) {
      yield exceeds(resource, path, "the gateway looks for outside addresses among the stack's VMs", fix);
    }
  }
}

export function* gatewaySetupFaults(graph: Graph, machine: Machine, ceiling: Ceiling): Generator<Observation> {
  const { resource } = machine;
  if (!isLabelledGateway(resource)) {
    const message = "it is not labelled as the gateway, so commands would run on the VM that has the uplink";
    yield exceeds(resource, "description", message, "Keep the description that `ProxmoxSandbox` gives it.");
  }
  yield* templateFaults(graph, resource, ceiling);
  yield* resolverFaults(graph, resource, ceiling);
  yield* routeFaults(machine);
}
