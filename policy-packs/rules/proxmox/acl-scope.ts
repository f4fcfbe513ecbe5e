/** Who may do what, where. Anyone but a builder gets no more than Inspect's plugin needs. */
import { POOL } from "../../../core/backends/proxmox/ids.js";
import { SETTING_DEFAULTS } from "../../../core/backends/proxmox/index.js";
import { templateIdOf } from "../../../core/backends/proxmox/services.js";
import type { Ceiling } from "../../../core/ceiling.js";
import type { Graph, Resource } from "../../graph.js";
import { advice, always, exceeds, type Observation, type Rule, unproven } from "../../rule.js";
import { field, isUnset, items, text } from "../../values.js";
import { type Grant, grantsOf, ON_SDN, ON_STORAGE, ON_VMS } from "./grants.js";
import { topologyOf, vmOf, withId } from "./topology.js";
import { DOWNLOADS, FILE, MEMBERSHIPS, POOL as POOL_TYPE, VMS } from "./types.js";

const NODE_BRIDGES = "/sdn/zones/localnetwork";
const VM_PATH = /^\/vms\/([1-9]\d*)$/;
const POOL_PATH = /^\/pool\/(\w[\w.-]*)$/;
const STORAGE_PATH = /^\/storage\/(\w[\w.-]*)$/;
const TO_CLONE = ["VM.Audit", "VM.Clone"];
const NAME_IT = "Name it in the `proxmox` settings, and judge the stack with those settings.";

interface Context {
  graph: Graph;
  settings: Ceiling["settings"]["proxmox"];
  grants: Grant[];
}

function isOwnPool(graph: Graph, near: Resource, poolId: unknown): boolean {
  return poolId === POOL || withId(graph, near, [POOL_TYPE], "poolId", poolId).length > 0;
}

/** A vnet of the stack on which a guest may stand, as an ACL's path names it. */
function isGuestVnet(graph: Graph, { resource: acl, path }: Grant): boolean {
  return topologyOf(graph).vnets.some(({ resource: { props, provider }, isRouted, machines }) => {
    const isUplink = isRouted && [...machines].some(({ gateway }) => gateway);
    const isIt = path === `/sdn/zones/${String(props.zone)}/${String(props.resourceId)}` && provider === acl.provider;
    return isIt && !isUplink;
  });
}

/** The plugin clones into no pool, and whoever looks after its clones must reach them too. */
function servesInspect({ settings, grants }: Context): boolean {
  const isPlugin = ({ path, holder, privileges }: Grant): boolean =>
    path === "/vms" && holder === "declared" && privileges?.includes("VM.Clone") === true;
  return (settings === undefined || settings.inspect === true) && grants.some(isPlugin);
}

/** An entry on a deeper path replaces what the same holder would inherit. What it grants is judged on its own. */
function isKeptFromNodeBridges({ grants }: Context, { who, resource }: Grant): boolean {
  const isInForce = (other: Grant): boolean =>
    other.propagates === true && other.privileges !== undefined && other.resource.provider === resource.provider;
  return grants.some((other) => other.who === who && other.path === NODE_BRIDGES && isInForce(other));
}

function allowedOnSdn(context: Context, grant: Grant): string[] {
  if (isGuestVnet(context.graph, grant)) return ["SDN.Audit", "SDN.Use"];
  if (grant.holder !== "builder") return [];
  if (grant.path === NODE_BRIDGES) return ["SDN.Audit"];
  if (grant.path === "/sdn") return grant.propagates === false ? ON_SDN : [];
  if (grant.path !== "/sdn/zones") return [];
  if (!isKeptFromNodeBridges(context, grant)) return ["SDN.Audit"];
  return servesInspect(context) ? [...ON_SDN, "Permissions.Modify"] : ON_SDN;
}

function allowedOnVm({ graph }: Context, { resource, holder }: Grant, id: string): string[] {
  const vm = vmOf(graph, resource, "path", id);
  if (!vm) return TO_CLONE;
  const isGateway = topologyOf(graph).machines.some((machine) => machine.resource === vm && machine.gateway);
  return isGateway && holder !== "builder" ? ["VM.Audit"] : ON_VMS;
}

function allowedAt(context: Context, grant: Grant, path: string): string[] {
  if (grant.holder === "stranger") return [];
  if (path.startsWith("/sdn")) return allowedOnSdn(context, grant);
  if (grant.holder === "inspect") return [];
  if (path === "/" || /^\/nodes(\/[\w.-]+)?$/.test(path)) return ["Sys.Audit"];
  if (path === "/vms") return servesInspect(context) ? ON_VMS : [];
  const vmId = VM_PATH.exec(path)?.[1];
  if (vmId) return allowedOnVm(context, grant, vmId);
  if (isOwnPool(context.graph, grant.resource, POOL_PATH.exec(path)?.[1])) return ON_VMS;
  const storage = STORAGE_PATH.exec(path)?.[1];
  if (!storage) return [];
  // Only snippets need the privilege to delete whatever is on a storage.
  const mayDelete = !context.settings || storage === { ...SETTING_DEFAULTS, ...context.settings }.snippetStorage;
  return ON_STORAGE.filter((privilege) => mayDelete || privilege !== "Datastore.Allocate");
}

