/**
 * Setup's wider door is a second gateway, which takes the sandbox's gateway address for a while and is then removed.
 * That cuts every connection through it. The standing gateway never has the wider list, so no restart can bring it back.
 */
import type Dockerode from "dockerode";
import pLimit from "p-limit";
import { chooseBlock, prefixFor } from "../../../components/docker/address-plan.js";
import { composeNetwork } from "../../../components/docker/compose-template.js";
import type { ContainerSpec } from "../../../components/docker/container-spec.js";
import { domainGatewaySpec, GATEWAY_BUILD, gatewayAddress } from "../../../components/docker/gateway-spec.js";
import { hostAddresses, publicHostAddresses } from "../../../components/docker/host-addresses.js";
import { imageName } from "../../../components/docker/image-spec.js";
import { uplinkPlan } from "../../../components/docker/sandbox-plan.js";
import { AddressSet } from "../../../core/addresses.js";
import type { Door } from "../../../core/door.js";
import { InfrastructureError } from "../../../core/errors.js";
import { LABELS, ownershipLabels } from "../../../core/ownership.js";
import { formatProfile } from "../../../core/profile.js";
import { MIB } from "../../../core/quantities.js";
import { GATEWAY_SERVICE } from "../../../core/service.js";
import type { RunContext, Sandbox } from "../../contract/driver.js";
import type { EgressLog } from "../../contract/egress.js";
import { Collector } from "../../system/collector.js";
import { type Daemon, unless } from "./daemon.js";
import { readEgressLog } from "./egress-log.js";
import { runCommand } from "./exec.js";
import { createNetwork, isCollision } from "./harness/networks.js";
import { subnetsInUse } from "./inventory.js";

const MOST_COLLISIONS = 8;

/** Ports 53 and 443, as the kernel lists them. */
const UNTIL_LISTENING = `for _ in $(seq 1200); do
  grep -q ':0035 00000000:0000 0A' /proc/net/tcp && grep -q ':01BB 00000000:0000 0A' /proc/net/tcp && exit
  sleep 0.05
done
exit 1`;

const oneAtATime = pLimit(1);

export async function waitForGateway(gateway: Dockerode.Container): Promise<void> {
  const output = new Collector(300);
  const status = await runCommand(gateway, ["sh", "-c", UNTIL_LISTENING], { stdout: output, stderr: output });
  if (status !== 0) {
    throw new InfrastructureError({ message: "the gateway did not start", fix: "Run `sandfleet doctor ENV`." });
  }
}

const nameOf = ({ ownership }: RunContext, sandbox: Sandbox): string => `${ownership.run}-${sandbox.name}-setup`;

/** The network on which services ask the gateway's address for names. A sandbox may have asked for none. */
async function outwardNetwork(
  docker: Dockerode,
  sandbox: Sandbox,
): Promise<{ id: string; subnet: string } | undefined> {
  for (const { id } of sandbox.services) {
    const { HostConfig, NetworkSettings } = await docker.getContainer(id).inspect();
    for (const name of Object.keys(NetworkSettings.Networks)) {
      const { Id, IPAM } = await docker.getNetwork(name).inspect();
      const subnet = IPAM?.Config?.[0]?.Subnet;
      if (subnet && HostConfig.Dns?.includes(gatewayAddress(subnet))) return { id: Id, subnet };
    }
  }
  return undefined;
}

async function createUplink(daemon: Daemon, name: string, labels: Record<string, string>): Promise<void> {
  for (let attempt = 1; ; attempt++) {
    const taken = (await subnetsInUse(daemon)).union(AddressSet.of(...(await hostAddresses(daemon.host))));
    const subnet = chooseBlock(daemon.host.addressRange, prefixFor(1), `${name}/${attempt}`, taken);
    try {
      return await createNetwork(daemon, name, composeNetwork(uplinkPlan(subnet), labels));
    } catch (error) {
      if (!isCollision(error) || attempt === MOST_COLLISIONS) throw error;
    }
  }
}

