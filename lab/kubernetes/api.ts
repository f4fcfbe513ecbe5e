import { Agent, request } from "node:https";
import { text } from "node:stream/consumers";
import type { Properties } from "../pulumi/values.js";
import type { Connection } from "./kubeconfig.js";

export interface Answer {
  status: number;
  body: Properties;
}

/** An API server that takes a token. The full client takes seconds to load. */
export class Api {
  private readonly server: string;
  private readonly token: string;
  private readonly agent: Agent;
  private readonly groups = new Map<string, Promise<Answer>>();

  constructor({ server, token, authority }: Connection) {
    this.server = server;
    this.token = token;
    this.agent = new Agent({ keepAlive: true, ca: authority });
  }

  send(method: string, path: string, body?: Properties): Promise<Answer> {
    const headers = {
      authorization: `Bearer ${this.token}`,
      ...(body && { "content-type": method === "PATCH" ? "application/apply-patch+yaml" : "application/json" }),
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
