/** Recognises a gateway by the user data that it boots with, not by what it is called. */

import type { Graph, Resource } from "../../graph.js";
import { isReviewed } from "../../reviewed/index.js";
import { field, isRecord, isUnset, items } from "../../values.js";
import { type GatewayFiles, type GatewayReach, readGateway } from "../gateway/config.js";
import { snippetAt } from "./snippets.js";
import { VM } from "./types.js";

export type Gateway = GatewayReach;

const HEADER = "#cloud-config\n";

function userDataOf(graph: Graph, vm: Resource): string | undefined {
  const file = snippetAt(graph, vm, field(vm.props.initialization, "userDataFileId"));
  const data = field(file?.props.sourceRaw, "data");
  return typeof data === "string" ? data : undefined;
}

/** The files that carry data, which are read by themselves. The first release had only the first two. */
const CONFIGURATIONS = new Map<unknown, keyof GatewayFiles>([
  ["/etc/sandfleet/dnsmasq.conf", "dnsmasq"],
  ["/etc/sandfleet/haproxy.cfg", "haproxy"],
  ["/etc/sandfleet/resolver.pl", "resolver"],
  ["/etc/sandfleet/server-name.lua", "serverName"],
]);

/** The configurations and all else; undefined unless JSON and YAML must read the text alike. */
export function splitUserData(data: string): (GatewayFiles & { rest: object }) | undefined {
  try {
    const config = JSON.parse(data.slice(HEADER.length));
    if (data !== `${HEADER}${JSON.stringify(config, null, 1)}\n` || /[^\n -~]/.test(data)) return undefined;
    const files: GatewayFiles = { haproxy: "" };
    for (const file of config.write_files) {
      const kind = CONFIGURATIONS.get(file.path);
      if (kind === undefined) continue;
      if (typeof file.content !== "string") return undefined;
      files[kind] = file.content;
      file.content = "";
    }
    return { ...files, rest: config };
  } catch {
    return undefined;
  }
}

/** Inputs that could put other code into the VM, or let someone in. */
const OTHER_CODE = ["disks", "smbios", "bootOrders"];
const OTHER_SETUP = ["vendorDataFileId", "metaDataFileId", "networkDataFileId", "userAccount", "type"];

/** Inspect's plugin takes any VM with this tag for its own. Proxmox splits a tag at separators, and ignores its case. */
const mayBeInspectTag = (tag: unknown): boolean => typeof tag !== "string" || /(^|[;,\s])inspect($|[;,\s])/i.test(tag);

export function gatewayOf(graph: Graph, vm: Resource): Gateway | undefined {
  const { initialization, template, tags, cdrom } = vm.props;
  if (vm.type !== VM || !isRecord(initialization) || !isUnset(template)) return undefined;
  const isForInspect = items(tags, "tags").some(([, tag]) => mayBeInspectTag(tag));
  const hasNoDisc = (cdrom ?? undefined) === undefined || field(cdrom, "fileId") === "none";
  const hasNoOtherCode = hasNoDisc && OTHER_CODE.every((key) => isUnset(vm.props[key]));
  const isPlain = hasNoOtherCode && OTHER_SETUP.every((key) => isUnset(initialization[key]));
  const parts = isPlain && !isForInspect ? splitUserData(userDataOf(graph, vm) ?? "") : undefined;
  return parts && isReviewed("proxmox-gateway-user-data", parts.rest) ? readGateway(parts) : undefined;
}
