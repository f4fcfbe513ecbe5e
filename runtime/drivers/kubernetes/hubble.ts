/** What Cilium saw of a sandbox, from the ring buffer of the agent on its node. */
import type { V1Pod } from "@kubernetes/client-node";
import { at } from "../../../policy-packs/rules/kubernetes/objects.js";
import type { Sandbox } from "../../contract/driver.js";
import type { EgressLog, EgressRequest } from "../../contract/egress.js";
import { sinceCursor } from "../shared/unseen.js";
import { findCilium } from "./cilium.js";
import { type Cluster, CORE, type Named } from "./cluster.js";
import { type ContainerAddress, capture } from "./exec.js";
import { isProbeTraffic, type ProbeTime, type ProbeTimes } from "./probe-times.js";

const CLUSTER_DOMAIN = ".cluster.local";

/** `hubble observe --output jsonpb` prints one flow a line. */
function flowsIn(output: string): unknown[] {
  return output
    .split("\n")
    .filter((line) => line.startsWith("{"))
    .flatMap((line) => at(JSON.parse(line), "flow") ?? []);
}

function queryOf(flow: unknown): string | undefined {
  const query = at(flow, "l7.dns.query");
  return typeof query === "string" ? query.toLowerCase().replace(/\.$/, "") : undefined;
}

/**
 * A resolver tries a name under the cluster's domains, and then under the node's, which on the clouds end in `.internal`.
 * So such a name is only a search if its start was tried under the cluster's too.
 */
function isSearch(query: string, triedInCluster: ReadonlySet<string>): boolean {
  if (query.endsWith(CLUSTER_DOMAIN)) return true;
  if (!query.endsWith(".internal") || query === "metadata.google.internal") return false;
  const labels = query.split(".");
  return labels.some((_, length) => triedInCluster.has(labels.slice(0, length).join(".") + CLUSTER_DOMAIN));
}

function connectionOf(flow: unknown, probes: ProbeTime[]): EgressRequest {
  const time = String(at(flow, "time"));
  const host = URL.parse(String(at(flow, "l7.http.url")))?.hostname;
  const [knownName] = [at(flow, "destination_names") ?? []].flat().map(String);
  const address = String(at(flow, "IP.destination") ?? "");
  const written = at(flow, "l4.TCP.destination_port") ?? at(flow, "l4.UDP.destination_port");
  const port = written === undefined ? undefined : Number(written);
  const verdict = host ? "not-listed" : knownName ? "wrong-port" : "no-name";
  const isProbe = isProbeTraffic(probes, time, { name: host, address, port });
  return {
    time,
    kind: "connection",
    name: host ?? knownName ?? address,
    port,
    verdict,
    ...(isProbe && { probe: true }),
  };
}

/** Hubble's `--from-pod` matches the start of a name, so the flows of other pods may be among these. */
export function requestsOfFlows(output: string, pod: string, probes: ProbeTime[] = []): EgressRequest[] {
  const flows = flowsIn(output).filter(
    (flow) =>
      at(flow, "source.pod_name") === pod && at(flow, "is_reply") !== true && at(flow, "l7.type") !== "RESPONSE",
  );
  const queries = new Set(flows.flatMap((flow) => queryOf(flow) ?? []));
  return flows.flatMap((flow): EgressRequest[] => {
    const name = queryOf(flow);
    if (name === undefined) return at(flow, "verdict") === "DROPPED" ? [connectionOf(flow, probes)] : [];
    if (isSearch(name, queries)) return [];
    const time = String(at(flow, "time"));
    const queryType = String([at(flow, "l7.dns.qtypes") ?? "A"].flat()[0]);
    return [{ time, kind: "dns", name, queryType, ...(isProbeTraffic(probes, time, { name }) && { probe: true }) }];
  });
}

/** The buffer holds the flows of a whole node, so a busy one forgets sooner. */
export function gapIn(oldestOutput: string, neededFrom: string): string[] {
  const oldest = at(flowsIn(oldestOutput)[0], "time");
  if (typeof oldest === "string" && Date.parse(oldest) <= Date.parse(neededFrom)) return [];
  return [`Hubble no longer has the flows from ${neededFrom} on, since its buffer filled or its agent restarted`];
}

async function agentOn(cluster: Cluster, namespace: string, node: string): Promise<ContainerAddress> {
  const query = { labelSelector: "k8s-app=cilium", fieldSelector: `spec.nodeName=${node}` };
  const [agent] = await cluster.list<V1Pod>(`${CORE}/namespaces/${namespace}/pods`, query);
  if (!agent) throw new Error(`the node ${node} has no Cilium agent`);
  return { namespace, pod: agent.metadata.name, container: "cilium-agent" };
}

async function observe(cluster: Cluster, agent: ContainerAddress, ...flags: string[]): Promise<string> {
  const { status, stdout, stderr } = await capture(cluster, agent, [
    "hubble",
    "observe",
    "--output",
    "jsonpb",
    ...flags,
  ]);
  if (status !== 0) throw new Error(`Hubble failed: ${stderr}`);
  return stdout;
}

interface Cursor {
  /** When the earlier read began. */
  time?: string;
  seen?: string;
}

export async function hubbleLog(
  { cluster, run, probeTimes }: { cluster: Cluster; run: string; probeTimes: ProbeTimes },
  { services }: Sandbox,
  cursor?: string,
): Promise<EgressLog> {
  const cilium = await findCilium(cluster);
  if (cilium?.config?.["enable-hubble"] !== "true") throw new Error("the cluster's Cilium has no Hubble");
  const earlier: Cursor = cursor === undefined ? {} : JSON.parse(cursor);
  const time = new Date().toISOString();
  const requests: EgressRequest[] = [];
  const gaps = new Set<string>();
  for (const { id, host } of services) {
    if (!host) continue;
    const agent = await agentOn(cluster, cilium.namespace, host);
    const flows = await observe(
      cluster,
      agent,
      "--all",
      "--from-pod",
      `${run}/${id}`,
      "--type",
      "l7",
      "--type",
      "drop",
    );
    requests.push(...requestsOfFlows(flows, id, probeTimes.of(id)));

    const pod = earlier.time ? undefined : await cluster.find<V1Pod & Named>(`${CORE}/namespaces/${run}/pods/${id}`);
    const neededFrom = earlier.time ?? new Date(pod?.status?.startTime ?? 0).toISOString();
    for (const gap of gapIn(await observe(cluster, agent, "--first", "1"), neededFrom)) gaps.add(gap);
  }
  const log = sinceCursor(requests, earlier.seen, [...gaps]);
  return { ...log, cursor: JSON.stringify({ time, seen: log.cursor } satisfies Cursor) };
}
