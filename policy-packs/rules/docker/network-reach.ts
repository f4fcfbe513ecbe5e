/** Where a container's packets can go. */

import { type Resource, UNKNOWN } from "../../graph.js";
import { advice, always, exceeds, type Rule, unproven, whenNetworkLimited } from "../../rule.js";
import { field, flag, isUnset, items, record, text } from "../../values.js";
import { BRIDGE_OPTION, hostAddressOn } from "./bridge.js";
import { ipv6Of } from "./network-leaks.js";
import { REFER_BY_NAME } from "./references.js";
import { hasNetwork, sandboxContainers, sandboxNetworks, topologyOf } from "./topology.js";
import { CONTAINER, NETWORK } from "./types.js";

/** The start of a path out: the first few of the containers that take it. */
function from(members: readonly Resource[] = []): string {
  const names = [...new Set(members.map(({ name }) => name))];
  return names.length === 0 ? "any container" : names.slice(0, 3).join(", ") + (names.length > 3 ? ", …" : "");
}

export const networkMode: Rule = {
  id: "docker-network-mode",
  axis: "network",
  requirement: "A container has no network, or only networks that are defined beside it.",
  fix: "Set the network mode to `none`, or join an internal network of the same stack.",
  appliesTo: whenNetworkLimited,

  *check(graph) {
    for (const [container, attachments] of topologyOf(graph).attachments) {
      for (const attachment of attachments) {
        const { kind, path } = attachment;
        if (kind === "unknown")
          yield { ...unproven(container, path, undefined, REFER_BY_NAME), cause: `${container.urn} ${path}` };
        if (kind === "host") yield exceeds(container, path, `${container.name} → the host's own network → internet`);
        if (kind === "default-bridge")
          yield exceeds(container, path, `${container.name} → the default bridge → internet`);
        if (kind === "outside")
          yield unproven(container, path, `"${attachment.name}" is defined elsewhere and may lead anywhere`);
      }
    }
  },
};

export const networkInternal: Rule = {
  id: "docker-network-internal",
  axis: "network",
  requirement: "A sandbox's networks have no route off the host. Only sandfleet's gateway may join one that has.",
  fix: "Set `internal: true` on the network.",
  appliesTo: whenNetworkLimited,

  *check(graph) {
    for (const network of sandboxNetworks(graph)) {
      const internal = flag(network.props.internal);
      const route = `${from(topologyOf(graph).members.get(network))} → network "${network.name}" (not internal) → internet`;
      if (internal === UNKNOWN) yield unproven(network, "internal");
      else if (internal !== true) yield exceeds(network, "internal", route);
    }
  },
};

export const networkNoHost: Rule = {
  id: "docker-network-no-host",
  axis: "network",
  requirement: "The host has no address on a sandbox's networks. `internal` alone leaves it one.",
  fix: `Set the network's driver option \`${BRIDGE_OPTION}inhibit_ipv4\` to "true".`,
  appliesTo: whenNetworkLimited,

  *check(graph, ceiling) {
    for (const network of sandboxNetworks(graph)) {
      // An open network is one finding, under docker-network-internal.
      if (graph.kind !== "pulumi" && flag(network.props.internal) !== true) continue;
      const address = hostAddressOn(network, ceiling);
      if (address === "none") continue;
      if (address === UNKNOWN) yield unproven(network, "options");
      else if (address === "by-engine") {
        const message = "gateway mode `isolated` needs Docker 28; older engines ignore it";
        const fix = `State the engine's version with \`--docker-engine\` or \`docker.engineVersion\`, or set \`${BRIDGE_OPTION}inhibit_ipv4\` to "true".`;
        yield unproven(network, "options", message, fix);
      } else {
        const members = from(topologyOf(graph).members.get(network));
        yield exceeds(
          network,
          "options",
          `${members} → network "${network.name}" (the host has an address) → the host`,
        );
      }
    }
    for (const container of graph.ofType(CONTAINER).filter((candidate) => hasNetwork(graph, candidate))) {
      for (const [path, entry] of items(container.props.hosts, "hosts")) {
        // An address that cannot be seen is only a name for it: the routes decide what is reached.
        if (field(entry, "ip") !== "host-gateway") continue;
        yield exceeds(container, path, "gives the container a name for the host", "Remove the `host-gateway` entry.");
      }
    }
  },
};

