/** What the real plugin does to inputs before anything is created: it validates them, and adds the provider's defaults. */
import type { Properties } from "../pulumi/values.js";

const SDN_ID = /^[A-Za-z][A-Za-z0-9]{0,6}[A-Za-z0-9]$/;

const PATTERNS: Record<string, Record<string, RegExp>> = {
  "sdn/vnet:Vnet": { resourceId: SDN_ID, alias: /^[()._a-zA-Z0-9\s-]{1,256}$/ },
  "sdn/zone/simple:Simple": { resourceId: SDN_ID },
};

/** Unlike Terraform, Pulumi's bridge also adds a whole block that has a default. */
export const DEFAULTS: Record<string, Properties | undefined> = {
  "index/vmLegacy:VmLegacy": {
    cdrom: { fileId: "", interface: "ide3" },
    disks: [{ interface: "scsi0", datastoreId: "local-lvm", size: 8, aio: "io_uring", backup: true, cache: "none" }],
    serialDevices: [{ device: "socket" }],
    watchdog: { action: "none", enabled: false, model: "i6300esb" },
    operatingSystem: { type: "other" },
    acpi: true,
    bios: "seabios",
    keyboardLayout: "en-us",
    scsiHardware: "virtio-scsi-pci",
    tabletDevice: true,
    onBoot: true,
    started: true,
    rebootAfterUpdate: true,
    purgeOnDestroy: true,
    deleteUnreferencedDisksOnDestroy: true,
    timeoutClone: 1800,
  },
  "index/fileLegacy:FileLegacy": { overwrite: true, timeoutUpload: 1800, uploadMode: "stream" },
  "firewall/optionsLegacy:OptionsLegacy": {
    logLevelIn: "nolog",
    logLevelOut: "nolog",
    inputPolicy: "DROP",
    outputPolicy: "ACCEPT",
    macfilter: true,
    radv: true,
  },
};

/** `type` is a token without `proxmoxve:`. */
export function checkedInputs(type: string, inputs: Properties): Properties {
  for (const [key, pattern] of Object.entries(PATTERNS[type] ?? {})) {
    const value = inputs[key];
    if (typeof value === "string" && !pattern.test(value))
      throw new Error(`Invalid Attribute Value Match: ${key} must match ${pattern.source}, got: ${value}`);
  }
  return { ...DEFAULTS[type], ...inputs };
}
