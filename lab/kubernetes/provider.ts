/** Stands in for Pulumi's Kubernetes provider: each resource is a server-side apply with strict field validation. */
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { Changes, Provider, Resource, Target } from "../pulumi/provider.js";
import { serveProvider } from "../pulumi/provider-server.js";
import { isProperties, type Properties } from "../pulumi/values.js";
import { type Answer, Api } from "./api.js";

const RELEASE = "kubernetes:helm.sh/v3:Release";
/** Refusals that last only until a controller has caught up with a new namespace. */
const NOT_YET = /serviceaccount "default" not found|status unknown for quota|the object has been modified/;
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
  private connected?: Api;

  private get api(): Api {
    this.connected ??= new Api(this.kubeconfig);
    return this.connected;
  }

  async configure({ kubeconfig }: Properties): Promise<void> {
    this.kubeconfig = String(kubeconfig ?? process.env.KUBECONFIG);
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
    const apply = (): Promise<Answer> =>
      this.api.send("PATCH", `${path}?fieldManager=pulumi&fieldValidation=Strict&force=true`, inputs);
    const { uid = null } = accepted(await poll(apply, ({ body }) => !NOT_YET.test(String(body.message))))
      .metadata as Properties;
    const metadata = { ...(inputs.metadata as Properties), uid };
    return { id: path, outputs: { ...inputs, metadata } };
  }

  update(target: Target, _old: Resource, inputs: Properties, preview: boolean): Promise<Resource> {
    return this.create(target, inputs, preview);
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
