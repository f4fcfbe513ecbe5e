/** Everything but the VMs themselves: SDN, firewalls, storage, tasks and access. */
import { randomUUID } from "node:crypto";
import { isAllowed, privilegesAt } from "./access.js";
import {
  ApiError,
  type Cluster,
  type Fields,
  type Firewall,
  fieldsOf,
  found,
  NODE,
  type Params,
  type Routes,
} from "./cluster.js";
import { summaryOf } from "./vm-routes.js";

function sdnRoutes(cluster: Cluster): Routes {
  const view = ({ running }: Params): Cluster["pending"] => (running === "1" ? cluster.running : cluster.pending);
  const add = (table: Record<string, Fields>, kind: string, id: string, fields: Fields): void => {
    if (kind !== "subnet" && !/^[a-z][a-z0-9]{1,7}$/i.test(id))
      throw new ApiError(`${kind} ID '${id}' is not valid`, 400);
    if (table[id])
      throw new ApiError(`create sdn ${kind} object failed: sdn ${kind} object ID '${id}' already defined`);
    table[id] = fields;
  };
  const drop = (table: Record<string, Fields>, id = "", users: Record<string, Fields> = {}, key = ""): void => {
    found(table[id], `sdn '${id}'`);
    if (Object.values(users).some((user) => user[key] === id))
      throw new ApiError(`cannot delete ${key} '${id}': it is in use`);
    delete table[id];
  };
  const { pending } = cluster;
  return {
    "GET /cluster/sdn/zones": ({ params }) => Object.values(view(params).zones),
    "POST /cluster/sdn/zones": ({ params }) => add(pending.zones, "zone", `${params.zone}`, fieldsOf(params)),
    "DELETE /cluster/sdn/zones/{zone}": ({ params }) => drop(pending.zones, params.zone, pending.vnets, "zone"),
    "GET /cluster/sdn/vnets": ({ params }) => Object.values(view(params).vnets),
    "POST /cluster/sdn/vnets": ({ params }) => {
      found(pending.zones[`${params.zone}`], `zone '${params.zone}'`);
      add(pending.vnets, "vnet", `${params.vnet}`, fieldsOf(params));
    },
    "DELETE /cluster/sdn/vnets/{vnet}": ({ params }) => drop(pending.vnets, params.vnet, pending.subnets, "vnet"),
    "GET /cluster/sdn/vnets/{vnet}/subnets": ({ params }) => {
      found(pending.vnets[`${params.vnet}`], `sdn vnet '${params.vnet}'`);
      return Object.values(view(params).subnets).filter(({ vnet }) => vnet === params.vnet);
    },
    "POST /cluster/sdn/vnets/{vnet}/subnets": ({ params }) => {
      const { zone } = found(pending.vnets[`${params.vnet}`], `sdn vnet '${params.vnet}'`);
      const subnet = `${zone}-${params.subnet?.replace("/", "-")}`;
      add(pending.subnets, "subnet", subnet, { ...fieldsOf(params), subnet, zone, cidr: params.subnet });
    },
    "DELETE /cluster/sdn/vnets/{vnet}/subnets/{subnet}": ({ params }) => drop(pending.subnets, params.subnet),
    "PUT /cluster/sdn": (call) =>
      cluster.task("reloadnetworkall", call, async () => {
        cluster.running = structuredClone(pending);
        cluster.hasPendingInterfaces = false;
        await cluster.network.applySdn();
      }),
  };
}

