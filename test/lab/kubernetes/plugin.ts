/**
 * Stands in for a network plugin for one pod, from that pod's live policies, so that the probes meet a closed network.
 * It shows that they can tell a filter from a broken one. It shows nothing about Cilium or any real plugin.
 */
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { execa } from "execa";
import { onTestFinished } from "vitest";
import { domainsCover } from "../../../core/domains.js";
import { kubectl } from "./cluster.js";

const LAB_ADDRESS = "10.77.0.1";
const CLUSTER_DNS = "10.77.0.2";
/** Where the lab's names under .test resolve. */
const SITE = "203.0.113.10";

const iptables = (...args: string[]) => execa("ip", ["netns", "exec", "node", "iptables", "--wait", ...args]);
const items = async (run: string, kind: string) =>
  JSON.parse(await kubectl("get", kind, "--namespace", run, "--output=json")).items;

/** Drops all that the run's one pod sends, and returns a function that puts a rule before that. */
async function isolate(run: string) {
  const [{ status }] = await items(run, "pods");
  const insert = async (table: string, chain: string, ...rule: string[]) => {
    await iptables("-t", table, "-I", chain, "-s", status.podIP, ...rule);
    onTestFinished(async () => void (await iptables("-t", table, "-D", chain, "-s", status.podIP, ...rule)));
  };
  for (const chain of ["INPUT", "FORWARD"]) await insert("filter", chain, "-j", "DROP");
  return insert;
}

export async function enforcePlainPolicies(run: string) {
  const insert = await isolate(run);
  const rules = (await items(run, "networkpolicies")).flatMap(({ spec }) => spec.egress ?? []);
  for (const { to, ports = [] } of rules) {
    for (const { ipBlock } of to.filter((peer) => peer.ipBlock)) {
      await insert("filter", "FORWARD", "-d", ipBlock.cidr, "-j", "ACCEPT");
      for (const range of ipBlock.except) await insert("filter", "FORWARD", "-d", range, "-j", "DROP");
    }
    for (const { port, protocol } of ports)
      await insert("filter", "INPUT", "-d", CLUSTER_DNS, "-p", protocol, "--dport", `${port}`, "-j", "ACCEPT");
  }
}

/** What a test can break in the stand-in. */
export interface Faults {
  ignoresServerName?: boolean;
  ignoresHost?: boolean;
  proxyIsDown?: boolean;
  refusesEveryLookup?: boolean;
}

function questionOf(query: Buffer) {
  const labels: string[] = [];
  for (let offset = 12; query[offset] > 0; offset += query[offset] + 1)
    labels.push(query.subarray(offset + 1, offset + 1 + query[offset]).toString());
  return labels.join(".").toLowerCase();
}

async function serveDns(isAllowed: (name: string) => boolean) {
  const server = createSocket("udp4", (query, client) => {
    const answer = (reply: Buffer) => server.send(reply, client.port, client.address);
    const noSuchName = Buffer.concat([query.subarray(0, 2), Buffer.of(0x81, 0x83), query.subarray(4)]);
    if (!isAllowed(questionOf(query))) return answer(noSuchName);
    const upstream = createSocket("udp4", (reply) => upstream.close(() => answer(reply)));
    upstream.unref().send(query, 53, CLUSTER_DNS);
  });
  await once(server.bind(0, LAB_ADDRESS), "listening");
  onTestFinished(() => void server.close());
  return server.address().port;
}

/** `admit` sees a connection's first bytes, and ends it if they may not pass. */
async function serveProxy(port: number, admit: (first: Buffer, client: Socket) => boolean) {
  const server = createServer((client) => {
    client
      .on("error", () => {})
      .once("data", (first: Buffer) => {
        if (!admit(first, client)) return;
        const site = connect(port, SITE).on("error", () => client.destroy());
        site.write(first);
        client.pipe(site).pipe(client);
      });
  });
  await once(server.listen(0, LAB_ADDRESS), "listening");
  onTestFinished(() => void server.close());
  return (server.address() as AddressInfo).port;
}

export async function enforceNames(run: string, faults: Faults) {
  const [{ spec }] = await items(run, "ciliumnetworkpolicies");
  const ports = spec.egress.flatMap(({ toPorts = [] }) => toPorts);
  const lookups = ports.flatMap(({ rules }) => rules?.dns ?? []).map(({ matchPattern }) => matchPattern);
  const serverNames: string[] = ports.flatMap((entry) => entry.serverNames ?? []);
  const hosts = ports.flatMap(({ rules }) => rules?.http ?? []).map(({ host }) => new RegExp(host.slice(4), "i"));

  const dns = await serveDns((name) => !faults.refusesEveryLookup && domainsCover(lookups, name));
  const tls = await serveProxy(443, (hello, client) => {
    const isListed = faults.ignoresServerName || serverNames.some((name) => hello.includes(name));
    if (faults.proxyIsDown || !isListed) client.destroy();
    return !client.destroyed;
  });
  const http = await serveProxy(80, (request, client) => {
    const host = /^host: (\S+)/im.exec(`${request}`)?.[1] ?? "";
    const isListed = faults.ignoresHost || hosts.some((expression) => expression.test(host));
    if (faults.proxyIsDown) client.destroy();
    else if (!isListed) client.end("HTTP/1.1 403 Forbidden\r\ncontent-length: 15\r\nserver: envoy\r\n\r\n");
    return isListed && !client.destroyed;
  });

  const insert = await isolate(run);
  const redirects = [
    ["udp", CLUSTER_DNS, 53, dns],
    ["tcp", SITE, 443, tls],
    ["tcp", SITE, 80, http],
  ] as const;
  for (const [protocol, address, port, own] of redirects) {
    const match = ["-p", protocol, "-d", address, "--dport", `${port}`];
    await insert("nat", "PREROUTING", ...match, "-j", "DNAT", "--to", `${LAB_ADDRESS}:${own}`);
    await insert("filter", "FORWARD", "-p", protocol, "-d", LAB_ADDRESS, "--dport", `${own}`, "-j", "ACCEPT");
  }
}
