/** What the labels on a daemon say. */

import type Dockerode from "dockerode";
import { AddressSet } from "../../../core/addresses.js";
import { LABELS } from "../../../core/ownership.js";
import { GATEWAY_SERVICE } from "../../../core/service.js";
import type { LabelledRun, LiveService, Sandbox } from "../../contract/driver.js";
import { byName, groupSandboxes, runsOf } from "../shared/labelled.js";
import { type Daemon, ownedBy, unless } from "./daemon.js";

export async function listSandboxes(daemon: Daemon, run: string, only?: string): Promise<Sandbox[]> {
  const label = [...ownedBy(run).filters.label, only === undefined ? LABELS.sandbox : `${LABELS.sandbox}=${only}`];
  const containers = await daemon.call((docker) => docker.listContainers({ all: true, filters: { label } }));
  const members = containers.map(({ Id, Labels, State, Image, ImageID }) => {
    const service: LiveService = {
      name: Labels[LABELS.service] ?? Id.slice(0, 12),
      id: Id,
      host: daemon.host.name,
      isRunning: State === "running" || State === "paused",
      image: Labels[LABELS.image] ?? Image,
      imageDigest: ImageID,
      ...(Labels[LABELS.disk] && { diskBytes: Number(Labels[LABELS.disk]) }),
    };
    return { sandbox: Labels[LABELS.sandbox] ?? "", service, isGateway: service.name === GATEWAY_SERVICE };
  });
  return groupSandboxes(members.sort((a, b) => byName(a.service, b.service)));
}

export async function subnetsInUse(daemon: Daemon): Promise<AddressSet> {
  const networks = await daemon.call((docker) => docker.listNetworks());
  return AddressSet.of(...networks.flatMap(({ IPAM }) => IPAM?.Config ?? []).flatMap(({ Subnet }) => Subnet || []));
}

type Listing = [Dockerode.ContainerInfo[], Dockerode.NetworkInspectInfo[], Dockerode.VolumeInspectInfo[]];

function listAll(docker: Dockerode, options: { filters: { label: string[] } }): Promise<Listing> {
  const volumes = docker.listVolumes(options).then(({ Volumes }) => Volumes ?? []);
  return Promise.all([docker.listContainers({ all: true, ...options }), docker.listNetworks(options), volumes]);
}

export async function listRuns(daemon: Daemon): Promise<LabelledRun[]> {
  const [containers, networks, volumes] = await daemon.call((docker) =>
    listAll(docker, { filters: { label: [LABELS.run] } }),
  );
  return runsOf([
    ...containers.map(({ Labels, Created }) => ({ labels: Labels, created: new Date(Created * 1000) })),
    ...networks.map(({ Labels, Created }) => ({ labels: Labels ?? {}, created: new Date(Created) })),
    ...volumes.map(({ Labels, CreatedAt }: Dockerode.VolumeInspectInfo & { CreatedAt?: string }) => ({
      labels: Labels,
      created: CreatedAt ? new Date(CreatedAt) : undefined,
    })),
  ]);
}

export function removeContainers(docker: Dockerode, containers: Dockerode.ContainerInfo[]): Promise<unknown> {
  // 409: another process is removing it.
  return Promise.all(
    containers.map(({ Id }) => docker.getContainer(Id).remove({ force: true, v: true }).catch(unless(404, 409))),
  );
}

/** What is still in use stays for the next sweep, and is named in the end if it never comes free. */
export function sweep(daemon: Daemon, run: string): Promise<string[]> {
  return daemon.call(async (docker) => {
    const [containers, networks, volumes] = await listAll(docker, ownedBy(run));
    await removeContainers(docker, containers);
    // Only `restore` makes these.
    const images = await docker.listImages(ownedBy(run));
    await Promise.all([
      ...networks.map(({ Id }) =>
        docker
          .getNetwork(Id)
          .remove()
          .catch(unless(403, 404, 409, 500)),
      ),
      ...images.map(({ Id }) => docker.getImage(Id).remove({ force: true, noprune: true }).catch(unless(404, 409))),
      ...volumes.map(({ Name }) => docker.getVolume(Name).remove().catch(unless(404, 409))),
    ]);
    return [
      ...containers.map(({ Names }) => `container ${Names[0]?.slice(1)}`),
      ...networks.map(({ Name }) => `network ${Name}`),
      ...volumes.map(({ Name }) => `volume ${Name}`),
      ...images.map(({ Id }) => `image ${Id}`),
    ];
  });
}
