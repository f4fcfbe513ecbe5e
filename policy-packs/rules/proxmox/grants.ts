/** The ACL entries of a stack: who gets which privileges where. */
import { INSPECT_USER } from "../../../core/backends/proxmox/ids.js";
import { type Graph, type Resource, UNKNOWN, type Unknown } from "../../graph.js";
import { field, flag, isUnset, items } from "../../values.js";
import { withId } from "./topology.js";
import { ACLS, GROUP, ROLE, TOKENS, USER } from "./types.js";

const words = (list: string): string[] => list.trim().split(/\s+/);

export const ON_VMS = words(`VM.Allocate VM.Audit VM.Backup VM.Clone VM.PowerMgmt VM.Snapshot VM.Snapshot.Rollback
  Pool.Audit VM.Config.CDROM VM.Config.CPU VM.Config.Cloudinit VM.Config.Disk VM.Config.HWType VM.Config.Memory
  VM.Config.Network VM.Config.Options VM.GuestAgent.Audit VM.GuestAgent.FileRead VM.GuestAgent.FileWrite
  VM.GuestAgent.Unrestricted`);
export const ON_STORAGE = words(
  "Datastore.Allocate Datastore.AllocateSpace Datastore.AllocateTemplate Datastore.Audit",
);
export const ON_SDN = words("SDN.Allocate SDN.Audit SDN.Use");

const BUILT_IN: Readonly<Record<string, string[]>> = {
  NoAccess: [],
  PVESDNUser: words("SDN.Audit SDN.Use"),
  PVESDNAdmin: ON_SDN,
  PVEDatastoreUser: words("Datastore.AllocateSpace Datastore.Audit"),
  PVEDatastoreAdmin: ON_STORAGE,
  PVETemplateUser: words("VM.Audit VM.Clone"),
  PVEAuditor: words("Sys.Audit VM.Audit Datastore.Audit SDN.Audit Pool.Audit"),
};
/** Proxmox refuses a role of such a name, and an ACL that names it gets the built-in one. */
const RESERVED_ROLE = /^(NoAccess$|Administrator$|PVE)/;

const HOLDER_KEYS = ["userId", "tokenId", "groupId"] as const;
type HolderKey = (typeof HOLDER_KEYS)[number];

/** `builder` is a token of the stack, or its user if that has no password. `inspect` is the plugin's, from the platform. */
export type Holder = "builder" | "declared" | "inspect" | "stranger";

export interface Grant {
  resource: Resource;
  /** The start of the paths of its inputs. */
  at: string;
  who: unknown;
  holder: Holder;
  path: unknown;
  role: unknown;
  /** Undefined if they cannot be seen. */
  privileges?: string[];
  propagates: boolean | Unknown;
}

function holderOf(graph: Graph, near: Resource, key: HolderKey | undefined, who: unknown): Holder {
  if (key === "groupId") return withId(graph, near, [GROUP], key, who).length > 0 ? "declared" : "stranger";
  const [userId, tokenName] = key === "tokenId" ? String(who).split("!") : [String(who)];
  const [user] = withId(graph, near, [USER], "userId", userId);
  if (!user) return who === INSPECT_USER ? "inspect" : "stranger";
  const tokens = withId(graph, near, TOKENS, "userId", userId);
  if (key === "tokenId" && !tokens.some(({ props }) => props.tokenName === tokenName)) return "stranger";
  return tokens.length > 0 && isUnset(user.props.password) ? "builder" : "declared";
}

function privilegesOf(graph: Graph, near: Resource, role: unknown): string[] | undefined {
  if (typeof role !== "string") return undefined;
  if (RESERVED_ROLE.test(role)) return Object.hasOwn(BUILT_IN, role) ? BUILT_IN[role] : undefined;
  const declared = withId(graph, near, [ROLE], "roleId", role);
  const names = declared.flatMap(({ props }) => items(props.privileges, "").map(([, name]) => name));
  return declared.length > 0 && names.every((name) => typeof name === "string") ? names : undefined;
}

function grantOf(graph: Graph, resource: Resource, at: string, entry: unknown, propagatesIfUnset: boolean): Grant {
  const [key, otherKey] = HOLDER_KEYS.filter((candidate) => !isUnset(resource.props[candidate]));
  const who = key && !otherKey ? resource.props[key] : UNKNOWN;
  const role = field(entry, "roleId");
  return {
    resource,
    at,
    who,
    holder: holderOf(graph, resource, key, who),
    path: field(entry, "path"),
    role,
    privileges: privilegesOf(graph, resource, role),
    propagates: flag(field(entry, "propagate")) ?? propagatesIfUnset,
  };
}

/** An `Acl` propagates unless it says otherwise, and an entry inside a user or a group does not. */
export function grantsOf(graph: Graph): Grant[] {
  return [
    ...graph.ofType(...ACLS).map((acl) => grantOf(graph, acl, "", acl.props, true)),
    ...graph
      .ofType(USER, GROUP)
      .flatMap((holder) =>
        items(holder.props.acls, "acls").map(([path, entry]) => grantOf(graph, holder, `${path}.`, entry, false)),
      ),
  ];
}
