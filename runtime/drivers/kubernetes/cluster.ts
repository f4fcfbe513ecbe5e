/** The API server, as plain JSON: the rules judge live objects, and the client's own models rename and drop fields. */

import { existsSync } from "node:fs";
import { type RequestOptions, request } from "node:https";
import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { KubeConfig, type V1ObjectMeta } from "@kubernetes/client-node";
import { kubeconfigOf } from "../../../core/backends/kubernetes/index.js";
import type { Environment } from "../../../core/environment/environment.js";
import { InfrastructureError, messageOf } from "../../../core/errors.js";
import type { Place } from "../../contract/driver.js";

export interface Named {
  metadata: V1ObjectMeta & { name: string };
}

export class ApiError extends InfrastructureError {
  constructor(
    readonly status: number,
    message: string,
  ) {
    const fix =
      status === 401 || status === 403
        ? "Use credentials that may do this (docs/kubernetes.md)."
        : "Run `sandfleet doctor ENV`.";
    super({ message, fix });
  }
}

/** For `catch`: an object or kind that is not there gives undefined. */
export function unlessMissing(error: unknown): undefined {
  if (error instanceof ApiError && error.status === 404) return undefined;
  throw error;
}

export const CORE = "/api/v1";
export const APPS = "/apis/apps/v1";
export const RBAC = "/apis/rbac.authorization.k8s.io/v1";
export const CILIUM = "/apis/cilium.io/v2";
export const ADMISSION = "/apis/admissionregistration.k8s.io/v1";

const HOME_KUBECONFIG = join(homedir(), ".kube", "config");
const PATIENCE_MS = 60_000;

export class Cluster {
  private loaded?: KubeConfig;

  /** With a `place`, the kubeconfig and the context are those that the run began with. */
  constructor(
    private readonly environment: Environment,
    private readonly place?: Place,
  ) {}

  private get files(): string[] {
    const list = this.place?.access?.kubeconfig ?? kubeconfigOf(this.environment, process.env) ?? "";
    return list.split(delimiter).filter(Boolean);
  }

  /** A cluster has no id of its own; that of its `kube-system` namespace lasts as long as it does. */
  async identity(): Promise<Place> {
    const system = await this.find<Named>(`${CORE}/namespaces/kube-system`).catch((error: unknown) => {
      if (error instanceof ApiError && error.status === 403) return undefined;
      throw error;
    });
    return {
      name: "cluster",
      address: this.config.getCurrentCluster()?.server ?? "",
      id: system?.metadata.uid,
      access: {
        kubeconfig: this.files.map((file) => resolve(file)).join(delimiter),
        context: this.config.getCurrentContext(),
      },
    };
  }

  /** The client's own default falls back to an unauthenticated localhost, which is refused here. */
  get config(): KubeConfig {
    if (this.loaded) return this.loaded;
    const context = this.place?.access?.context ?? this.environment.settings.kubernetes?.context;
    const config = new KubeConfig();
    const fix =
      "Set KUBECONFIG, or `kubernetes.kubeconfig` and `kubernetes.context`, to a cluster with an https address.";
    try {
      const [first, ...rest] = this.files;
      if (first) config.loadFromFile(first);
      else if (this.place && existsSync(HOME_KUBECONFIG)) config.loadFromFile(HOME_KUBECONFIG);
      else config.loadFromDefault();
      for (const file of rest) {
        const more = new KubeConfig();
        more.loadFromFile(file);
        config.mergeConfig(more, Boolean(config.getCurrentContext()));
      }
    } catch (error) {
      // A parser's message goes on to quote the file, which holds credentials.
      throw new InfrastructureError({
        message: `the kubeconfig cannot be read: ${messageOf(error).split("\n")[0]}`,
        fix,
      });
    }
    if (context) config.setCurrentContext(context);
    if (!config.getCurrentCluster()?.server.startsWith("https://")) {
      throw new InfrastructureError({
        message: `no Kubernetes cluster is configured${context ? ` as "${context}"` : ""}`,
        fix,
      });
    }
    this.loaded = config;
    return config;
  }

  async text(method: string, path: string, body?: object): Promise<string> {
    const server = this.config.getCurrentCluster()?.server.replace(/\/$/, "");
    const type = method === "PATCH" ? "application/merge-patch+json" : "application/json";
    const options: RequestOptions = {
      method,
      headers: { "content-type": type },
      signal: AbortSignal.timeout(PATIENCE_MS),
    };
    const [status, answer] = await this.config
      .applyToHTTPSOptions(options)
      .then(
        () =>
          new Promise<[number, string]>((done, fail) => {
            request(server + path, options, (response) =>
              text(response).then((all) => done([response.statusCode ?? 0, all]), fail),
            )
              .on("error", fail)
              .end(body && JSON.stringify(body));
          }),
      )
      .catch((error: unknown) => {
        const message = `the cluster at ${server} does not answer: ${messageOf(error)}`;
        throw new InfrastructureError({ message, fix: "Check that `kubectl get namespaces` works." });
      });
    if (status < 300) return answer;
    throw new ApiError(
      status,
      answer.startsWith("{") ? String(JSON.parse(answer).message) : `${status} ${answer.slice(0, 200)}`,
    );
  }

  async send<Answer>(method: string, path: string, body?: object): Promise<Answer> {
    return JSON.parse(await this.text(method, path, body));
  }

  find<Item>(path: string): Promise<Item | undefined> {
    return this.send<Item>("GET", path).catch(unlessMissing);
  }

  /** Each item with its `apiVersion` and `kind`, which a list leaves out. None if the cluster lacks the kind. */
  async list<Item = object>(path: string, query: Record<string, string> = {}): Promise<(Item & Named)[]> {
    type List = { apiVersion: string; kind: string; items: (Item & Named)[] };
    const list = await this.find<List>(`${path}?${new URLSearchParams(query)}`);
    return (
      list?.items.map((item) => ({ apiVersion: list.apiVersion, kind: list.kind.replace(/List$/, ""), ...item })) ?? []
    );
  }

  async remove(path: string): Promise<void> {
    await this.text("DELETE", path).catch(unlessMissing);
  }
}