function firewallRoutes(base: string, of: (params: Params) => Firewall): Routes {
  const writing = (params: Params): Firewall => Object.assign(of(params), { changed: Date.now() });
  const ipset = (firewall: Firewall, { name = "" }: Params): Fields[] =>
    found(firewall.ipsets[name], `IPSet '${name}'`);
  return {
    [`GET ${base}/options`]: ({ params }) => of(params).options,
    [`PUT ${base}/options`]: ({ params }) => void Object.assign(writing(params).options, fieldsOf(params)),
    [`GET ${base}/rules`]: ({ params }) => of(params).rules.map((rule, pos) => ({ ...rule, pos })),
    // A new rule goes to the top, and is disabled unless it says otherwise.
    [`POST ${base}/rules`]: ({ params }) =>
      void writing(params).rules.unshift({ enable: 0, ...fieldsOf(params, "pos") }),
    [`DELETE ${base}/rules/{pos}`]: ({ params }) =>
      void found(writing(params).rules.splice(Number(params.pos), 1)[0], "rule"),
    [`GET ${base}/aliases`]: () => [],
    [`GET ${base}/ipset`]: ({ params }) => Object.keys(of(params).ipsets).map((name) => ({ name })),
    [`POST ${base}/ipset`]: ({ params }) => {
      if (of(params).ipsets[`${params.name}`]) throw new ApiError(`IPSet '${params.name}' already exists`, 400);
      writing(params).ipsets[`${params.name}`] = [];
    },
    [`GET ${base}/ipset/{name}`]: ({ params }) => ipset(of(params), params),
    [`POST ${base}/ipset/{name}`]: ({ params }) => void ipset(writing(params), params).push(fieldsOf(params, "name")),
    [`DELETE ${base}/ipset/{name}`]: ({ params }) => void delete writing(params).ipsets[`${params.name}`],
  };
}

function accessRoutes(cluster: Cluster): Routes {
  const fresh = (table: { has(id: string): boolean }, id = ""): string => {
    if (table.has(id)) throw new ApiError(`'${id}' already exists`);
    return id;
  };
  return {
    "POST /pools": ({ params }) => void cluster.pools.add(fresh(cluster.pools, params.poolid)),
    "GET /pools": () => [...cluster.pools].map((poolid) => ({ poolid })),
    "DELETE /pools": ({ params }) => void cluster.pools.delete(`${params.poolid}`),
    "POST /access/roles": ({ params }) =>
      void cluster.roles.set(fresh(cluster.roles, params.roleid), `${params.privs}`.split(",")),
    "DELETE /access/roles/{roleid}": ({ params }) => void cluster.roles.delete(`${params.roleid}`),
    "POST /access/users": ({ params }) =>
      void cluster.passwords.set(fresh(cluster.passwords, params.userid), params.password),
    "DELETE /access/users/{userid}": ({ params }) => void cluster.passwords.delete(`${params.userid}`),
    "POST /access/users/{userid}/token/{tokenid}": ({ params }) => {
      const id = fresh(cluster.tokens, `${params.userid}!${params.tokenid}`);
      const value = randomUUID();
      cluster.tokens.set(id, value);
      return { "full-tokenid": id, value };
    },
    "DELETE /access/users/{userid}/token/{tokenid}": ({ params }) =>
      void cluster.tokens.delete(`${params.userid}!${params.tokenid}`),
    "POST /access/ticket": ({ params: { username = "", password } }) => {
      if (!password || cluster.passwords.get(username) !== password) throw new ApiError("authentication failure", 401);
      const ticket = `PVE:${username}:${randomUUID()}`;
      cluster.tokens.set(ticket, username);
      return { username, ticket, CSRFPreventionToken: "lab" };
    },
    "GET /access/acl": () => cluster.acl,
    "PUT /access/acl": ({ params }) => {
      const { path, roles: roleid } = params;
      const ugid = params.users ?? params.tokens;
      cluster.acl = cluster.acl.filter(
        (entry) => entry.path !== path || entry.roleid !== roleid || entry.ugid !== ugid,
      );
      if (params.delete === "1") return;
      found(cluster.roles.get(`${roleid}`), `role '${roleid}'`);
      if (!cluster.passwords.has(`${ugid}`)) found(cluster.tokens.get(`${ugid}`), `user '${ugid}'`);
      cluster.acl.push({
        path,
        roleid,
        ugid,
        type: params.users ? "user" : "token",
        propagate: Number(params.propagate ?? 1),
      });
    },
    "GET /access/permissions": ({ params: { path = "/" }, caller }) => ({
      [path]: privilegesAt(cluster, caller, path),
    }),
  };
}

