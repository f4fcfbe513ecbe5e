import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { advice, always, type Observation, type Rule, unproven } from "../../rule.js";
import { field, isRecord, isUnset, items, text } from "../../values.js";
import { layersOf, secretsIn } from "../guest-text.js";
import { snippetAt } from "./snippets.js";
import { FILE, VMS } from "./types.js";

const UNSEEN = "a secret or unseen value is passed in, and whatever runs in the VM can read it";
/** cloud-init fetches what these name, and treats it as more of the data. */
const FETCHES_MORE =
  /^#include(-once)?[ \t]*(\r?$|[a-z]+:\/\/)|text\/x-include|\bseedfrom\b|\bds=nocloud|\bsource["']?:[\s{"']{0,80}uri\b/im;

function* scan(resource: Resource, path: string, value: unknown): Generator<Observation> {
  if (Array.isArray(value) || isRecord(value)) {
    for (const [key, item] of Object.entries(value)) yield* scan(resource, `${path}.${key}`, item);
  } else if (value === UNKNOWN) {
    yield unproven(resource, path, UNSEEN);
  } else if (typeof value === "string") {
    yield* secretsIn(resource, path, value);
    if (layersOf(value).layers.some((layer) => FETCHES_MORE.test(layer)))
      yield unproven(resource, path, "cloud-init fetches more data, which cannot be seen", "Put the data itself here.");
  }
}

/** For names, which a program often computes: one that is merely not known yet is judged once it is. */
function* scanName(resource: Resource, path: string, value: unknown): Generator<Observation> {
  const isSecret = resource.secretPaths?.some((secret) => `${path}.`.startsWith(`${secret}.`));
  if (value !== UNKNOWN || isSecret) yield* scan(resource, path, value);
}

function* dataFileFaults(graph: Graph, vm: Resource): Generator<Observation> {
  for (const kind of ["user", "vendor", "meta", "network"]) {
    const volume = field(vm.props.initialization, `${kind}DataFileId`);
    if (isUnset(volume)) continue;
    const sources = volume === UNKNOWN ? graph.referencedBy(vm, "initialization") : [snippetAt(graph, vm, volume)];
    if (sources.some((source) => source?.type === FILE)) continue;
    const fix = "Declare it once, with `FileLegacy` and `sourceRaw`, on the VM's node and with its provider.";
    yield unproven(vm, `initialization.${kind}DataFileId`, "the file is not in this stack", fix);
  }
}

function* drivesOf({ props }: Resource): Generator<[path: string, drive: unknown]> {
  yield* items(props.disks, "disks");
  for (const input of ["disk", "cdrom"]) {
    const value = props[input];
    if (!isRecord(value)) continue;
    if ("fileId" in value) yield [input, value];
    else for (const [slot, drive] of Object.entries(value)) yield [`${input}.${slot}`, drive];
  }
}

function* vmFaults(graph: Graph, vm: Resource): Generator<Observation> {
  const { initialization, smbios, description, name } = vm.props;
  const account = field(initialization, "userAccount");
  yield* scan(vm, "smbios", smbios);
  yield* scan(vm, "initialization.userAccount", account);
  yield* scanName(vm, "name", name);
  yield* scanName(vm, "initialization.dns.domain", field(field(initialization, "dns"), "domain"));
  if (typeof description === "string") yield* secretsIn(vm, "description", description);
  if (typeof text(field(account, "password")) === "string") {
    const fix = "Use the guest agent, or public keys.";
    yield unproven(vm, "initialization.userAccount.password", "a password is passed in", fix);
  }
  for (const [path, drive] of drivesOf(vm)) {
    yield* scanName(vm, `${path}.serial`, field(drive, "serial"));
    if (path.startsWith("cdrom") && /:iso\//.test(String(field(drive, "fileId")))) {
      const message = "what the ISO holds cannot be seen; it may be cloud-init data";
      yield advice(vm, `${path}.fileId`, message, "Check that it holds no credential.");
    }
  }
  yield* dataFileFaults(graph, vm);
}

export const noSecrets: Rule = {
  id: "proxmox-no-secrets",
  axis: "secrets",
  requirement:
    "No credential goes into a VM's cloud-init data, names, serial numbers or firmware strings, and that data is in the stack.",
  fix: "Keep the credential outside the sandbox, and revoke it if the file was shared.",
  appliesTo: always,

  *check(graph) {
    for (const file of graph.ofType(FILE)) {
      yield* scan(file, "sourceRaw", file.props.sourceRaw);
      if (!isUnset(file.props.sourceFile) && !["iso", "import"].includes(file.props.contentType as string)) {
        yield unproven(file, "sourceFile", "the file's content is not in the stack", "Use `sourceRaw`.");
      }
    }
    for (const vm of graph.ofType(...VMS)) yield* vmFaults(graph, vm);
  },
};
