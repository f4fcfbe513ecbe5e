/** What Cilium saw of a sandbox, from the ring buffer of the agent on its node. */
import type { V1Pod } from "@kubernetes/client-node";
import { at } from "../../../policy-packs/rules/kubernetes/objects.js";
import type { Sandbox } from "../../contract/driver.js";
import { findCilium } from "./checkup.js";
import { type Cluster, CORE } from "./cluster.js";
import { capture } from "./exec.js";

/** A flow as a line of a gateway's log; undefined for one that says nothing of a name. */
function lineOf(flow: unknown): string | undefined {
  const [time, query, verdict] = [at(flow, "time"), at(flow, "l7.dns.query"), at(flow, "verdict")];
  if (at(flow, "is_reply") === true || at(flow, "l7.type") === "RESPONSE") return undefined;
  if (typeof query === "string") {
    // A resolver tries each search domain as well.
    if (/\.(cluster\.local|internal)\.?$/.test(query)) return undefined;
    return `${String(time)} dnsmasq: query[${[at(flow, "l7.dns.qtypes") ?? "A"].flat()[0]}] ${query.replace(/\.$/, "")} from pod`;
  }
  if (verdict !== "DROPPED") return undefined;
  const host = URL.parse(String(at(flow, "l7.http.url")))?.hostname;
  const name = host ?? [at(flow, "destination_names") ?? ""].flat()[0];
  const port = at(flow, "l4.TCP.destination_port") ?? at(flow, "l4.UDP.destination_port");
  return `${String(time)} ${JSON.stringify({ name, port, verdict: host ? "not-listed" : "wrong-port" })}`;
}

/** `hubble observe --output jsonpb` prints one flow a line. */
export function linesOfFlows(output: string): string[] {
  return output
    .split("\n")
    .filter((line) => line.startsWith("{"))
    .flatMap((line) => lineOf(at(JSON.parse(line), "flow")) ?? []);
}

export async function hubbleLog(
  cluster: Cluster,
  run: string,
  { services }: Sandbox,
): Promise<string[] | { unavailable: string }> {
  const cilium = await findCilium(cluster);
  if (cilium?.config?.["enable-hubble"] !== "true") return { unavailable: "the cluster's Cilium has no Hubble" };
  const { namespace } = cilium;
  const lines: string[] = [];
  for (const { id, host } of services.filter((service) => service.host)) {
    const query = { labelSelector: "k8s-app=cilium", fieldSelector: `spec.nodeName=${host}` };
    const [agent] = await cluster.list<V1Pod>(`${CORE}/namespaces/${namespace}/pods`, query);
    if (!agent) return { unavailable: `the node ${host} has no Cilium agent` };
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
    if (status !== 0) return { unavailable: `Hubble failed: ${stderr}` };
    lines.push(...linesOfFlows(stdout));
  }
  return lines;
}
