/** What a service means as a Proxmox VM, and what it cannot mean. */

import { isIP } from "node:net";
import type { Fault } from "../../environment/validate.js";
import { MIB, parseBytes } from "../../quantities.js";
import { networksOf, SERVICE_DEFAULTS, type Service } from "../../service.js";
import type { Honours } from "../honours.js";
import { isVmName } from "./ids.js";
import { MOST_NICS, MOST_SERVICES, outwardNetworks, type SandboxShape } from "./layout.js";

export const honours: Honours = {
  keys: [
    "image",
    "command",
    "environment",
    "user",
    "workingDir",
    "hostname",
    "cpus",
    "memory",
    "networks",
    "aliases",
    "extraHosts",
  ],
  refusal: () => ({ message: "cannot be honoured by a Proxmox VM", fix: "Remove it, or build it into the template." }),
};

const LEAST_MEMORY_MIB = 128;

export function memoryMibOf({ memory = SERVICE_DEFAULTS.memory }: Service): number {
  return Math.ceil((parseBytes(memory) ?? 0) / MIB);
}

/** The VM id that an image stands for: its entry in `templates`, or the number itself. */
export function templateIdOf(image: string | undefined, templates: Record<string, number> = {}): number | undefined {
  if (image !== undefined && Object.hasOwn(templates, image)) return templates[image];
  return /^[1-9]\d{2,8}$/.test(image ?? "") ? Number(image) : undefined;
}

function* serviceFaults(name: string, service: Service, templates?: Record<string, number>): Generator<Fault> {
  const fault = (key: string | undefined, message: string, fix: string): Fault => ({
    path: ["services", name, ...(key ? [key] : [])],
    message,
    fix,
  });
  const asName = "Use up to 63 letters, digits and hyphens.";
  if (!isVmName(name)) yield fault(undefined, "is not a name that Proxmox takes for a VM", asName);
  if (!isVmName(service.hostname ?? "a")) yield fault("hostname", "is not a name that Proxmox takes for a VM", asName);
  if (service.image !== undefined && templateIdOf(service.image, templates) === undefined) {
    yield fault("image", "is not a Proxmox template", "Write a template's VM id, or a name from `proxmox.templates`.");
  }
  if (memoryMibOf(service) < LEAST_MEMORY_MIB) {
    yield fault("memory", "is too little for a VM to boot", `Give it at least ${LEAST_MEMORY_MIB}m.`);
  }
  if (Number(service.cpus) > 128) yield fault("cpus", "is more than Proxmox can limit a VM to", "Use at most 128.");
  if (service.command?.length === 0) yield fault("command", "is empty", "Remove it; a VM runs without one.");
  if (!/^\w[\w.-]*(:\w[\w.-]*)?$/.test(service.user ?? "root")) {
    yield fault("user", "is not a user", "Write a name, a number, or user:group.");
  }
  if (Object.keys(service.environment ?? {}).some((variable) => !/^[a-z_]\w*$/i.test(variable))) {
    yield fault("environment", "has a name that a shell cannot export", "Use letters, digits and underscores.");
  }
  if (Object.entries(service.extraHosts ?? {}).some(([host, address]) => !/^[\w.-]+$/.test(host) || !isIP(address))) {
    yield fault("extraHosts", "has an entry that is not a name and an address", "Write `name: 10.0.0.5`.");
  }
  if (networksOf(service).length > MOST_NICS) {
    yield fault("networks", `has more than ${MOST_NICS} networks`, "Split the service into two VMs.");
  }
  if (networksOf(service).some((network) => network.startsWith("sandfleet-"))) {
    yield fault("networks", "uses the reserved prefix `sandfleet-`", "Rename the network.");
  }
}

export function* shapeFaults(shape: SandboxShape, templates?: Record<string, number>): Generator<Fault> {
  const services = Object.entries(shape.services);
  if (services.length === 0) {
    const fix = "Add a service; with `count: 0` it becomes the template that the harness clones.";
    yield { path: ["services"], message: "has no VM", fix };
  }
  if (services.length > MOST_SERVICES) {
    yield { path: ["services"], message: `has more than ${MOST_SERVICES} VMs`, fix: "Split the sandbox." };
  }
  if (outwardNetworks(shape).length > 1) {
    const fix = "Mark all but one as `internal: true`; the services that need the outside join that one.";
    yield { path: ["networks"], message: "has more than one network that leads outside", fix };
  }
  for (const [name, service] of services) yield* serviceFaults(name, service, templates);
}
