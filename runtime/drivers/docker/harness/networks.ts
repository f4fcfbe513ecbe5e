/**
 * The harness creates each sample's networks itself, before Compose starts. The daemon refuses a subnet that overlaps
 * another, so whoever creates one first has it, in whichever process or on whichever machine.
 */
import type Dockerode from "dockerode";
import type { ComposeNetwork } from "../../../../components/docker/compose-template.js";
import { messageOf } from "../../../../core/errors.js";
import { LABELS } from "../../../../core/ownership.js";
import { type Daemon, unless } from "../daemon.js";

export function isCollision(error: unknown): boolean {
  return /pool overlaps|overlapping IPv4|already exists/i.test(messageOf(error));
}

export async function createNetwork(daemon: Daemon, name: string, network: ComposeNetwork): Promise<void> {
  const { driver, internal, driver_opts, ipam, labels } = network;
  await daemon.call((docker) =>
    docker.createNetwork({
      Name: name,
      CheckDuplicate: true,
      Driver: driver,
      Internal: internal,
      EnableIPv6: false,
      Options: driver_opts,
      IPAM: {
        Driver: "default",
        Config: ipam.config.map(({ subnet, gateway }) => ({ Subnet: subnet, Gateway: gateway })),
      },
      Labels: labels,
    }),
  );
}

/** A network as the daemon has it, so that the rules judge what is there and not what was asked for. */
export async function readNetwork(daemon: Daemon, name: string): Promise<ComposeNetwork | undefined> {
  const found: Dockerode.NetworkInspectInfo | undefined = await daemon.call((docker) =>
    docker.getNetwork(name).inspect().catch(unless(404)),
  );
  return (
    found && {
      driver: found.Driver,
      internal: found.Internal,
      driver_opts: found.Options ?? {},
      ipam: {
        config: (found.IPAM?.Config ?? []).map(({ Subnet = "", Gateway = "" }) => ({
          subnet: Subnet,
          gateway: Gateway,
        })),
      },
      labels: found.Labels ?? {},
    }
  );
}

/** One that a container still holds is left to the run's last sweep. */
export function removeNetworks(daemon: Daemon, run: string, sandbox: string): Promise<unknown> {
  const filters = { label: [`${LABELS.run}=${run}`, `${LABELS.sandbox}=${sandbox}`] };
  return daemon.call(async (docker) => {
    const networks = await docker.listNetworks({ filters });
    return Promise.all(
      networks.map(({ Id }) =>
        docker
          .getNetwork(Id)
          .remove()
          .catch(unless(403, 404, 409)),
      ),
    );
  });
}