const HARMLESS_OPTIONS = new Set([
  ...["inhibit_ipv4", "enable_icc", "enable_ip_masquerade", "host_binding_ipv4"].map((name) => BRIDGE_OPTION + name),
  "com.docker.network.driver.mtu",
  "com.docker.network.container_iface_prefix",
]);

export const networkDriver: Rule = {
  id: "docker-network-driver",
  axis: "network",
  requirement:
    "A network is a bridge of its own, with Docker's address management and only options that are understood.",
  fix: "Use the `bridge` driver, and remove the option.",
  isLocal: true,
  appliesTo: always,

  *check(graph) {
    for (const network of graph.ofType(NETWORK)) {
      const driver = text(network.props.driver) ?? "bridge";
      if (driver === UNKNOWN) yield unproven(network, "driver");
      else if (["macvlan", "ipvlan", "host", "overlay"].includes(driver)) {
        yield exceeds(network, "driver", `the ${driver} driver connects containers to other machines' networks`);
      } else if (driver !== "bridge") yield unproven(network, "driver", `the driver "${driver}" is not understood`);

      if ((text(network.props.ipamDriver) ?? "default") !== "default") {
        yield unproven(network, "ipamDriver", "an address plugin decides where the network leads");
      }
      for (const input of ["ingress", "ipamOptions"].filter((key) => !isUnset(network.props[key]))) {
        yield unproven(network, input, "its effect on a sandbox is not understood");
      }

      const options = record(network.props.options);
      if (options === UNKNOWN) yield unproven(network, "options");
      for (const [option, value] of options === UNKNOWN ? [] : Object.entries(options)) {
        const isSafeMode =
          option.startsWith(`${BRIDGE_OPTION}gateway_mode_`) && (value === "isolated" || value === "nat");
        if (option === `${BRIDGE_OPTION}name`)
          yield exceeds(network, "options", "can join a bridge that the host already has");
        else if (!HARMLESS_OPTIONS.has(option) && !isSafeMode) {
          yield unproven(network, "options", `the option ${option} is not understood`);
        }
      }
    }
  },
};

export const publicOnly: Rule = {
  id: "docker-public-only",
  axis: "network",
  requirement:
    "At N0, traffic leaves through sandfleet's gateway, which refuses the host, metadata and private ranges.",
  fix: "Build the sandbox with sandfleet, or filter the bridge in the host's firewall.",
  appliesTo: (profile) => profile.network === "N0" && profile.host !== "H0",

  *check(graph, ceiling) {
    const { attachments, gateways } = topologyOf(graph);
    const hasHostAddress = (network: Resource): boolean =>
      hostAddressOn(network, ceiling) !== "none" || !isUnset(network.props.ipv6);
    const isRoutedByHost = (network: Resource): boolean => network.props.internal !== true && hasHostAddress(network);
    // A stack that has a gateway is held to it. One that has none may rely on a firewall that no rule can see.
    const isGuarded = gateways.size > 0 || graph.ofType("sandfleet:index:DockerSandbox").length > 0;
    const verdict = isGuarded ? exceeds : advice;
    for (const container of sandboxContainers(graph).filter((candidate) => !gateways.has(candidate))) {
      const own = attachments.get(container) ?? [];
      for (const { path } of own.filter(({ kind }) => kind === "unknown")) yield unproven(container, path);
      const open = own.find(
        (way) =>
          way.kind === "default-bridge" ||
          (way.kind === "network" && isRoutedByHost(way.network)) ||
          (way.kind === "container" && gateways.has(way.container)),
      );
      const besideHost = own.find((way) => way.kind === "network" && hasHostAddress(way.network));
      if (open) {
        yield verdict(container, open.path, "can also reach the host, its metadata service and private networks");
      } else if (besideHost) yield verdict(container, besideHost.path, "can also reach the host");
      else if (isGuarded && hasNetwork(graph, container) && ipv6Of(container) !== "off") {
        yield exceeds(container, "sysctls", `${container.name} → IPv6 link-local → the host`, "Keep IPv6 turned off.");
      }
    }
  },
};
