/** The sandbox that a harness starts for each sample on Docker. It loads no Pulumi SDK. */

import { AddressSet } from "../../core/addresses.js";
import type { Environment } from "../../core/environment/environment.js";
import { LABELS } from "../../core/ownership.js";
import { chooseBlock, uplinkPrefix } from "./address-plan.js";
import { type ComposeNetwork, type ComposeTemplate, composeNetwork, composeTemplate } from "./compose-template.js";
import { planSandbox, type SandboxPlan, uplinkPlan } from "./sandbox-plan.js";

export interface SampleSite {
  /** The run's labels. */
  labels: Record<string, string>;
  addressRange: string;
  taken: AddressSet;
  /** Decides which of the free subnets are chosen. */
  seed: string;
}

export function uplinkName(run: string): string {
  return `${run}-harness-uplink`;
}

/** The way out that all of a run's gateways share, and on which they cannot reach one another. */
export function harnessUplink({ labels, addressRange, taken, seed }: SampleSite): ComposeNetwork {
  return composeNetwork(uplinkPlan(chooseBlock(addressRange, uplinkPrefix(addressRange), seed, taken)), labels);
}

export interface PlacedSite extends SampleSite {
  uplink: ComposeNetwork;
  publicAddresses: readonly string[];
  hasDiskQuota?: boolean;
}

export function samplePlan(environment: Environment, sandbox: string, site: PlacedSite): SandboxPlan {
  const { profile, services, networks, allow, inspected, setup, logsNames, mirrors, settings } = environment;
  const { uplink, publicAddresses, hasDiskQuota } = site;
  const labels = { ...site.labels, [LABELS.sandbox]: sandbox };
  const uplinkSubnet = uplink.ipam.config[0]?.subnet ?? "";
  let taken = site.taken.union(AddressSet.of(uplinkSubnet));
  const allocateSubnet = (prefix: number): string => {
    const subnet = chooseBlock(site.addressRange, prefix, site.seed, taken);
    taken = taken.union(AddressSet.of(subnet));
    return subnet;
  };
  return planSandbox(
    {
      profile,
      services,
      networks,
      allow,
      inspected,
      setup,
      logsNames,
      mirrors,
      runtime: settings.docker?.runtime,
      labels,
    },
    { allocateSubnet, uplinkSubnet: () => uplinkSubnet, publicAddresses, hasDiskQuota },
  );
}

/** `plan` is given where it has been judged, so that the file is made from that very one. */
export function sampleTemplate(
  environment: Environment,
  sandbox: string,
  site: PlacedSite,
  plan = samplePlan(environment, sandbox, site),
): ComposeTemplate {
  const labels = { ...site.labels, [LABELS.sandbox]: sandbox };
  return composeTemplate(plan, { labels, defaultService: environment.defaultService, uplink: site.uplink });
}
