import * as pulumi from "@pulumi/pulumi";
import { composeNetwork, composeText } from "../components/docker/compose-template.js";
import { DockerFleet, DockerHost } from "../components/docker/index.js";
import { type HostPlacement, placeHosts, withPublicAddresses } from "../components/docker/placement.js";
import { sampleTemplate, uplinkName } from "../components/docker/sample-template.js";
import { uplinkPlan } from "../components/docker/sandbox-plan.js";
import { AddressSet } from "../core/addresses.js";
import type { Environment } from "../core/environment/environment.js";
import { partName } from "../core/exceptions.js";
import { ownershipLabels } from "../core/ownership.js";
import { formatProfile } from "../core/profile.js";
import { GATEWAY_SERVICE } from "../core/service.js";
import type { Deployment, StackOutputs } from "./deploy.js";

export function standingPlacement({ environment, ownership }: Deployment<HostPlacement[]>): Promise<HostPlacement[]> {
  return withPublicAddresses(placeHosts(environment, ownership.run));
}

export function requireRoom(environment: Environment): void {
  placeHosts(environment, environment.name);
}

/** What lasts for a whole evaluation: the gateways' uplink, and the template that the harness fills in for each sample. */
function deployForHarness(
  environment: Environment,
  run: string,
  placed: HostPlacement,
  labels: Record<string, string>,
): StackOutputs {
  const { name, url, certPath, addressRange, block, publicAddresses } = placed;
  const uplink = uplinkPlan(block);
  if (environment.profile.network !== "N2") {
    const host = new DockerHost(`${environment.name}-${name}-host`, { url, certPath, addressRange: block });
    host.network(`${environment.name}-${name}-host/uplink`, uplink, labels, host, uplinkName(run));
  }
  if (Object.keys(environment.services).length === 0) return {};
  const site = {
    labels,
    addressRange,
    taken: AddressSet.of(),
    seed: run,
    uplink: composeNetwork(uplink, labels),
    publicAddresses,
  };
  // It holds the services' variables.
  return { sampleTemplate: pulumi.secret(composeText(sampleTemplate(environment, "template", site))) };
}

/** Holds each container back until `mayStart` has answered. The provider fails one that has no image, and creates nothing. */
function gatedBy(mayStart: NonNullable<Deployment["mayStart"]>): pulumi.ResourceTransformation {
  return ({ type, name, props, opts }) => {
    const service = partName(name);
    if (type !== "docker:index/container:Container" || service === GATEWAY_SERVICE) return undefined;
    const image = pulumi.output<string>(props.image).apply(async (id) => ((await mayStart(service, id)) ? id : ""));
    return { props: { ...props, image }, opts };
  };
}

export function deployRun({ environment, ownership, placement, mayStart }: Deployment<HostPlacement[]>): StackOutputs {
  const { name, count, services, networks, allow, inspected, trust, setup, logsNames, mirrors, settings } = environment;
  const profile = formatProfile(environment.profile);
  const labels = ownershipLabels(ownership, profile);

  const placed = placement ?? placeHosts(environment, ownership.run);
  if (count === 0) return deployForHarness(environment, ownership.run, placed[0] as HostPlacement, labels);

  const hosts = Object.fromEntries(
    placed.map(({ name: host, url, certPath, block, publicAddresses, hasDiskQuota }) => [
      host,
      { url, certPath, addressRange: block, publicAddresses, hasDiskQuota },
    ]),
  );
  const runtime = settings.docker?.runtime;
  const door = { allow, inspected, trust, setup, logsNames, mirrors };
  const fleet = new DockerFleet(
    name,
    { hosts, count, profile, services, networks, ...door, runtime, labels },
    { transformations: mayStart && [gatedBy(mayStart)] },
  );
  return { containerIds: fleet.containerIds };
}
