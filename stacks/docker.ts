import { DockerFleet } from "../components/docker/index.js";
import { ownershipLabels } from "../core/ownership.js";
import { formatProfile } from "../core/profile.js";
import type { Deployment, StackOutputs } from "./deploy.js";
import { type HostPlacement, placeHosts, withPublicAddresses } from "./docker-hosts.js";

export function standingPlacement({ environment, ownership }: Deployment<HostPlacement[]>): Promise<HostPlacement[]> {
  return withPublicAddresses(placeHosts(environment, ownership.run));
}

export function deployRun({ environment, ownership, placement }: Deployment<HostPlacement[]>): StackOutputs {
  const { name, count, services, networks, allow, mirrors, settings } = environment;
  const profile = formatProfile(environment.profile);
  const labels = ownershipLabels(ownership, profile);

  const hosts = Object.fromEntries(
    (placement ?? placeHosts(environment, ownership.run)).map(
      ({ name: host, url, certPath, block, publicAddresses }) => [
        host,
        { url, certPath, addressRange: block, publicAddresses },
      ],
    ),
  );
  const runtime = settings.docker?.runtime;
  const fleet = new DockerFleet(name, { hosts, count, profile, services, networks, allow, mirrors, runtime, labels });
  return { containerIds: fleet.containerIds };
}
