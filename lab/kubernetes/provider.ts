/**
 * Stands in for Pulumi's Kubernetes provider. Like that, it creates with POST, updates with a server-side apply, validates
 * fields strictly, and does not try again after a refusal.
 */
import { posix } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { Changes, Provider, Resource, Target } from "../pulumi/provider.js";
import { serveProvider } from "../pulumi/provider-server.js";
import { isProperties, type Properties } from "../pulumi/values.js";
import { type Answer, Api } from "./api.js";
import { connectionOf } from "./kubeconfig.js";

const RELEASE = "kubernetes:helm.sh/v3:Release";
const WRITE_OPTIONS = "fieldManager=pulumi&fieldValidation=Strict";
const MOST_POLLS = 1200;

async function poll(ask: () => Promise<Answer>, isDone: (answer: Answer) => boolean): Promise<Answer> {
  for (let polls = 0; polls < MOST_POLLS; polls++) {
    const answer = await ask();
    if (isDone(answer)) return answer;
    await sleep(100);
  }
  throw new Error("the API server did not reach the expected state");
}

function accepted({ status, body }: Answer): Properties {
  if (status >= 300) throw new Error(String(body.message));
  return body;
}

/** The outputs are the inputs, with the object's uid. */
function inputsOf({ outputs }: Resource): Properties {
  if (!isProperties(outputs.metadata)) return outputs;
  const { uid: _, ...metadata } = outputs.metadata;
  return { ...outputs, metadata };
}

class KubernetesProvider implements Provider {
  private kubeconfig = "";
  private context = "";
  private connected?: Api;

  private get api(): Api {
    this.connected ??= new Api(connectionOf(this.kubeconfig, this.context));
    return this.connected;
  }

  async configure({ kubeconfig, context }: Properties): Promise<void> {
    this.kubeconfig = String(kubeconfig ?? "");
    this.context = String(context ?? "");
  }

  async check({ type }: Target, inputs: Properties): Promise<Properties> {
    if (type === RELEASE && inputs.chart !== "cilium") throw new Error("the lab has no Helm charts");
    if (type !== RELEASE && !(isProperties(inputs.metadata) && inputs.metadata.name))
      throw new Error("the lab does not generate names; set metadata.name");
    return inputs;
  }

  async diff(_target: Target, old: Resource, inputs: Properties): Promise<Changes> {
    const before = inputsOf(old);
    const changed = Object.keys({ ...before, ...inputs }).filter((key) => !isDeepStrictEqual(before[key], inputs[key]));
    const place = ({ metadata }: Properties): string =>
      isProperties(metadata) ? `${metadata.namespace}/${metadata.name}` : "";
    const isReplaced = place(before) !== place(inputs) || (inputs.kind === "Pod" && changed.includes("spec"));
    return { changed, replaces: isReplaced ? changed : [], deleteBeforeReplace: true };
  }

  /** Cilium's chart cannot be fetched here, so its release is only recorded. */
  async create({ type, name }: Target, inputs: Properties, preview: boolean): Promise<Resource> {
    if (preview || type === RELEASE) return { id: name, outputs: inputs };
    const path = await this.api.pathOf(inputs);
    return this.settled(path, inputs, await this.api.send("POST", `${posix.dirname(path)}?${WRITE_OPTIONS}`, inputs));
  }

  async update({ type }: Target, { id }: Resource, inputs: Properties, preview: boolean): Promise<Resource> {
    if (preview || type === RELEASE) return { id, outputs: inputs };
    return this.settled(id, inputs, await this.api.send("PATCH", `${id}?${WRITE_OPTIONS}&force=true`, inputs));
  }

  /** The real provider waits until a quota's controller has counted what is in use. */
  private async settled(path: string, inputs: Properties, answer: Answer): Promise<Resource> {
    const { uid = null } = accepted(answer).metadata as Properties;
    if (inputs.kind === "ResourceQuota") {
      await poll(
        () => this.api.send("GET", path),
        ({ body }) => isProperties(body.status) && body.status.hard !== undefined,
      );
    }
    return { id: path, outputs: { ...inputs, metadata: { ...(inputs.metadata as Properties), uid } } };
  }

  async read({ type }: Target, old: Resource): Promise<Resource | undefined> {
    if (type !== RELEASE && (await this.api.send("GET", old.id)).status === 404) return undefined;
    return old;
  }

  async delete({ type }: Target, { id }: Resource): Promise<void> {
    if (type === RELEASE) return;
    const answer = await this.api.send("DELETE", id);
    if (answer.status !== 404) accepted(answer);
    await poll(
      () => this.api.send("GET", id),
      ({ status }) => status === 404,
    );
  }

  async invoke(token: string): Promise<Properties> {
    throw new Error(`the lab has no function ${token}`);
  }
}

serveProvider(process.argv[2] ?? "", new KubernetesProvider());
