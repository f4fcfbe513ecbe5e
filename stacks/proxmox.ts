import { Provider } from "@muhlba91/pulumi-proxmoxve";
import { ProxmoxAccess, ProxmoxFleet, ProxmoxHostFirewall } from "../components/proxmox/index.js";
import { INSPECT_PASSWORD_VARIABLE, POOL } from "../core/backends/proxmox/ids.js";
import { settingsOf, templatesUsed } from "../core/backends/proxmox/index.js";
import type { Environment } from "../core/environment/environment.js";
import { ownershipLabels } from "../core/ownership.js";
import { formatProfile } from "../core/profile.js";
import type { Deployment, StackOutputs } from "./deploy.js";

export interface ProxmoxPlacement {
  endpoint: string;
  subnets: string[];
  /** Those of the settings, and the public addresses that the cluster reports. */
  hostAddresses: string[];
}

/** The provider reads its credentials from its own variables, so they are never an input. */
function providerFor(name: string, endpoint: string | undefined): Provider {
  return new Provider(name, { endpoint, insecure: false });
}

export function deployRun({ environment, ownership, placement }: Deployment<ProxmoxPlacement>): StackOutputs {
  const { name, count, services, networks, allow, inspected, mirrors } = environment;
  const settings = settingsOf(environment);
  const profile = formatProfile(environment.profile);
  const fleet = new ProxmoxFleet(
    name,
    {
      profile,
      services,
      networks,
      allow,
      inspected,
      mirrors,
      node: settings.node,
      templates: settings.templates,
      gatewayImage: settings.gatewayImage,
      nameservers: settings.nameservers,
      storage: settings.storage,
      snippetStorage: settings.snippetStorage,
      addressRange: settings.addressRange,
      count: Math.max(count, 1),
      forInspect: count === 0,
      pool: POOL,
      subnets: placement?.subnets,
      hostAddresses: placement?.hostAddresses ?? settings.hostAddresses,
      labels: ownershipLabels(ownership, profile),
    },
    { providers: [providerFor("proxmox", placement?.endpoint ?? settings.endpoint)] },
  );
  return { vmIds: fleet.vmIds };
}

export function deployPlatform(environment: Environment): StackOutputs {
  const settings = settingsOf(environment);
  const { node, management = [], addressRange, storage, backupStorage, snippetStorage, inspect } = settings;
  const options = { providers: [providerFor("proxmox-platform", settings.endpoint)] };
  new ProxmoxHostFirewall("firewall", { nodes: [node], management, addressRange }, options);
  const access = new ProxmoxAccess(
    "access",
    {
      nodes: [node],
      templates: [...Object.values(settings.templates ?? {}), ...templatesUsed(environment)],
      storages: [storage, backupStorage],
      snippetStorage,
      inspect,
      inspectPassword: process.env[INSPECT_PASSWORD_VARIABLE] || undefined,
    },
    options,
  );
  return { apiToken: access.apiToken };
}
