/** What a VM may have of its node. */
import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { advice, exceeds, type Observation, type Rule, unproven, whenIsolated } from "../../rule.js";
import { field, isRecord, isUnset, items, number, text } from "../../values.js";
import { expectSwitches } from "./switches.js";
import { CLONED_VMS, CONTAINER, PROVIDER, VM, VMS } from "./types.js";

function* forbid(graph: Graph, inputs: Record<string, string>): Generator<Observation> {
  for (const vm of graph.ofType(...VMS)) {
    for (const [path, message] of Object.entries(inputs)) {
      const value = path.split(".").reduce<unknown>(field, vm.props);
      if (!isUnset(value)) yield value === UNKNOWN ? unproven(vm, path) : exceeds(vm, path, message);
    }
  }
}

/** The members of a list or of a map by slot, each with its path. */
function devices(vm: Resource, input: string): [string, unknown][] {
  const value = vm.props[input];
  if (!isRecord(value)) return items(value, input);
  const isOne = vm.type === VM || input === "rng";
  return isOne ? [[input, value]] : Object.entries(value).map(([slot, device]) => [`${input}.${slot}`, device]);
}

/** Any other volume may be another guest's disk or backup. */
const IMAGE = /^[a-z][\w.-]*:(import|iso)\/[^/]+$/i;
const NONE_OR_ISO = /^(none|[A-Za-z][\w.-]*:iso\/[^/]+)$/;

/** For an input that holds devices: a field, what it may be, and what the provider sends if it is left out. */
const SOURCES: [input: string, key: string, allowed: RegExp, unset?: string][] = [
  ["serialDevices", "device", /^socket$/],
  ["rngs", "source", /^\/dev\/u?random$/],
  ["rng", "source", /^\/dev\/u?random$/],
  ["cdrom", "fileId", NONE_OR_ISO, "cdrom"],
  ["disks", "pathInDatastore", /(?!)/],
  ["disks", "fileId", IMAGE],
  ["disks", "importFrom", IMAGE],
  ["disk", "file", /(?!)/],
  ["disk", "importFrom", IMAGE],
];

export const hostLevel: Rule = {
  id: "proxmox-host-level",
  axis: "host",
  requirement: "Every guest is a QEMU virtual machine. An LXC container shares the node's kernel.",
  fix: "Use `VmLegacy`.",
  isLocal: true,
  workloads: { types: VMS, bestLevel: "H3" },
  appliesTo: whenIsolated,

  *check(graph, { profile }) {
    for (const container of graph.ofType(CONTAINER)) {
      yield profile.host === "H1"
        ? unproven(container, "", "the rules do not judge an LXC container's settings")
        : exceeds(container, "", `an LXC container shares the node's kernel, which is not ${profile.host}`);
    }
  },
};

export const noPassthrough: Rule = {
  id: "proxmox-no-passthrough",
  axis: "host",
  requirement: "A VM has no PCI, USB, serial, disk or graphics device of the node, and no other guest's volume.",
  fix: "Remove the device. A `cdrom` needs a `fileId` of `none` or an ISO; the provider ignores `enabled`.",
  isLocal: true,
  appliesTo: whenIsolated,

  *check(graph) {
    yield* forbid(graph, { hostpcis: "has a PCI device of the node", usbs: "has a USB device of the node" });
    for (const vm of graph.ofType(...VMS)) {
      for (const [input, key, allowed, unset] of SOURCES) {
        for (const [path, device] of devices(vm, input)) {
          const source = text(field(device, key)) ?? unset;
          if (source === UNKNOWN) yield unproven(vm, `${path}.${key}`);
          else if (source !== undefined && (!allowed.test(source) || source.includes(".."))) {
            yield exceeds(vm, `${path}.${key}`, `has ${source}, a device or volume that is not its own`);
          }
        }
      }
      // A preview has the provider's defaults in it, but a plan made without the provider does not.
      if (vm.type === VM && vm.props.cdrom === undefined) {
        yield advice(vm, "cdrom", "the provider will add the node's own CD drive", 'Set `cdrom: { fileId: "none" }`.');
      }
      const display = text(field(vm.props.vga, "type"));
      if (display === UNKNOWN) yield unproven(vm, "vga.type");
      else if (display === "virtio-gl") yield exceeds(vm, "vga.type", "renders on the node's GPU");
    }
  },
};

export const noSharedFolders: Rule = {
  id: "proxmox-no-shared-folders",
  axis: "host",
  requirement: "A VM shares no folder, memory or clipboard with the node.",
  fix: "Remove it, and copy files with `sandfleet cp`.",
  isLocal: true,
  appliesTo: whenIsolated,
  check: (graph) =>
    forbid(graph, {
      virtiofs: "mounts a folder of the node",
      "memory.shared": "shares memory with the node",
      "vga.clipboard": "shares a clipboard with whoever opens its console",
    }),
};

export const noRawArguments: Rule = {
  id: "proxmox-no-raw-arguments",
  axis: "host",
  requirement: "A VM has no raw QEMU arguments and no hook script, either of which can do anything on the node.",
  fix: "Remove the setting.",
  isLocal: true,
  appliesTo: whenIsolated,
  check: (graph) =>
    forbid(graph, {
      kvmArguments: "raw QEMU arguments can add any NIC, device or folder",
      hookScriptFileId: "a hook script runs as root on the node",
    }),
};

export const apiTls: Rule = {
  id: "proxmox-api-tls",
  axis: "secrets",
  requirement: "The provider verifies the API's certificate.",
  fix: "Use https:// without `insecure`, and name the node's authority in SSL_CERT_FILE.",
  isLocal: true,
  appliesTo: whenIsolated,

  *check(graph) {
    for (const provider of graph.ofType(PROVIDER)) {
      const { insecure, endpoint } = provider.props;
      // A provider's settings arrive as text.
      if (insecure === UNKNOWN) yield unproven(provider, "insecure");
      else if (!isUnset(insecure) && insecure !== "false")
        yield exceeds(provider, "insecure", "credentials go to whoever answers");
      if (typeof endpoint === "string" && !/^https:\/\/[^@]*$/.test(endpoint)) {
        yield exceeds(provider, "endpoint", "is not HTTPS, or holds credentials");
      }
    }
  },
};

export const resourceLimits: Rule = {
  id: "proxmox-resource-limits",
  axis: "limits",
  requirement: "A VM states its cores and memory, and nothing keeps it from being destroyed.",
  fix: "Set `cpu.cores` and `memory.dedicated`, and leave `protection` off.",
  isLocal: true,
  appliesTo: whenIsolated,

  *check(graph) {
    for (const vm of graph.ofType(VM, ...CLONED_VMS)) {
      for (const [input, key] of [
        ["cpu", "cores"],
        ["memory", vm.type === VM ? "dedicated" : "size"],
      ] as const) {
        const limit = number(field(vm.props[input], key));
        if (limit === UNKNOWN) yield unproven(vm, `${input}.${key}`);
        else if (limit === undefined && isUnset(vm.props.clone))
          yield advice(vm, input, "has the provider's default size");
        else if (!(Number(limit) > 0)) yield exceeds(vm, `${input}.${key}`, "has whatever its template has");
      }
      yield* expectSwitches(vm, [{ input: "protection", unset: false, safe: [false], message: "cannot be destroyed" }]);
    }
  },
};
