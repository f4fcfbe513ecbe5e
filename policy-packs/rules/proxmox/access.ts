/** Who may do what. A builder is a token of the stack, or its user; anyone else gets no more than Inspect's plugin needs. */
import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { advice, always, exceeds, type Observation, type Rule, unproven } from "../../rule.js";
import { field, flag, isUnset, items, text } from "../../values.js";
import { expectSwitches } from "./switches.js";
import { topologyOf, vmOf, withId } from "./topology.js";
import { ACLS, GROUP, MEMBERSHIPS, ROLE, TOKENS, USER } from "./types.js";

const words = (list: string): string[] => list.trim().split(/\s+/);

const ON_VMS = words(`VM.Allocate VM.Audit VM.Backup VM.Clone VM.PowerMgmt VM.Snapshot VM.Snapshot.Rollback Pool.Audit
  VM.Config.CDROM VM.Config.CPU VM.Config.Cloudinit VM.Config.Disk VM.Config.HWType VM.Config.Memory VM.Config.Network
  VM.Config.Options VM.GuestAgent.Audit VM.GuestAgent.FileRead VM.GuestAgent.FileWrite VM.GuestAgent.Unrestricted`);
const ON_STORAGE = words("Datastore.Allocate Datastore.AllocateSpace Datastore.AllocateTemplate Datastore.Audit");
const ON_SDN = words("SDN.Allocate SDN.Audit SDN.Use");
const EVER = [...ON_VMS, ...ON_STORAGE, ...ON_SDN, "Sys.Audit", "Permissions.Modify"];

const BUILT_IN: Readonly<Record<string, string[]>> = {
  NoAccess: [],
  PVESDNUser: words("SDN.Audit SDN.Use"),
  PVESDNAdmin: ON_SDN,
  PVEDatastoreUser: words("Datastore.AllocateSpace Datastore.Audit"),
  PVEDatastoreAdmin: ON_STORAGE,
  PVETemplateUser: words("VM.Audit VM.Clone"),
  PVEAuditor: words("Sys.Audit VM.Audit Datastore.Audit SDN.Audit Pool.Audit"),
};

interface Grant {
  resource: Resource;
  /** The start of the paths of its inputs. */
  at: string;
  who: unknown;
  path: unknown;
  role: unknown;
  propagates: boolean;
}

function grantsOf(graph: Graph): Grant[] {
  const grant = (resource: Resource, at: string, who: unknown, entry: unknown): Grant => {
    const [path, role] = [field(entry, "path"), field(entry, "roleId")];
    return { resource, at, who, path, role, propagates: flag(field(entry, "propagate")) !== false };
  };
  return [
    ...graph.ofType(...ACLS).map((acl) => {
      const named = [acl.props.userId, acl.props.tokenId, acl.props.groupId].filter((id) => !isUnset(id));
      return grant(acl, "", named.length === 1 ? named[0] : UNKNOWN, acl.props);
    }),
    ...graph.ofType(USER, GROUP).flatMap((holder) => {
      const who = holder.props.userId ?? holder.props.groupId;
      return items(holder.props.acls, "acls").map(([path, entry]) => grant(holder, `${path}.`, who, entry));
    }),
  ];
}

function isBuilder(graph: Graph, { resource, who }: Grant): boolean {
  const [userId, tokenName] = String(who).split("!");
  const tokens = withId(graph, resource, TOKENS, "userId", userId).filter(
    ({ props }) => (tokenName ?? props.tokenName) === props.tokenName,
  );
  const [user] = withId(graph, resource, [USER], "userId", userId);
  return tokens.length > 0 && user !== undefined && isUnset(user.props.password);
}

function privilegesOf(graph: Graph, { resource, role }: Grant): unknown[] | undefined {
  const declared = withId(graph, resource, [ROLE], "roleId", role);
  if (declared.length > 0) return declared.flatMap(({ props }) => items(props.privileges, "").map(([, name]) => name));
  return typeof role === "string" && Object.hasOwn(BUILT_IN, role) ? BUILT_IN[role] : undefined;
}

/** A vnet of the stack on which a guest may stand, as an ACL's path names it. */
function isGuestVnet(graph: Graph, path: string): boolean {
  return topologyOf(graph).vnets.some(({ resource: { props }, isRouted, machines }) => {
    const isUplink = isRouted && [...machines].some(({ gateway }) => gateway);
    return path === `/sdn/zones/${String(props.zone)}/${String(props.resourceId)}` && !isUplink;
  });
}

