import { z } from "zod";
import { AddressSet, NON_PUBLIC } from "../../addresses.js";
import type { DoorForm } from "../../door.js";
import type { Environment } from "../../environment/environment.js";
import { advice, ipv4Range, text } from "../../environment/fields.js";
import type { Fault } from "../../environment/validate.js";
import type { BoundaryNote } from "../index.js";
import { FRAME_FILTER } from "./guest.js";
import { DEFAULT_ADDRESS_RANGE, INSPECT_USER, isSandboxRange, subnetsIn } from "./ids.js";
import { type SandboxShape, vnetNames } from "./layout.js";
import { shapeFaults, templateIdOf } from "./services.js";

export { honours } from "./services.js";

export const host = "H3";

const id = z
  .string()
  .refine(
    (name) => /^[a-zA-Z0-9][\w.-]{0,62}$/.test(name),
    advice("is not a name that Proxmox uses", "Copy the name from the Proxmox interface."),
  );

export function isEndpoint(url: string): boolean {
  const parsed = URL.parse(url);
  return parsed?.protocol === "https:" && parsed.href === `${parsed.origin}/`;
}

export const settings = z.strictObject({
  endpoint: z
    .string()
    .refine(isEndpoint, advice("is not an API address", "Write https://host:8006, with no credentials or path."))
    .optional()
    .describe("Defaults to PROXMOX_VE_ENDPOINT."),
  caFile: text.optional().describe("The authority of the API's certificate, such as a copy of pve-root-ca.pem."),
  fingerprint: z
    .string()
    .refine(
      (value) => /^[0-9a-f]{2}(:[0-9a-f]{2}){31}$/i.test(value),
      advice("is not a SHA-256 fingerprint", "Copy it from the node's Certificates page."),
    )
    .optional()
    .describe("The SHA-256 fingerprint of the API's certificate, in place of an authority."),
  node: id.optional().describe("The node that runs the VMs. Defaults to pve."),
  templates: z.record(text, z.int().min(100).max(999_999_999)).optional().describe("Names for templates' VM ids."),
  gatewayImage: z
    .union([text, z.int().transform(String)])
    .optional()
    .describe("N1: the gateway's template, a Debian or Ubuntu cloud image."),
  storage: id.optional().describe("For cloud-init drives and full clones. Defaults to local-lvm."),
  snippetStorage: id.optional().describe("For cloud-init user data. Defaults to local."),
  backupStorage: id.optional().describe("For snapshots. Defaults to local."),
  addressRange: z
    .string()
    .refine(
      isSandboxRange,
      advice("is not a private range of /26 or more", `Write one such as ${DEFAULT_ADDRESS_RANGE}.`),
    )
    .optional()
    .describe("Where sandboxes' subnets come from. Nothing else may use it."),
  nameservers: z.array(z.ipv4()).min(1).max(3).optional().describe("N0 and N1: the resolvers for outside names."),
  hostAddresses: z.array(z.ipv4()).max(25).optional().describe("The cluster's public addresses, which are refused."),
  management: z.array(ipv4Range).min(1).optional().describe("Platform: where operators and sandfleet connect from."),
  inspect: z.boolean().optional().describe("Platform: create the user for Inspect's plugin."),
});

export const SETTING_DEFAULTS = {
  node: "pve",
  storage: "local-lvm",
  snippetStorage: "local",
  backupStorage: "local",
  addressRange: DEFAULT_ADDRESS_RANGE,
};

export type ProxmoxSettings = z.output<typeof settings> & typeof SETTING_DEFAULTS;

export function settingsOf(environment: Environment): ProxmoxSettings {
  return { ...SETTING_DEFAULTS, ...environment.settings.proxmox };
}

export function shapeOf({ profile, services, networks }: Environment): SandboxShape {
  return { level: profile.network, services, networks };
}

/** With `count: 0` a run has one sandbox of templates. */
export function subnetsNeeded(environment: Environment): number {
  return Math.max(environment.count, 1) * vnetNames(shapeOf(environment)).length;
}

/** The VM ids of every template that a run clones. */
export function templatesUsed(environment: Environment): number[] {
  const { templates, gatewayImage } = settingsOf(environment);
  const images = Object.values(environment.services).map(({ image }) => image);
  if (environment.profile.network === "N1") images.push(gatewayImage);
  return [...new Set(images.flatMap((image) => templateIdOf(image, templates) ?? []))];
}

