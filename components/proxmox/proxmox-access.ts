import * as proxmox from "@muhlba91/pulumi-proxmoxve";
import * as pulumi from "@pulumi/pulumi";
import { INSPECT_USER, POOL } from "../../core/backends/proxmox/ids.js";

export interface ProxmoxAccessArgs {
  nodes: string[];
  /** The VM ids of the templates that runs may clone. */
  templates: number[];
  /** The storage for disks, then any for snapshots. */
  storages: string[];
  /** For user data. Proxmox lets only those who may delete anything on a storage use its snippets. */
  snippetStorage?: string;
  /** Adds the user for Inspect's plugin. The plugin clones into no pool, so both identities then reach every VM. @default false */
  inspect?: boolean;
  /** Without it that user cannot log in. */
  inspectPassword?: pulumi.Input<string>;
}

const USER = "sandfleet@pve";
const TOKEN_NAME = "runs";

const GUEST = [
  ...["Allocate", "Audit", "Clone", "PowerMgmt", "GuestAgent.Audit", "GuestAgent.Unrestricted"],
  ...["CDROM", "CPU", "Cloudinit", "Disk", "HWType", "Memory", "Network", "Options"].map((part) => `Config.${part}`),
].map((privilege) => `VM.${privilege}`);

const ROLES = {
  SandfleetAudit: ["Sys.Audit"],
  SandfleetVms: [...GUEST, "VM.Backup", "Pool.Audit"],
  SandfleetClone: ["VM.Audit", "VM.Clone"],
  SandfleetDisks: ["Datastore.AllocateSpace", "Datastore.Audit"],
  SandfleetSnippets: ["Datastore.Allocate", "Datastore.AllocateSpace", "Datastore.Audit"],
  SandfleetNetworks: ["SDN.Allocate", "SDN.Audit", "SDN.Use"],
  SandfleetSeeBridges: ["SDN.Audit"],
  SandfleetDelegate: ["Permissions.Modify"],
  SandfleetInspect: GUEST,
};

interface Grant {
  path: string;
  role: keyof typeof ROLES;
  propagate?: boolean;
}

function runnerGrants({ nodes, templates, storages, snippetStorage, inspect }: ProxmoxAccessArgs): Grant[] {
  const onVms: Grant[] = inspect
    ? [
        { path: "/vms", role: "SandfleetVms", propagate: true },
        { path: "/sdn/zones", role: "SandfleetDelegate", propagate: true },
      ]
    : [...new Set(templates)].map((id) => ({ path: `/vms/${id}`, role: "SandfleetClone" }));
  return [
    ...["/", ...nodes.map((node) => `/nodes/${node}`)].map((path): Grant => ({ path, role: "SandfleetAudit" })),
    { path: `/pool/${POOL}`, role: "SandfleetVms", propagate: true },
    ...onVms,
    ...[...new Set(storages)].map((storage): Grant => ({ path: `/storage/${storage}`, role: "SandfleetDisks" })),
    ...(snippetStorage ? [{ path: `/storage/${snippetStorage}`, role: "SandfleetSnippets" } as const] : []),
    // A deeper entry replaces what it would inherit, so the zones have their own.
    { path: "/sdn", role: "SandfleetNetworks" },
    { path: "/sdn/zones", role: "SandfleetNetworks", propagate: true },
    // The node's own bridges, such as vmbr0, may be seen and not used. The provider finds its SSH address on one.
    { path: "/sdn/zones/localnetwork", role: "SandfleetSeeBridges", propagate: true },
  ];
}

function inspectGrants({ storages }: ProxmoxAccessArgs): Grant[] {
  return [
    { path: "/vms", role: "SandfleetInspect", propagate: true },
    ...storages.slice(0, 1).map((storage): Grant => ({ path: `/storage/${storage}`, role: "SandfleetDisks" })),
  ];
}

/**
 * A pool for sandboxes, a token that builds VMs there, and a password user for Inspect's plugin, which takes no token.
 * Each run makes a zone of its own, and Proxmox cannot grant that without granting every zone.
 */
export class ProxmoxAccess extends pulumi.ComponentResource {
  /** The value for `PROXMOX_VE_API_TOKEN`. */
  readonly apiToken: pulumi.Output<string>;

  constructor(name: string, args: ProxmoxAccessArgs, opts?: pulumi.ComponentResourceOptions) {
    super("sandfleet:index:ProxmoxAccess", name, {}, opts);
    const parent = { parent: this };
    const forRunner = runnerGrants(args);
    const forInspect = args.inspect ? inspectGrants(args) : [];
    const pool = new proxmox.PoolLegacy(`${name}/pool`, { poolId: POOL, comment: "sandfleet sandboxes" }, parent);
    const roles = Object.entries(ROLES)
      .filter(([roleId]) => [...forRunner, ...forInspect].some(({ role }) => role === roleId))
      .map(([roleId, privileges]) => new proxmox.RoleLegacy(`${name}/${roleId}`, { roleId, privileges }, parent));
    const grant = (label: string, to: Partial<proxmox.AclArgs>, holder: pulumi.Resource, grants: Grant[]): void => {
      for (const { path, role, propagate = false } of grants) {
        const options = { parent: this, dependsOn: [holder, pool, ...roles] };
        new proxmox.Acl(
          `${name}/${label}.${role}${path.replaceAll("/", ".")}`,
          { ...to, path, roleId: role, propagate },
          options,
        );
      }
    };

    const user = new proxmox.UserLegacy(`${name}/user`, { userId: USER, comment: "Holds sandfleet's token" }, parent);
    const token = new proxmox.user.Token(
      `${name}/token`,
      { userId: USER, tokenName: TOKEN_NAME, privilegesSeparation: true },
      { parent: this, dependsOn: user, additionalSecretOutputs: ["value"] },
    );
    // A separated token has only what both it and its user are granted.
    grant("user", { userId: USER }, user, forRunner);
    grant("token", { tokenId: `${USER}!${TOKEN_NAME}` }, token, forRunner);
    if (args.inspect) {
      const password = args.inspectPassword === undefined ? undefined : pulumi.secret(args.inspectPassword);
      const plugin = new proxmox.UserLegacy(`${name}/inspect`, { userId: INSPECT_USER, password }, parent);
      grant("inspect", { userId: INSPECT_USER }, plugin, forInspect);
    }

    this.apiToken = pulumi.secret(token.value);
    this.registerOutputs({ apiToken: this.apiToken });
  }
}
