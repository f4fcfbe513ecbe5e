/** Stands in for the Proxmox provider. Every change is a replacement, and an input that it does not know is an error. */
import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { Target } from "../pulumi/provider.js";
import { serveProvider } from "../pulumi/provider-server.js";
import type { Properties } from "../pulumi/values.js";
import { Client } from "./client.js";
import { checkedInputs, DEFAULTS } from "./provider-check.js";
import { KINDS, type Kind } from "./resources.js";

let api = new Client();

const tokenOf = ({ type }: Target): string => type.replace("proxmoxve:", "");

function kindOf(target: Target): Kind {
  const kind = KINDS[tokenOf(target)];
  if (!kind) throw new Error(`the lab's Proxmox plugin does not serve ${target.type}`);
  return kind;
}

function inputsOf(target: Target): string[] {
  return [...kindOf(target).inputs.split(" "), ...Object.keys(DEFAULTS[tokenOf(target)] ?? {})];
}

serveProvider(process.argv[2] ?? "", {
  async configure({ endpoint }) {
    api = new Client(typeof endpoint === "string" ? endpoint : undefined);
  },
  async check(target, inputs) {
    const stranger = Object.keys(inputs).find((key) => !inputsOf(target).includes(key));
    if (stranger) throw new Error(`the lab's Proxmox plugin does not know the input ${stranger}`);
    return checkedInputs(tokenOf(target), inputs);
  },
  async diff(target, { outputs }, inputs) {
    const changed = inputsOf(target).filter((key) => !isDeepStrictEqual(outputs[key], inputs[key]));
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