export const doorForms: readonly DoorForm[] = ["deep-wildcards", "inspection", "setup"];

export function* faults(environment: Environment): Generator<Fault> {
  const { caFile, fingerprint, templates, gatewayImage, addressRange, nameservers, management } =
    settingsOf(environment);
  const level = environment.profile.network;
  const fault = (key: string, message: string, fix: string): Fault => ({ path: ["proxmox", key], message, fix });

  yield* shapeFaults(shapeOf(environment), templates);
  if (caFile !== undefined && fingerprint !== undefined) {
    yield fault("fingerprint", "cannot stand beside `caFile`", "Keep one of the two.");
  }
  if ((level === "N1" || gatewayImage !== undefined) && templateIdOf(gatewayImage, templates) === undefined) {
    const fix = "Write the VM id of a Debian or Ubuntu cloud template, or its name from `proxmox.templates`.";
    yield fault("gatewayImage", "does not name a template for the gateway", fix);
  }
  if (level !== "N2" && nameservers === undefined) {
    yield fault("nameservers", `is missing, and ${level} resolves outside names`, "List one to three resolvers.");
  }
  if (level === "N0" && nameservers?.some((address) => NON_PUBLIC.has(address))) {
    yield fault("nameservers", "has a private address, which N0 does not reach", "Use public resolvers.");
  }
  if (management && AddressSet.of(...management).overlaps(AddressSet.of(addressRange))) {
    const fix = "List only the operators' own networks, or move `proxmox.addressRange`.";
    yield fault("management", `overlaps the sandboxes' range ${addressRange}`, fix);
  }
  if (subnetsNeeded(environment) > subnetsIn(addressRange)) {
    yield fault("addressRange", `is too small for ${subnetsNeeded(environment)} vnets`, "Widen it, or lower `count`.");
  }
  if (environment.snapshot.paths.length > 0) {
    const message = "has no effect on Proxmox, whose snapshot is the whole disk";
    yield { path: ["snapshot", "paths"], message, fix: "Remove it." };
  }
  if (environment.snapshot.retainSeconds !== undefined) {
    const message = "cannot be honoured on Proxmox, where snapshots stay in the backup storage";
    yield { path: ["snapshot", "retain"], message, fix: "Remove it, and set the storage's own retention." };
  }
}

export function boundaryNotes({ profile, count }: Environment): BoundaryNote[] {
  const limits = [
    "This back end has been tested against a simulator, and has not met a real node.",
    "The node's and the datacenter's firewall belong to the platform stack; `up` and `verify` read them live.",
    `The firewall's rules do not see frames with a VLAN tag. Each template must drop them with \`${FRAME_FILTER}\`, which \`up\` and \`verify\` read live.`,
    "sandfleet's token may use, change and delete every SDN zone and vnet of the cluster, not only a run's.",
    profile.network === "N0" && "The node answers ARP requests, so a VM can learn which addresses the node has.",
    profile.network === "N0" &&
      "The node routes the VMs' traffic, so only their firewall keeps them from private ranges.",
    profile.network !== "N2" && "Other nodes' public addresses are refused only if they are listed in `hostAddresses`.",
    profile.tooling === "T1" && "A VM's root file system stays writable.",
    count === 0 && "Inspect's plugin runs one sample on a node at a time, and its commands run as root.",
  ];
  return [
    { topic: "identity", text: "No Proxmox identity. The API token stays on the machine that runs sandfleet." },
    { topic: "door", text: "The QEMU guest agent, over a virtual serial port: the node asks and the guest answers." },
    ...limits.flatMap((limit) => (limit ? [{ topic: "limit" as const, text: limit }] : [])),
  ];
}

export function grants(environment: Environment): string[] {
  const { nameservers = [], management = [], inspect } = settingsOf(environment);
  const inward = environment.profile.network === "N1" ? nameservers.filter((address) => NON_PUBLIC.has(address)) : [];
  return [
    ...inward.map((address) => `The gateway asks the private resolver ${address}.`),
    ...management.map((range) => `${range} may manage the cluster.`),
    ...(inspect ? [`${INSPECT_USER} and sandfleet's token may clone, change and enter any VM of the cluster.`] : []),
  ];
}

export function closedAddresses(environment: Environment): string[] {
  return settingsOf(environment).hostAddresses ?? [];
}
