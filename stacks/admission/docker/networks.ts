/** A task's networks under the profile. Which service can reach which stays as it is written. */
import { outwardNetworks } from "../../../core/backends/docker/index.js";
import { askedReach, DOMAINS_EXTENSION } from "../../../core/compose/asked-reach.js";
import { child } from "../../../core/compose/node.js";
import type { Project } from "../../../core/compose/project.js";
import type { Environment } from "../../../core/environment/environment.js";
import { inspectedNames } from "../../../core/inspection.js";
import { networksOf, type Service } from "../../../core/service.js";
import type { Change } from "../../../core/task-changes.js";
import { narrowed, openNetworkChange } from "../domains.js";
import { mapServices } from "../task.js";

const OUTWARD_NETWORK = "sandfleet-outward";
const BRIDGE_NETWORK = "sandfleet-bridge";

export interface FittedNetworks {
  environment: Environment;
  changes: Change[];
}

/** Docker's own bridge is apart from the project's default network. */
function withBridge(environment: Environment, { root }: Project): Environment {
  const isOnBridge = (name: string): boolean => child(root, "services", name, "network_mode")?.value === "bridge";
  if (!Object.keys(environment.services).some(isOnBridge)) return environment;
  return {
    ...mapServices(environment, (service, name) =>
      isOnBridge(name) ? { ...service, networks: [BRIDGE_NETWORK] } : service,
    ),
    networks: { ...environment.networks, [BRIDGE_NETWORK]: {} },
  };
}

/**
 * The gateway joins one network, and whoever is on it can reach the others on it. So of several open networks' services,
 * those that could already reach one another get the way out, the default service first.
 */
function withOneWayOut(environment: Environment, open: string[]): FittedNetworks {
  const { services, defaultService } = environment;
  const joined = (name: string): string[] => networksOf(services[name] ?? {});
  const arePeers = (one: string, other: string): boolean =>
    joined(one).some((network) => joined(other).includes(network));
  const candidates = Object.keys(services)
    .filter((name) => joined(name).some((network) => open.includes(network)))
    .sort((one, other) => Number(other === defaultService) - Number(one === defaultService));
  const chosen: string[] = [];
  for (const name of candidates) if (chosen.every((other) => arePeers(name, other))) chosen.push(name);

  const networks = {
    ...environment.networks,
    ...Object.fromEntries(open.map((name) => [name, { internal: true }])),
    [OUTWARD_NETWORK]: {},
  };
  const withWayOut = (service: Service, name: string): Service =>
    chosen.includes(name) ? { ...service, networks: [...joined(name), OUTWARD_NETWORK] } : service;
  const message = "it reaches nothing outside the sandbox: the way out is shared with a service that it must not reach";
  return {
    environment: { ...mapServices(environment, withWayOut), networks },
    changes: candidates
      .filter((name) => !chosen.includes(name))
      .map((service) => ({ kind: "network", service, key: "networks", message })),
  };
}

/** With nobody to talk to, a service gets no network. Programs still expect its own names to resolve. */
function withoutNetwork(service: Service, name: string): Service {
  if (networksOf(service).length === 0) return service;
  const hostname = service.hostname ?? name;
  const ownNames = [hostname, name, ...(service.aliases ?? [])].map((host) => [host, "127.0.0.1"]);
  return { ...service, networks: [], hostname, extraHosts: { ...Object.fromEntries(ownNames), ...service.extraHosts } };
}

function withTaskList(environment: Environment, { root }: Project): FittedNetworks {
  const applies = environment.samples?.network === "profile" && environment.profile.network !== "N0";
  const asked = applies ? askedReach(root) : undefined;
  if (!asked) return { environment, changes: [] };
  const { allow, changes } = narrowed(environment, asked, `${DOMAINS_EXTENSION}.allow_domains`);
  return { environment: { ...environment, allow }, changes };
}

function closedNetworkChange(isAlone: boolean): Change {
  const message = isAlone
    ? "it has no network interface but loopback, where its own name leads"
    : "its networks have no IPv6, and do not reach the host";
  return { kind: "network", key: "networks", message };
}

function inspectionChanges(environment: Environment): Change[] {
  const values = inspectedNames(environment);
  const message = "requests to some names are limited, and variables such as SSL_CERT_FILE add the gateway's authority";
  return values.length > 0 ? [{ kind: "network", key: "environment", values, message }] : [];
}

export function fitNetworks(written: Environment, project: Project): FittedNetworks {
  const bridged = withBridge(written, project);
  const services = Object.values(bridged.services);
  if (services.flatMap(networksOf).length === 0) return { environment: written, changes: [] };

  const open = outwardNetworks(bridged.services, bridged.networks);
  const listed = open.length > 0 ? withTaskList(bridged, project) : { environment: bridged, changes: [] };
  const { environment } = listed;
  const hasDoor = environment.profile.network !== "N2" || Boolean(environment.setup?.allow.length);
  const hasGateway = open.length > 0 && hasDoor;
  const isAlone = services.length === 1 && !hasGateway;
  const changes = [
    ...(open.length > 0 ? [openNetworkChange(environment, "networks")] : []),
    ...(open.length > 0 ? inspectionChanges(environment) : []),
    ...listed.changes,
    closedNetworkChange(isAlone),
  ];
  if (isAlone) return { environment: mapServices(environment, withoutNetwork), changes };
  if (!hasGateway || open.length === 1) return { environment, changes };
  const routed = withOneWayOut(environment, open);
  return { environment: routed.environment, changes: [...changes, ...routed.changes] };
}