function storagesInUse(graph: Graph): unknown[] {
  const parts = graph.ofType(...VMS, FILE, ...DOWNLOADS).flatMap(({ props }) => {
    const disks = items(props.disks, "").map(([, disk]) => disk);
    return [props, props.clone, props.initialization, props.efiDisk, props.tpmState, ...disks];
  });
  return parts.map((part) => field(part, "datastoreId") ?? field(part, "targetDatastore"));
}

function templatesInUse(graph: Graph): unknown[] {
  return graph.ofType(...VMS).map(({ props }) => field(props.clone, "vmId") ?? field(props.clone, "sourceVmId"));
}

/** A storage or a template that neither the stack nor the settings name. A platform stack alone uses none of them. */
function* foreignPath(
  { graph, settings }: Context,
  { resource, at, who }: Grant,
  path: string,
): Generator<Observation> {
  const { storage, snippetStorage, backupStorage, templates, gatewayImage } = { ...SETTING_DEFAULTS, ...settings };
  const hasVms = graph.ofType(...VMS).length > 0;
  const storageId = STORAGE_PATH.exec(path)?.[1];
  const vmId = VM_PATH.exec(path)?.[1];
  const storages = [storage, snippetStorage, backupStorage, ...storagesInUse(graph)];
  const vms = [...Object.values(templates ?? {}), templateIdOf(gatewayImage, templates), ...templatesInUse(graph)];
  const message = `${String(who)} may use ${path}, which neither the stack nor the settings name`;
  if (storageId && !storages.includes(storageId)) {
    const withoutSettings = hasVms ? unproven : advice;
    yield (settings ? exceeds : withoutSettings)(resource, `${at}path`, message, NAME_IT);
  } else if (vmId && !vms.includes(Number(vmId)) && !vmOf(graph, resource, "path", vmId)) {
    // The settings may list templates for other runs, and a service may name one by its number alone.
    yield (settings && hasVms ? exceeds : advice)(resource, `${at}path`, message, NAME_IT);
  }
}

function* grantFaults(context: Context, grant: Grant): Generator<Observation> {
  const { resource, at, who, role, privileges, holder } = grant;
  const path = text(grant.path);
  if (typeof who !== "string" || typeof path !== "string")
    return yield unproven(resource, `${at}path`, "who gets what cannot be seen");
  if (!privileges) {
    return yield /^(Administrator|PVE\w*Admin)$/.test(String(role))
      ? exceeds(resource, `${at}roleId`, `${who} is ${String(role)} of ${path}`)
      : unproven(resource, `${at}roleId`, "the role's privileges cannot be seen", "Declare the role in this stack.");
  }
  if (privileges.length === 0) return;
  const allowed = allowedAt(context, grant, path);
  const extra = privileges.filter((name) => !allowed.includes(name));
  if (extra.length > 0) {
    const whose = holder === "stranger" ? `${who}, who is not of this stack,` : who;
    yield exceeds(resource, `${at}path`, `${whose} has ${extra.slice(0, 4).join(", ")} on ${path}`);
  } else if (path === "/vms") {
    const fix = "Keep other VMs elsewhere, or shield them with NoAccess.";
    yield advice(resource, `${at}path`, `${who} reaches every VM of the cluster`, fix);
  } else yield* foreignPath(context, grant, path);
}

function* poolFaults(graph: Graph): Generator<Observation> {
  for (const member of graph.ofType(...MEMBERSHIPS)) {
    if (isUnset(member.props.storageId) && vmOf(graph, member, "vmId", member.props.vmId)) continue;
    const message = "this puts something from outside the stack under the pool's ACLs";
    yield unproven(member, "", message, "Add only the stack's VMs.");
  }
  for (const member of graph.ofType(...VMS, ...MEMBERSHIPS)) {
    const path = isUnset(field(member.props.clone, "poolId")) ? "poolId" : "clone.poolId";
    const poolId = path.split(".").reduce<unknown>(field, member.props);
    if (isUnset(poolId) || isOwnPool(graph, member, poolId)) continue;
    if (graph.referencedBy(member, "poolId").some((pool) => pool?.type === POOL_TYPE)) continue;
    const fix = `Use the pool ${POOL}, or one of this stack.`;
    yield unproven(member, path, "who has rights on this pool, and so on the VM, cannot be seen", fix);
  }
}

export const aclScope: Rule = {
  id: "proxmox-acl-scope",
  axis: "iam",
  requirement:
    "An ACL's holder, pool, storage and VM are the stack's or the settings', and it grants only what that path needs. Only a token of the stack may change the SDN, and none may use the node's own bridges.",
  fix: "Grant the role to a user or token of the stack, on its pool, storage or vnet; give /sdn/zones/localnetwork only SDN.Audit.",
  appliesTo: always,

  *check(graph, { settings }) {
    const context = { graph, settings: settings.proxmox, grants: grantsOf(graph) };
    for (const grant of context.grants) yield* grantFaults(context, grant);
    yield* poolFaults(graph);
  },
};