function allowedAt(graph: Graph, grant: Grant, path: string, all: Grant[]): string[] {
  const builds = isBuilder(graph, grant);
  // The plugin clones into no pool, and whoever looks after its clones must reach them too.
  const servesInspect = all.some((other) => other.path === "/vms" && !isBuilder(graph, other));
  if (path === "/" || /^\/nodes(\/[\w.-]+)?$/.test(path)) return ["Sys.Audit"];
  if (path === "/vms") return servesInspect ? ON_VMS : [];
  if (/^\/vms\/\d+$/.test(path))
    return vmOf(graph, grant.resource, "path", path.slice(5)) ? ON_VMS : ["VM.Audit", "VM.Clone"];
  if (/^\/pool\/\w[\w.-]*$/.test(path)) return ON_VMS;
  if (/^\/storage\/\w[\w.-]*$/.test(path)) return ON_STORAGE;
  if (!builds || !/^\/sdn(\/zones)?$/.test(path)) return isGuestVnet(graph, path) ? ["SDN.Audit", "SDN.Use"] : [];
  const isShielded = all.some(
    (other) =>
      other.who === grant.who &&
      other.path === "/sdn/zones/localnetwork" &&
      other.role === "NoAccess" &&
      other.propagates,
  );
  if (path === "/sdn") return grant.propagates ? [] : ON_SDN;
  return [...(isShielded ? ON_SDN : ["SDN.Audit"]), ...(servesInspect ? ["Permissions.Modify"] : [])];
}

function* grantFaults(graph: Graph, grant: Grant, all: Grant[]): Generator<Observation> {
  const { resource, at, who, role } = grant;
  const [path, privileges] = [text(grant.path), privilegesOf(graph, grant)];
  if (typeof who !== "string" || typeof path !== "string")
    return yield unproven(resource, `${at}path`, "who gets what cannot be seen");
  if (typeof role === "string" && /^(Administrator|PVE\w*Admin)$/.test(role) && !privileges) {
    return yield exceeds(resource, `${at}roleId`, `${who} is ${role} of ${path}`);
  }
  if (!privileges?.every((name) => typeof name === "string")) {
    return yield unproven(
      resource,
      `${at}roleId`,
      "the role's privileges cannot be seen",
      "Declare the role in this stack.",
    );
  }
  const allowed = allowedAt(graph, grant, path, all);
  const extra = privileges.filter((name) => !allowed.includes(name));
  if (extra.length > 0) yield exceeds(resource, `${at}path`, `${who} has ${extra.slice(0, 4).join(", ")} on ${path}`);
  else if (path === "/vms" && privileges.length > 0) {
    yield advice(
      resource,
      `${at}path`,
      `${who} reaches every VM of the cluster`,
      "Keep other VMs elsewhere, or shield them with NoAccess.",
    );
  }
}

export const aclScope: Rule = {
  id: "proxmox-acl-scope",
  axis: "iam",
  requirement:
    "An ACL grants only what its path needs: VMs in a pool, named storages, and no bridge of the node. Only a token of the stack may change the SDN.",
  fix: "Grant the role on a pool, a named storage or a vnet of the stack; deny /sdn/zones/localnetwork with NoAccess.",
  appliesTo: always,

  *check(graph) {
    const grants = grantsOf(graph);
    for (const grant of grants) yield* grantFaults(graph, grant, grants);
    for (const member of graph.ofType(...MEMBERSHIPS)) {
      if (!isUnset(member.props.storageId) || !vmOf(graph, member, "vmId", member.props.vmId)) {
        yield unproven(
          member,
          "",
          "this puts something from outside the stack under the pool's ACLs",
          "Add only the stack's VMs.",
        );
      }
    }
  },
};

export const privileges: Rule = {
  id: "proxmox-privileges",
  axis: "iam",
  requirement: "A role holds only privileges that building and running sandboxes needs.",
  fix: "Remove the privilege.",
  isLocal: true,
  appliesTo: always,

  *check(graph) {
    for (const role of graph.ofType(ROLE)) {
      for (const [path, name] of items(role.props.privileges, "privileges")) {
        if (typeof name !== "string") yield unproven(role, path);
        else if (!EVER.includes(name)) yield exceeds(role, path, `grants ${name}`);
      }
    }
  },
};

export const identities: Rule = {
  id: "proxmox-identities",
  axis: "iam",
  requirement:
    "Users are of the pve realm and in no outside group; a token has separated privileges, and a user of the stack.",
  fix: "Declare a user @pve, and leave `privilegesSeparation` on.",
  appliesTo: always,

  *check(graph) {
    for (const user of graph.ofType(USER)) {
      const { userId, groups } = user.props;
      if (typeof userId !== "string") yield unproven(user, "userId");
      else if (!userId.endsWith("@pve")) yield exceeds(user, "userId", "is an account of the node or of another realm");
      for (const [path, group] of items(groups, "groups")) {
        if (withId(graph, user, [GROUP], "groupId", group).length === 0)
          yield unproven(user, path, "the group's rights cannot be seen");
      }
    }
    for (const token of graph.ofType(...TOKENS)) {
      yield* expectSwitches(token, [
        { input: "privilegesSeparation", unset: true, safe: [true], message: "has every right of its user" },
      ]);
      if (withId(graph, token, [USER], "userId", token.props.userId).length === 0) {
        yield unproven(token, "userId", "the user is not in this stack, so its rights cannot be seen");
      }
    }
  },
};