function hostConfigOf(spec: ContainerSpec, keysVolume: string): Dockerode.HostConfig {
  return {
    Init: spec.init,
    ReadonlyRootfs: spec.readOnly,
    SecurityOpt: spec.securityOpts,
    CapDrop: spec.capabilities?.drops,
    CapAdd: spec.capabilities?.adds,
    Sysctls: spec.sysctls,
    Tmpfs: spec.tmpfs,
    Mounts: spec.mounts?.map(({ target }) => ({ Type: "volume", Source: keysVolume, Target: target, ReadOnly: true })),
    DnsSearch: spec.dnsSearches,
    NanoCpus: Number(spec.cpus) * 1e9,
    Memory: Number(spec.memory) * MIB,
    MemorySwap: Number(spec.memorySwap) * MIB,
    PidsLimit: spec.pids,
    LogConfig: { Type: `${spec.logDriver}`, Config: spec.logOpts },
  };
}

export async function openSetupGateway(
  daemon: Daemon,
  context: RunContext,
  sandbox: Sandbox,
  door: Door,
): Promise<void> {
  const { environment, ownership } = context;
  const network = await daemon.call((docker) => outwardNetwork(docker, sandbox));
  if (!network) return;
  const name = nameOf(context, sandbox);
  const labels = { ...ownershipLabels(ownership, formatProfile(environment.profile)), [LABELS.setup]: sandbox.name };
  const closed = [...new Set([...daemon.host.publicAddresses, ...(await publicHostAddresses(daemon.host))])];
  const spec = domainGatewaySpec(
    { subnet: network.subnet, closed },
    { ...door, mirrors: environment.mirrors, logsNames: environment.logsNames },
  );
  await oneAtATime(() => createUplink(daemon, name, labels));

  await daemon.call(async (docker) => {
    const keysLabels = {
      [LABELS.run]: ownership.run,
      [LABELS.sandbox]: sandbox.name,
      [LABELS.service]: GATEWAY_SERVICE,
    };
    const { Volumes } = await docker.listVolumes({
      filters: { label: Object.entries(keysLabels).map((pair) => pair.join("=")) },
    });
    const gateway = await docker.createContainer({
      name,
      Image: imageName({ build: GATEWAY_BUILD }),
      Cmd: spec.command,
      Env: spec.envs,
      Labels: labels,
      HostConfig: { ...hostConfigOf(spec, Volumes?.[0]?.Name ?? ""), NetworkMode: name },
    });
    if (sandbox.gateway)
      await docker.getContainer(sandbox.gateway.id).stop({ t: 0, signal: "SIGKILL" }).catch(unless(304));
    const EndpointConfig = { IPAMConfig: { IPv4Address: gatewayAddress(network.subnet) } };
    await docker.getNetwork(network.id).connect({ Container: gateway.id, EndpointConfig });
    await gateway.start();
    await waitForGateway(gateway);
  });
}

/** Also clears up after an opening that failed half way. */
export function closeSetupGateway(
  daemon: Daemon,
  context: RunContext,
  sandbox: Sandbox,
): Promise<Omit<EgressLog, "cursor">> {
  const name = nameOf(context, sandbox);
  return daemon.call(async (docker) => {
    const gateway = docker.getContainer(name);
    const exists = (await gateway.inspect().catch(unless(404))) !== undefined;
    if (exists) await gateway.stop({ t: 0, signal: "SIGKILL" }).catch(unless(304));
    const { requests, gaps } = exists ? await readEgressLog(gateway) : { requests: [], gaps: [] };
    await gateway.remove({ force: true }).catch(unless(404));
    await docker.getNetwork(name).remove().catch(unless(404));
    if (exists && sandbox.gateway) {
      const standing = docker.getContainer(sandbox.gateway.id);
      await standing.start().catch(unless(304));
      await waitForGateway(standing);
    }
    return { requests, gaps };
  });
}
