/** Recognises a gateway by the user data that it boots with, not by what it is called. */

import type { Graph, Resource } from "../../graph.js";
import { isReviewed } from "../../reviewed/index.js";
import { field, isRecord, isUnset, items } from "../../values.js";
import { type GatewayReach, readGateway } from "../gateway/config.js";
import { snippetAt } from "./snippets.js";
import { VM } from "./types.js";

export type Gateway = GatewayReach;

const HEADER = "#cloud-config\n";

function userDataOf(graph: Graph, vm: Resource): string | undefined {
  const file = snippetAt(graph, vm, field(vm.props.initialization, "userDataFileId"));
  const data = field(file?.props.sourceRaw, "data");
  return typeof data === "string" ? data : undefined;
}

/** The two configurations and all else; undefined unless JSON and YAML must read the text alike. */
export function splitUserData(data: string): { dnsmasq: string; haproxy: string; rest: object } | undefined {
  try {
    const config = JSON.parse(data.slice(HEADER.length));
    if (data !== `${HEADER}${JSON.stringify(config, null, 1)}\n` || /[^\n -~]/.test(data)) return undefined;
    const [dnsmasq, haproxy] = config.write_files.slice(0, 2).map((file: { content: unknown }) => {
      const { content } = file;
      file.content = "";
      return content;
    });
    return typeof dnsmasq === "string" && typeof haproxy === "string" ? { dnsmasq, haproxy, rest: config } : undefined;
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
