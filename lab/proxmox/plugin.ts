/** Stands in for the Proxmox provider. Every change is a replacement, and an input that it does not know is an error. */
import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { Target } from "../pulumi/provider.js";
import { serveProvider } from "../pulumi/provider-server.js";
import type { Properties } from "../pulumi/values.js";
import { Client } from "./client.js";
import { KINDS, type Kind } from "./resources.js";

let api = new Client();

function kindOf({ type }: Target): Kind {
  const kind = KINDS[type.replace("proxmoxve:", "")];
  if (!kind) throw new Error(`the lab's Proxmox plugin does not serve ${type}`);
  return kind;
}

serveProvider(process.argv[2] ?? "", {
  async configure({ endpoint }) {
    api = new Client(typeof endpoint === "string" ? endpoint : undefined);
  },
  async check(target, inputs) {
    const stranger = Object.keys(inputs).find((key) => !kindOf(target).inputs.split(" ").includes(key));
    if (stranger) throw new Error(`the lab's Proxmox plugin does not know the input ${stranger}`);
    return inputs;
  },
  async diff(target, { outputs }, inputs) {
    const changed = kindOf(target)
      .inputs.split(" ")
      .filter((key) => !isDeepStrictEqual(outputs[key], inputs[key]));
    return { changed, replaces: changed, deleteBeforeReplace: true };
  },
  async create(target, inputs, preview) {
    const made = preview ? undefined : await kindOf(target).create(api, inputs);
    const id = target.type.endsWith(":VmLegacy") ? `${inputs.vmId}` : randomUUID();
    return { id, outputs: { ...inputs, ...(made as Properties | undefined) } };
  },
  update: () => Promise.reject(new Error("the lab's Proxmox plugin updates nothing in place")),
  read: () => Promise.reject(new Error("the lab's Proxmox plugin cannot refresh or import")),
  async delete(target, { outputs }) {
    await kindOf(target)
      .remove?.(api, outputs)
      .catch((error: Error) => {
        if (!/does not exist/.test(error.message)) throw error;
      });
  },
  invoke: (token) => Promise.reject(new Error(`the lab's Proxmox plugin does not serve ${token}`)),
});
