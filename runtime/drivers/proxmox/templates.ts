/** Whether a template can become a sandbox. A clone keeps whatever of it the provider does not set. */
import { CD_DRIVE, dropsTaggedFrames, FRAME_FILTER } from "../../../core/backends/proxmox/guest.js";
import type { Problem } from "../../../core/errors.js";
import type { Api, Fields } from "./api.js";
import { drivesOf } from "./vm-config.js";

export interface TemplateFault extends Problem {
  /** A sandbox made from it would be less closed than its profile says. */
  isBoundary?: boolean;
}

export interface Template {
  id: number;
  config: Fields;
  firewallOptions: Fields;
  /** How many rules, IP sets and aliases its firewall has. */
  firewallEntries: number;
  /** The storages of its disks on which the token may not create any. */
  closedStorages: string[];
}

const LOGIN_KEYS = ["cipassword", "sshkeys"];

function* configFaults({ id, config, closedStorages }: Template): Generator<TemplateFault> {
  const remove = (keys: string[]): string => `Run \`qm set ${id} --delete ${keys.join(",")}\`.`;
  const nics = Object.keys(config).filter((key) => /^net\d+$/.test(key));
  const logins = LOGIN_KEYS.filter((key) => key in config);
  if (nics.length > 0)
    yield { message: "has a NIC, and only those who may use its bridge can clone it", fix: remove(nics) };
  if (logins.length > 0)
    yield {
      message: `has ${logins.join(" and ")}, which every sandbox would get`,
      fix: remove(logins),
      isBoundary: true,
    };
  if ("cicustom" in config) {
    yield {
      message: "has cloud-init files of its own, which some clones would get unread and others would lose",
      fix: `Build what they do, such as installing qemu-guest-agent, into the disk. ${remove(["cicustom"])}`,
      isBoundary: true,
    };
  }
  for (const storage of closedStorages) {
    const fix = "Move the disk to `proxmox.storage`, or set that to this storage and repeat `sandfleet platform up`.";
    yield { message: `has a disk on ${storage}, where the token may not create disks`, fix };
  }
  for (const { slot, volume, isDisc, isBackedUp } of drivesOf(config)) {
    if (volume === "cdrom") yield { message: `has the node's own CD drive as ${slot}`, fix: remove([slot]) };
    if (isDisc) continue;
    if (slot === CD_DRIVE)
      yield { message: `has a disk as ${slot}, where clones get an empty CD drive`, fix: "Attach the disk as scsi0." };
    if (!isBackedUp)
      yield { message: `leaves ${slot} out of backups, and so of snapshots`, fix: "Turn its Backup option on." };
  }
}

function* firewallFaults({ id, firewallOptions, firewallEntries }: Template): Generator<TemplateFault> {
  const fix = `On a node, run \`printf '[OPTIONS]\\n${FRAME_FILTER}\\n' >/etc/pve/firewall/${id}.fw\`.`;
  if (!dropsTaggedFrames(firewallOptions.layer2_protocols))
    yield { message: "does not drop frames with a VLAN tag, which pass by every firewall rule", fix, isBoundary: true };
  else if (firewallEntries > 0)
    yield { message: "has firewall rules, IP sets or aliases, which its clones would keep", fix, isBoundary: true };
}

export function templateFaults(template: Template): TemplateFault[] {
  const faults = [...configFaults(template), ...firewallFaults(template)];
  return faults.map((fault) => ({ ...fault, message: `the template ${template.id} ${fault.message}` }));
}

async function mayCreateDisks(api: Api, storage: string): Promise<boolean> {
  const path = `/storage/${storage}`;
  const privileges = await api.get<Record<string, Fields | undefined>>("/access/permissions", { path });
  return privileges[path]?.["Datastore.AllocateSpace"] !== undefined;
}

/** A linked clone's disks go beside its template's. A full clone's go to `proxmox.storage`. */
export async function readTemplate(api: Api, id: number, { isLinked }: { isLinked: boolean }): Promise<Template> {
  const path = `/nodes/${api.node}/qemu/${id}`;
  const [config, firewallOptions, ...lists] = await Promise.all([
    api.get(`${path}/config`),
    api.get(`${path}/firewall/options`),
    ...["rules", "ipset", "aliases"].map((list) => api.list(`${path}/firewall/${list}`)),
  ]);
  const storages = new Set(drivesOf(config).flatMap(({ storage, isDisc }) => (isDisc ? [] : (storage ?? []))));
  const closedStorages: string[] = [];
  for (const storage of isLinked ? storages : []) {
    if (!(await mayCreateDisks(api, storage))) closedStorages.push(storage);
  }
  return { id, config, firewallOptions, firewallEntries: lists.flat().length, closedStorages };
}
