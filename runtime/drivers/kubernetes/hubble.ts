/** What Cilium saw of a sandbox, from the ring buffer of the agent on its node. */
import type { V1Pod } from "@kubernetes/client-node";
import { at } from "../../../policy-packs/rules/kubernetes/objects.js";
import type { Sandbox } from "../../contract/driver.js";
import type { EgressLog, EgressRequest } from "../../contract/egress.js";
import { sinceCursor } from "../shared/unseen.js";
import { findCilium } from "./cilium.js";
import { type Cluster, CORE } from "./cluster.js";
import { capture } from "./exec.js";

/** Undefined for a flow that is no request of the sandbox's. */
function requestOf(flow: unknown): EgressRequest | undefined {
  const time = String(at(flow, "time"));
  const query = at(flow, "l7.dns.query");
  if (at(flow, "is_reply") === true || at(flow, "l7.type") === "RESPONSE") return undefined;
  if (typeof query === "string") {
    // A resolver tries each search domain as well.
    if (/\.(cluster\.local|internal)\.?$/.test(query)) return undefined;
    const queryType = String([at(flow, "l7.dns.qtypes") ?? "A"].flat()[0]);
    return { time, kind: "dns", name: query.replace(/\.$/, ""), queryType };
  }
  if (at(flow, "verdict") !== "DROPPED") return undefined;
  const host = URL.parse(String(at(flow, "l7.http.url")))?.hostname;
  const name = host ?? String([at(flow, "destination_names") ?? ""].flat()[0] ?? "");
  const port = at(flow, "l4.TCP.destination_port") ?? at(flow, "l4.UDP.destination_port");
  const verdict = host ? "not-listed" : "wrong-port";
  return {
    time,
    kind: "connection",
    name,
    port: port === undefined ? undefined : Number(port),
    verdict: name ? verdict : "no-name",
  };
}

/** `hubble observe --output jsonpb` prints one flow a line. */
export function requestsOfFlows(output: string): EgressRequest[] {
  return output
    .split("\n")
    .filter((line) => line.startsWith("{"))
    .flatMap((line) => requestOf(at(JSON.parse(line), "flow")) ?? []);
}

export async function hubbleLog(
  cluster: Cluster,
  run: string,
  { services }: Sandbox,
  cursor?: string,
): Promise<EgressLog> {
  const cilium = await findCilium(cluster);
  if (cilium?.config?.["enable-hubble"] !== "true") throw new Error("the cluster's Cilium has no Hubble");
  const { namespace } = cilium;
  const requests: EgressRequest[] = [];
  for (const { id, host } of services.filter((service) => service.host)) {
    const query = { labelSelector: "k8s-app=cilium", fieldSelector: `spec.nodeName=${host}` };
    const [agent] = await cluster.list<V1Pod>(`${CORE}/namespaces/${namespace}/pods`, query);
    if (!agent) throw new Error(`the node ${host} has no Cilium agent`);
    const command = [
      "hubble",
      "observe",
      "--all",
      "--output",
      "jsonpb",
      "--from-pod",
      `${run}/${id}`,
      "--type",
      "l7",
      "--type",
      "drop",
    ];
    const { status, stdout, stderr } = await capture(
      cluster,
      { namespace, pod: agent.metadata.name, container: "cilium-agent" },
      command,
    );
    if (status !== 0) throw new Error(`Hubble failed: ${stderr}`);
    requests.push(...requestsOfFlows(stdout));
  }
  return sinceCursor(requests, cursor);
}
