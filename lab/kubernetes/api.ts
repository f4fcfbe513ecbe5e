import { existsSync, readFileSync } from "node:fs";
import { Agent, request } from "node:https";
import { text } from "node:stream/consumers";
import { parse } from "yaml";
import type { Properties } from "../pulumi/values.js";

export interface Answer {
  status: number;
  body: Properties;
}

/** The API server of a kubeconfig with one cluster and a token. The full client takes seconds to load. */
export class Api {
  private readonly server: string;
  private readonly token: string;
  private readonly agent: Agent;
  private readonly groups = new Map<string, Promise<Answer>>();

  /** `kubeconfig` is a path or the text itself, as for Pulumi's provider. */
  constructor(kubeconfig: string) {
    const { clusters, users } = parse(existsSync(kubeconfig) ? readFileSync(kubeconfig, "utf8") : kubeconfig);
    const { server, "certificate-authority": file, "certificate-authority-data": data } = clusters[0].cluster;
    this.server = server;
    this.token = users[0].user.token;
    this.agent = new Agent({ keepAlive: true, ca: file ? readFileSync(file) : Buffer.from(data, "base64") });
  }

  send(method: string, path: string, body?: Properties): Promise<Answer> {
    const headers = {
      authorization: `Bearer ${this.token}`,
      ...(body && { "content-type": "application/apply-patch+yaml" }),
    };
    return new Promise((resolve, reject) => {
      request(this.server + path, { method, headers, agent: this.agent }, (response) => {
        text(response)
          .then((answer) => resolve({ status: response.statusCode ?? 0, body: JSON.parse(answer) }))
          .catch(reject);
      })
        .on("error", reject)
        .end(body && JSON.stringify(body));
    });
  }

  async pathOf({ apiVersion, kind, metadata }: Properties): Promise<string> {
    const root = String(apiVersion).includes("/") ? `/apis/${apiVersion}` : `/api/${apiVersion}`;
    const group = this.groups.get(root) ?? this.send("GET", root);
    this.groups.set(root, group);
    const { status, body } = await group;
    if (status >= 300 && status !== 404) throw new Error(`${root}: ${body.message}`);
    const resources = (body.resources ?? []) as Properties[];
    const found = resources.find((resource) => resource.kind === kind && !String(resource.name).includes("/"));
    if (!found) throw new Error(`no matches for kind "${kind}" in version "${apiVersion}"`);
    const { name, namespace = "default" } = metadata as Properties;
    return `${root}${found.namespaced ? `/namespaces/${namespace}` : ""}/${found.name}/${name}`;
  }
}
