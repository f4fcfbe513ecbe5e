/** A VM's configuration, as the API writes it. */
import type { Fields } from "./api.js";

/** A list such as `virtio=…,bridge=a` by key. */
export function settingsIn(list: unknown): Record<string, string | undefined> {
  return Object.fromEntries(`${list ?? ""}`.split(",").map((part) => part.split(/=(.*)/s).slice(0, 2)));
}

/** One setting of a list may leave its key out, as the volume does in `local:vm-100-disk-0,size=8G`. */
export function mainSetting(list: unknown, ...keys: string[]): string | undefined {
  const settings = settingsIn(list);
  const bare = Object.keys(settings).find((key) => key !== "" && settings[key] === undefined);
  return keys.map((key) => settings[key]).find((value) => value !== undefined) ?? bare;
}

export const DRIVE_SLOT = /^(ide|sata|scsi|virtio|efidisk|tpmstate|unused)\d+$/;

export interface Drive {
  slot: string;
  /** `STORAGE:NAME`, a path on the node, `none`, or `cdrom` for the node's own drive. */
  volume: string;
  storage?: string;
  /** A CD drive, which the cloud-init drive also is. */
  isDisc: boolean;
  isBackedUp: boolean;
}

export function drivesOf(config: Fields): Drive[] {
  return Object.keys(config)
    .filter((slot) => DRIVE_SLOT.test(slot))
    .map((slot) => {
      const { media, backup = "1" } = settingsIn(config[slot]);
      const volume = mainSetting(config[slot], "file", "volume") ?? "none";
      const storage = /^([\w.-]+):[^/]/.exec(volume)?.[1];
      return { slot, volume, storage, isDisc: media === "cdrom", isBackedUp: /^(1|on|yes|true)$/i.test(backup) };
    });
}

/** Every kind of storage has the owner's id in the last part of a volume's name. */
export function isOwnVolume({ volume, storage }: Drive, vmId: number): boolean {
  return storage !== undefined && new RegExp(`[:/](vm|base)-${vmId}-[^/]+$`).test(volume);
}