export function clusterRoutes(cluster: Cluster): Routes {
  const visible = (caller: string): Fields[] =>
    [...cluster.vms]
      .filter(([id]) => isAllowed(cluster, caller, `/vms/${id}`, "VM.Audit"))
      .map(([id, vm]) => summaryOf(id, vm));
  const storage = (name: string, content: string): Fields => ({ storage: name, content, active: 1, avail: 2 ** 36 });
  return {
    ...sdnRoutes(cluster),
    ...accessRoutes(cluster),
    ...firewallRoutes("/cluster/firewall", () => cluster.datacenter),
    ...firewallRoutes("/nodes/{node}/firewall", () => cluster.node),
    ...firewallRoutes("/nodes/{node}/qemu/{vmid}/firewall", ({ vmid }) => cluster.vm(vmid).firewall),
    "GET /cluster/tasks": () => [...cluster.tasks.values()],
    "GET /cluster/sdn/ipams/{ipam}/status": () => [],
    "GET /cluster/firewall/groups": () => [],
    "GET /version": () => ({ version: "9.1.3", release: "9.1", repoid: "00000000" }),
    "GET /cluster/status": () => [
      { type: "node", name: NODE, ip: cluster.network.address, online: 1 },
      { type: "node", name: "lab-host", ip: "203.0.113.1", online: 1 },
    ],
    "GET /cluster/resources": ({ caller }) => visible(caller),
    "GET /cluster/nextid": ({ params: { vmid } }) => {
      if (cluster.vms.has(Number(vmid))) throw new ApiError(`VM ${vmid} already exists`, 400);
      return vmid ?? `${[...Array(1000).keys()].find((id) => id >= 100 && !cluster.vms.has(id))}`;
    },
    "GET /nodes/{node}/qemu": ({ caller }) => visible(caller),
    "GET /nodes/{node}/status": () => ({ memory: { total: 2 ** 36, used: 2 ** 32, free: 2 ** 36 - 2 ** 32 } }),
    "GET /nodes/{node}/network": ({ caller, extras }) => {
      const { address } = cluster.network;
      const may = (privilege: string): boolean =>
        isAllowed(cluster, caller, "/sdn/zones/localnetwork/vmbr0", privilege);
      const bridge = { iface: "vmbr0", type: "bridge", address, cidr: `${address}/24`, gateway: "203.0.113.254" };
      if (cluster.hasPendingInterfaces) extras.changes = "--- /etc/network/interfaces\n+++ /etc/network/interfaces.new";
      return [{ iface: "eno1", type: "eth" }, ...(may("SDN.Audit") || may("SDN.Use") ? [bridge] : [])];
    },
    "GET /nodes/{node}/tasks/{upid}/status": ({ params }) => found(cluster.tasks.get(`${params.upid}`), "task"),
    "GET /nodes/{node}/storage": () => [storage("local", "backup,iso,snippets"), storage("local-lvm", "images")],
    "GET /nodes/{node}/storage/{storage}/content": ({ params: { storage: name, content, vmid } }) =>
      [...cluster.volumes.values()]
        .filter((volume) => `${volume.volid}`.startsWith(`${name}:`) && (content ?? volume.content) === volume.content)
        .filter((volume) => vmid === undefined || volume.vmid === Number(vmid))
        .map(({ data, config, ...volume }) => volume),
    "DELETE /nodes/{node}/storage/{storage}/content/{volume}": (call) => {
      const volume = `${call.params.volume}`;
      found(cluster.volumes.get(volume), `volume '${volume}'`);
      return cluster.task("imgdel", call, () => cluster.volumes.delete(volume));
    },
  };
}
