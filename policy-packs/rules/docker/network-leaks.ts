/** Ways out that need no IPv4 route. */
import { AddressSet } from "../../../core/addresses.js";
import { type Graph, type Resource, UNKNOWN, type Unknown } from "../../graph.js";
import { advice, always, byDefault, exceeds, type Rule, unproven, whenNetworkLimited } from "../../rule.js";
import { field, flag, items, record, text } from "../../values.js";
import { hasNetwork, sandboxContainers, topologyOf } from "./topology.js";
import { CONTAINER, NETWORK } from "./types.js";

const DISABLE_IPV6 = "net.ipv6.conf.all.disable_ipv6";
const LOOPBACK = AddressSet.of("127.0.0.0/8", "::1");

/** What a container's sysctls say about IPv6 on its interfaces. */
export function ipv6Of({ props }: Resource): "on" | "off" | "default" | Unknown {
  const sysctls = record(props.sysctls);
  const switches = Object.entries(sysctls).filter(([key]) => {
    // The runtime makes a path of the key, in which doubled and trailing separators mean nothing.
    const steps = key.split(/[./]/).filter(Boolean);
    return steps.at(-1) === "disable_ipv6" && steps.at(-2) !== "lo";
  });
  if (sysctls === UNKNOWN || switches.some(([, value]) => value === UNKNOWN)) return UNKNOWN;
  if (switches.some(([, value]) => String(value) !== "1")) return "on";
  return sysctls[DISABLE_IPV6] === undefined ? "default" : "off";
}

export const noIpv6: Rule = {
  id: "docker-no-ipv6",
  axis: "network",
  requirement: "IPv6 is off, because the host answers at the bridge's link-local address.",
  fix: `Leave IPv6 off on the network, and set the container's sysctl \`${DISABLE_IPV6}\` to "1".`,
  appliesTo: whenNetworkLimited,

  *check(graph) {
    for (const network of graph.ofType(NETWORK)) {
      const ipv6 = flag(network.props.ipv6);
      if (ipv6 === UNKNOWN) yield unproven(network, "ipv6");
      else if (ipv6) yield exceeds(network, "ipv6", `network "${network.name}" (IPv6) → the host`);
    }
    for (const container of graph.ofType(CONTAINER).filter((candidate) => hasNetwork(graph, candidate))) {
      const ipv6 = ipv6Of(container);
      const endpoints = items(container.props.networksAdvanced, "networksAdvanced");
      if (ipv6 === UNKNOWN) yield unproven(container, "sysctls");
      else if (ipv6 === "on") yield exceeds(container, "sysctls", `${container.name} → IPv6 link-local → the host`);
      else if (ipv6 === "default") {
        yield byDefault(graph, container, "sysctls", "engines before 26 leave IPv6 on, and the host answers on it");
      }
      // Endpoint options can set an interface's own sysctls.
      for (const [path, endpoint] of endpoints) {
        if (endpoint === UNKNOWN || items(field(endpoint, "driverOpts"), path).length === 0) continue;
        yield unproven(container, `${path}.driverOpts`, "endpoint options can turn IPv6 back on", "Remove them.");
      }
    }
  },
};

/** The subnets of a container's own networks, where only its own sandbox can answer. */
function ownSubnets(graph: Graph, container: Resource): AddressSet {
  const subnets = (topologyOf(graph).attachments.get(container) ?? [])
    .flatMap((attachment) => (attachment.kind === "network" ? items(attachment.network.props.ipamConfigs, "") : []))
    .map(([, config]) => field(config, "subnet"))
    .filter((subnet) => typeof subnet === "string");
  return AddressSet.parse(subnets) ?? AddressSet.of();
}

export const dns: Rule = {
  id: "docker-dns",
  axis: "network",
  requirement: "A container's name servers are inside its own sandbox.",
  fix: "Set `dns` to 127.0.0.1, or to the sandbox's gateway.",
  appliesTo: whenNetworkLimited,

  *check(graph) {
    for (const container of sandboxContainers(graph).filter((candidate) => hasNetwork(graph, candidate))) {
      const servers = items(container.props.dns, "dns");
      if (servers.length === 0) {
        yield byDefault(
          graph,
          container,
          "dns",
          "older engines send its queries out through the host (CVE-2024-29018)",
        );
      }
      for (const [path, server] of servers) {
        if (typeof server !== "string") yield unproven(container, path);
        else if (server !== "0.0.0.0" && !LOOPBACK.has(server) && !ownSubnets(graph, container).has(server)) {
          yield exceeds(container, path, `${container.name} → name server ${server}, outside the sandbox`);
        }
      }
    }
  },
};

export const noPublishedPorts: Rule = {
  id: "docker-no-published-ports",
  axis: "network",
  requirement: "A container publishes no port. At N0 it may publish on the host's loopback.",
  fix: "Remove the published port; use `sandfleet exec` and `cp` to work with the sandbox.",
  isLocal: true,
  appliesTo: always,

  *check(graph, { profile }) {
    for (const container of graph.ofType(CONTAINER)) {
      const open = (path: string, isLocal: boolean): ReturnType<typeof exceeds> => {
        const message = `${isLocal ? "the host" : "any machine"} → a published port → ${container.name}`;
        if (profile.network !== "N0") return exceeds(container, path, message);
        return isLocal ? advice(container, path, message) : byDefault(graph, container, path, message);
      };
      const all = flag(container.props.publishAllPorts);
      if (all === UNKNOWN) yield unproven(container, "publishAllPorts");
      else if (all) yield open("publishAllPorts", false);
      for (const [path, port] of items(container.props.ports, "ports")) {
        const ip = field(port, "ip");
        if (port === UNKNOWN) yield unproven(container, path);
        else yield open(path, typeof ip === "string" && LOOPBACK.has(ip));
      }
    }
  },
};

export const localLogs: Rule = {
  id: "docker-local-logs",
  axis: "network",
  requirement: "What a container prints stays on its host.",
  fix: "Use the `json-file` or `local` log driver.",
  isLocal: true,
  appliesTo: whenNetworkLimited,

  *check(graph) {
    for (const container of graph.ofType(CONTAINER)) {
      const driver = text(container.props.logDriver) ?? "json-file";
      if (driver === UNKNOWN) yield unproven(container, "logDriver");
      else if (!["json-file", "local", "none", "journald"].includes(driver)) {
        yield exceeds(container, "logDriver", `${container.name} → the ${driver} log driver → another machine`);
      }
    }
  },
};
