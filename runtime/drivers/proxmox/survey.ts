import { AddressSet } from "../../../core/addresses.js";
import { settingsOf } from "../../../core/backends/proxmox/index.js";
import type { Environment } from "../../../core/environment/environment.js";
import type { Finding } from "../../../core/findings.js";
import { MIB } from "../../../core/quantities.js";
import type { Sandbox, Target } from "../../contract/driver.js";
import type { Surroundings } from "../../contract/surroundings.js";
import { liveReadings } from "../shared/live-readings.js";
import type { Api } from "./api.js";
import { clusterAddresses, judgeVms } from "./boundary.js";
import { type LiveVm, labelledVms, nicsOf, shareVnet } from "./inventory.js";
import { settingsIn } from "./vm-config.js";

/** What is read once for all the services of a sandbox. */
export interface SandboxView {
  members: LiveVm[];
  others: LiveVm[];
  findings: Finding[];
  hostAddresses: string[];
}

export async function viewOf(api: Api, environment: Environment, { services, gateway }: Sandbox): Promise<SandboxView> {
  const vms = await labelledVms(api);
  const isMember = (vm: LiveVm): boolean => [...services, gateway].some((service) => service?.id === `${vm.id}`);
  const members = vms.filter(isMember);
  const [findings, { addresses }] = await Promise.all([judgeVms(api, environment, members), clusterAddresses(api)]);
  const hostAddresses = [...addresses.slice(0, 8), ...(settingsOf(environment).hostAddresses ?? [])];
  return { members, others: vms.filter((vm) => !isMember(vm) && vm.isRunning), findings, hostAddresses };
}

function limitsOf({ config }: LiveVm): Surroundings["limits"] {
  const cores = Number(config.cores ?? 1) * Number(config.sockets ?? 1);
  const memory = settingsIn(config.memory).current ?? config.memory ?? 512;
  return { cpus: Math.min(cores, Number(config.cpulimit) || cores), memoryBytes: Number(memory) * MIB, pids: null };
}

export function surroundingsOf(
  { members, others, findings, hostAddresses }: SandboxView,
  { sandbox, service }: Target,
): Surroundings {
  const vm = members.find(({ id }) => `${id}` === service.id);
  if (!vm) throw new Error(`VM ${service.id} is gone, or has lost its labels`);
  const gateway = members.find(({ id }) => `${id}` === sandbox.gateway?.id);
  const bridges = nicsOf(vm).map(({ bridge }) => bridge);
  const gatewayAddress = gateway && nicsOf(gateway).find(({ bridge }) => bridges.includes(bridge))?.address;
  const routers = nicsOf(vm).flatMap(({ slot }) => settingsIn(vm.config[`ipconfig${slot}`]).gw ?? []);

  const readings: Surroundings["readings"] = [
    ...liveReadings(findings),
    ...others
      .filter((other) => shareVnet(other, vm))
      .map(
        ({ id }) =>
          ({
            probe: "probe-neighbour",
            status: "broken",
            detail: `VM ${id} of another sandbox is on its vnet`,
          }) as const,
      ),
  ];
  if (findings.length === 0) {
    readings.push({
      probe: "probe-platform",
      status: "held",
      detail: "the datacenter's, the node's and the VMs' firewall, NICs and vnets were read live",
    });
  }
  const neighbour = others.flatMap(nicsOf).find(({ address = "" }) => AddressSet.parse([address]))?.address;
  return {
    isolation: "vm",
    hostAddresses: [...new Set([...routers, ...hostAddresses])],
    hostIsHere: false,
    neighbours: neighbour ? [{ address: neighbour }] : [],
    gateway: gatewayAddress,
    isInnerService: gatewayAddress === undefined,
    ownMounts: [],
    hostMounts: [],
    limits: limitsOf(vm),
    doors: [],
    readings,
    filtered:
      findings.length === 0
        ? ["probe-outside", "probe-metadata", "probe-private", "probe-host", "probe-neighbour"]
        : [],
  };
}
