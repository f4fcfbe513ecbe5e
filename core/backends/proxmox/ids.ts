/**
 * A vnet's id and a VM's id follow from their addresses. Proxmox refuses a second vnet of the same id, so creating a
 * vnet claims its subnet and every VM id in it, and two runs can never share either.
 */
import { createHash } from "node:crypto";
import { AddressSet, addressAt, isIpv4Range, offsetIn, prefixLength } from "../../addresses.js";

export const SUBNET_PREFIX = 26;
export const DEFAULT_ADDRESS_RANGE = "10.240.0.0/12";
export const FIRST_VM_ID = 100_000_000;

export const PRIVATE = AddressSet.of("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16");

/** What the platform stack creates, and runs rely on. */
export const POOL = "sandfleet";
export const INSPECT_USER = "sandfleet-inspect@pve";
export const INSPECT_PASSWORD_VARIABLE = "SANDFLEET_PROXMOX_INSPECT_PASSWORD";

/** A VM's id is a multiple of `FIRST_VM_ID`, which says which of these holds its address, plus the place in it. */
const ID_BLOCKS = ["10.0.0.0/8", "172.0.0.0/8", "192.0.0.0/8"];
const ID_BLOCK_SIZE = 2 ** 24;

/** Eight characters, the most that SDN allows. Inspect's plugin deletes only zones of five to seven. */
const sdnId = (number: number): string => `sf${number.toString(36).padStart(6, "0")}`;

/** A zone has no description, so its id is all that ties it to its run. */
export function zoneIdOf(run: string): string {
  return sdnId(createHash("sha256").update(run).digest().readUIntBE(0, 6) % 36 ** 6);
}

export function vnetIdOf(subnet: string): string {
  return sdnId(Math.floor(offsetIn("0.0.0.0/0", subnet) / 2 ** (32 - SUBNET_PREFIX)));
}

export function vmIdOf(address: string): number {
  const block = ID_BLOCKS.findIndex((cidr) => AddressSet.of(cidr).has(address));
  return FIRST_VM_ID * (block + 1) + offsetIn(`${ID_BLOCKS[block]}`, address);
}

/** The inverse of `vmIdOf`; undefined for an id that no address gives. */
export function addressOfVm(vmId: number): string | undefined {
  const block = ID_BLOCKS[Math.floor(vmId / FIRST_VM_ID) - 1];
  const offset = vmId % FIRST_VM_ID;
  return block !== undefined && offset < ID_BLOCK_SIZE ? addressAt(block, offset) : undefined;
}

/** The name of a VM's user data in the snippet storage. `digest` is of the text, so new text makes a new file. */
export const snippetName = (vmId: number, digest: string): string => `sandfleet-${vmId}-${digest.slice(0, 12)}.yaml`;

/** The VM that a volume of such a name was written for. */
export function vmOfSnippet(volume: string): number | undefined {
  const id = /:snippets\/sandfleet-(\d{9})-[0-9a-f]{12}\.yaml$/.exec(volume)?.[1];
  return id === undefined ? undefined : Number(id);
}

/** Whether this is a private range, written from its first address, that holds at least one subnet. */
export function isSandboxRange(range: string): boolean {
  if (!isIpv4Range(range) || !PRIVATE.has(range)) return false;
  return prefixLength(range) <= SUBNET_PREFIX && AddressSet.of(range).toCidrs()[0] === range;
}

export function subnetsIn(range: string): number {
  return 2 ** (SUBNET_PREFIX - prefixLength(range));
}

/** Proxmox takes only DNS names for VMs, and Inspect's plugin passes a service's name on as one. */
export function isVmName(name: string): boolean {
  return /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/i.test(name);
}

/** The tag by which Inspect's plugin finds a template. */
export const templateTag = (vmId: number): string => `sandfleet-${vmId}`;
