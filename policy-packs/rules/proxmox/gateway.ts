/** Recognises a gateway by the user data that it boots with, not by what it is called. */

import type { Graph, Resource } from "../../graph.js";
import { isReviewed } from "../../reviewed/index.js";
import { field, isRecord, isUnset } from "../../values.js";
import { type GatewayReach, readGateway } from "../gateway/config.js";
import { FILE, VM } from "./types.js";

export type Gateway = GatewayReach;

const HEADER = "#cloud-config\n";

/** Every file of the stack that a volume id may mean. */
export function filesAt(graph: Graph, vm: Resource, volume: unknown): Resource[] {
  return graph.ofType(FILE).filter(({ props, provider }) => {
    const name =
      field(props.sourceRaw, "fileName") ?? field(props.sourceFile, "fileName") ?? field(props.sourceFile, "path");
    const mayBe = typeof name !== "string" || String(volume).endsWith(`/${name.split("/").at(-1)}`);
    return provider === vm.provider && mayBe;
  });
}

function userDataOf(graph: Graph, vm: Resource): string | undefined {
  const volume = field(vm.props.initialization, "userDataFileId");
  const [file, other] = typeof volume === "string" ? filesAt(graph, vm, volume) : [];
  if (!file || other || !isUnset(file.props.sourceFile) || file.props.nodeName !== vm.props.nodeName) return undefined;
  const { datastoreId, contentType, sourceRaw, overwrite } = file.props;
  const [name, data] = [field(sourceRaw, "fileName"), field(sourceRaw, "data")];
  const isIt = volume === `${String(datastoreId)}:snippets/${String(name)}` && contentType === "snippets";
  return isIt && overwrite !== false && isUnset(field(sourceRaw, "resize")) && typeof data === "string"
    ? data
    : undefined;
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
const OTHER_CODE = ["cdrom", "disks", "smbios", "bootOrders"];
const OTHER_SETUP = ["vendorDataFileId", "metaDataFileId", "networkDataFileId", "userAccount", "type"];

export function gatewayOf(graph: Graph, vm: Resource): Gateway | undefined {
  const { initialization, template, tags } = vm.props;
  if (vm.type !== VM || !isRecord(initialization) || !isUnset(template)) return undefined;
  const isForInspect =
    !isUnset(tags) && (!Array.isArray(tags) || tags.some((tag) => typeof tag !== "string" || tag === "inspect"));
  const isPlain =
    OTHER_CODE.every((key) => isUnset(vm.props[key])) && OTHER_SETUP.every((key) => isUnset(initialization[key]));
  const parts = isPlain && !isForInspect ? splitUserData(userDataOf(graph, vm) ?? "") : undefined;
  return parts && isReviewed("proxmox-gateway-user-data", parts.rest) ? readGateway(parts) : undefined;
}
