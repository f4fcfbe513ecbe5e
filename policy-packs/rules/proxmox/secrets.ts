import { credentialIn, looksSecret } from "../../../core/secrets.js";
import { type Resource, UNKNOWN } from "../../graph.js";
import { advice, always, exceeds, type Observation, type Rule, unproven } from "../../rule.js";
import { field, isRecord, isUnset } from "../../values.js";
import { filesAt } from "./gateway.js";
import { FILE, VMS } from "./types.js";

const API_TOKEN = /[\w.-]+@[\w.-]+![\w.-]+=[0-9a-f]{8}-[0-9a-f-]{27}/;

function* scan(resource: Resource, path: string, value: unknown): Generator<Observation> {
  if (Array.isArray(value) || isRecord(value)) {
    for (const [key, item] of Object.entries(value)) yield* scan(resource, `${path}.${key}`, item);
  } else if (value === UNKNOWN) {
    yield unproven(resource, path, "a secret or unseen value is passed in, and whatever runs in the VM can read it");
  } else if (typeof value === "string") {
    // In JSON an escaped line break runs into the word after it.
    const plain = value.replaceAll("\\n", "\n");
    const kind = API_TOKEN.test(plain) ? "a Proxmox API token" : credentialIn(plain);
    const assignments = [...plain.matchAll(/export (\w+)='([^']*)'/g)].map(([, name, text]) => `${name}=${text}`);
    if (kind) yield exceeds(resource, path, `holds ${kind}`);
    else if (assignments.some(looksSecret))
      yield advice(resource, path, "looks like a password or key; the agent can read it");
  }
}

export const noSecrets: Rule = {
  id: "proxmox-no-secrets",
  axis: "secrets",
  requirement: "No credential goes into a VM's cloud-init data or firmware strings, and that data is in the stack.",
  fix: "Keep the credential outside the sandbox, and revoke it if the file was shared.",
  appliesTo: always,

  *check(graph) {
    for (const file of graph.ofType(FILE)) {
      yield* scan(file, "sourceRaw", file.props.sourceRaw);
      if (!isUnset(file.props.sourceFile) && !["iso", "import"].includes(file.props.contentType as string)) {
        yield unproven(file, "sourceFile", "the file's content is not in the stack", "Use `sourceRaw`.");
      }
    }
    for (const vm of graph.ofType(...VMS)) {
      const { initialization, smbios, description } = vm.props;
      yield* scan(vm, "smbios", smbios);
      if (typeof description === "string") yield* scan(vm, "description", description);
      yield* scan(vm, "initialization.userAccount", field(initialization, "userAccount"));
      if (typeof field(field(initialization, "userAccount"), "password") === "string") {
        yield unproven(
          vm,
          "initialization.userAccount.password",
          "a password is passed in",
          "Use the guest agent, or public keys.",
        );
      }
      for (const kind of ["user", "vendor", "meta", "network"]) {
        const volume = field(initialization, `${kind}DataFileId`);
        const path = `initialization.${kind}DataFileId`;
        const sources = volume === UNKNOWN ? graph.referencedBy(vm, "initialization") : filesAt(graph, vm, volume);
        if (!isUnset(volume) && !sources.some((source) => source?.type === FILE)) {
          yield unproven(vm, path, "the file is not in this stack", "Declare it with `FileLegacy` and `sourceRaw`.");
        }
      }
    }
  },
};
