/** The API server, as plain JSON: the rules judge live objects, and the client's own models rename and drop fields. */

import { type RequestOptions, request } from "node:https";
import { delimiter } from "node:path";
import { text } from "node:stream/consumers";
import type { KubeConfig, V1ObjectMeta } from "@kubernetes/client-node";
import type { Environment } from "../../../core/environment/environment.js";
import { InfrastructureError, messageOf } from "../../../core/errors.js";
import type { Place } from "../../contract/driver.js";
import { type Access, accessTo } from "./kubeconfig.js";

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
export const NETWORKING = "/apis/networking.k8s.io/v1";
export const CILIUM = "/apis/cilium.io/v2";
export const ADMISSION = "/apis/admissionregistration.k8s.io/v1";

const PATIENCE_MS = 60_000;

export class Cluster {
  private loaded?: Access;

  constructor(
    private readonly environment: Environment,
    private readonly place?: Place,
  ) {}

  get access(): Access {
    this.loaded ??= accessTo(this.environment, this.place);
    return this.loaded;
  }

  get config(): KubeConfig {
    return this.access.config;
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
        kubeconfig: this.access.files.join(delimiter),
        context: this.config.getCurrentContext(),
      },
    };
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
