/** usage: main.js FOLDER SCHEMA_FILE, where FOLDER has the certificate and the disks. Routes under /lab are the simulator's own. */
import { once } from "node:events";
import { readFileSync } from "node:fs";
import type { IncomingMessage } from "node:http";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { passes } from "./access.js";
import { ApiError, Cluster, type Fields, NODE, type Params, type Routes } from "./cluster.js";
import { clusterRoutes } from "./cluster-routes.js";
import { NodeNetwork } from "./node-network.js";
import { faultsOf, loadSchema } from "./schema.js";
import { vmRoutes } from "./vm-routes.js";

const [folder = "", schemaFile = ""] = process.argv.slice(2);
const schema = loadSchema(schemaFile);
const tls = { key: readFileSync(join(folder, "key.pem")), cert: readFileSync(join(folder, "cert.pem")) };
/** The limit of pveproxy before version 8.4. */
const BODY_LIMIT = 64 * 1024;

function labRoutes(cluster: Cluster): Routes {
  return {
    "POST /lab/clusters": async () => `https://127.0.0.1:${await serve(0)}`,
    "PUT /lab/faults": ({ params }) => {
      cluster.faults = JSON.parse(`${params.faults}`);
    },
    // What only a shell on the node can do.
    "PUT /lab/layer2": async ({ params: { vmid, protocols } }) => {
      cluster.vm(vmid).firewall.options.layer2_protocols = protocols;
      await cluster.network.loadFirewall();
    },
    "PUT /lab/pending-interfaces": ({ params }) => {
      cluster.hasPendingInterfaces = params.pending === "1";
    },
    "POST /lab/load-firewall": () => cluster.network.loadFirewall(),
    // The real provider uploads a snippet over SSH.
    "POST /lab/snippets": ({ params: { volid = "", data } }) =>
      void cluster.volumes.set(volid, { volid, content: "snippets", data }),
    "GET /lab/state": () => ({
      validates: schema !== undefined,
      vms: Object.fromEntries(cluster.vms),
      volumes: [...cluster.volumes.values()],
      sdn: { pending: cluster.pending, running: cluster.running },
      acl: cluster.acl,
      log: cluster.log,
    }),
  };
}

function callerOf({ tokens }: Cluster, { headers }: IncomingMessage): string | undefined {
  const [, id = "", secret] = /^PVEAPIToken=([^=]+)=(.+)$/.exec(headers.authorization ?? "") ?? [];
  if (secret !== undefined) return tokens.get(id) === secret ? id : undefined;
  return tokens.get(decodeURIComponent(/PVEAuthCookie=([^;]+)/.exec(headers.cookie ?? "")?.[1] ?? ""));
}

async function paramsOf(request: IncomingMessage, url: URL): Promise<{ params: Params; command: string[] }> {
  const body = await text(request);
  if (body.length > BODY_LIMIT && !url.pathname.includes("/lab/")) throw new ApiError("for data too large", 501);
  if (body && request.method === "DELETE") throw new ApiError("Unexpected content for method 'DELETE'", 501);
  const isJson = request.headers["content-type"]?.includes("json");
  const sent: [string, unknown][] = isJson ? Object.entries(JSON.parse(body || "{}")) : [...new URLSearchParams(body)];
  const entries = [...url.searchParams, ...sent].filter(([, value]) => value !== null);
  return {
    params: Object.fromEntries(
      entries.map(([key, value]) => [key, `${typeof value === "boolean" ? Number(value) : value}`]),
    ),
    command: entries.flatMap(([key, value]) => (key === "command" ? (value as string) : [])),
  };
}

async function answer(
  cluster: Cluster,
  routes: [string, RegExp, Routes[string]][],
  request: IncomingMessage,
  extras: Fields,
): Promise<unknown> {
  const url = new URL(`${request.url}`, "https://localhost");
  const line = `${request.method} ${url.pathname.replace("/api2/json", "")}`;
  const { params, command } = await paramsOf(request, url);
  const [key, pattern, handle] = routes.find(([, candidate]) => candidate.test(line)) ?? [];
  if (!key || !handle) throw new ApiError(`Method '${line}' not implemented`, 501);
  for (const [name, value] of Object.entries(pattern?.exec(line)?.groups ?? {}))
    params[name] = decodeURIComponent(value);
  const caller = key === "POST /access/ticket" ? "" : callerOf(cluster, request);
  if (caller === undefined) throw new ApiError("authentication failure", 401);
  if (key.includes(" /lab/")) return handle({ params, command, caller, extras });

  if (schema) {
    const [method = "", path = ""] = key.split(" ");
    const operation = schema[path]?.[method];
    const faults = operation ? faultsOf(operation, params) : ["the schema has no such route"];
    if (faults.length > 0) throw new ApiError(`Parameter verification failed: ${faults.join("; ")}`, 400);
    const check = operation?.permissions?.check;
    if (check && !passes(cluster, caller, check, params)) throw new ApiError(`Permission check failed (${line})`, 403);
  }
  if ((params.node ?? NODE) !== NODE) throw new ApiError(`hostname lookup '${params.node}' failed`);
  if (request.method !== "GET" && !line.includes("/agent/")) cluster.log.push(line);
  const fault = cluster.faults.find(({ match, times = 1 }) => times > 0 && new RegExp(match).test(line));
  if (fault?.times) fault.times--;
  if (fault?.delayMs) await sleep(fault.delayMs);
  const call = { params, command, caller, fault, extras };
  if (!fault?.status) return handle(call);
  if (fault.isCarriedOut) await handle(call);
  throw new ApiError(fault.message ?? "simulated failure", fault.status);
}

let clusters = 0;

/** Each port is a cluster of its own, so that tests can change datacenter settings side by side. */
async function serve(port: number): Promise<number> {
  const cluster = new Cluster(clusters++, folder, (owner) => new NodeNetwork(owner));
  const routes = Object.entries({ ...clusterRoutes(cluster), ...vmRoutes(cluster), ...labRoutes(cluster) }).map(
    ([key, handle]): [string, RegExp, Routes[string]] => [
      key,
      new RegExp(`^${key.replace(/\{(\w+)\}/g, "(?<$1>[^/]+)")}$`),
      handle,
    ],
  );
  const server = createServer(tls, (request, response) => {
    const extras: Fields = {};
    const send = (status: number, message: string, data: unknown = null): void => {
      // Proxmox puts its error message into the status line.
      response.writeHead(status, message.replace(/[^ -~]/g, " "), { "content-type": "application/json" });
      response.end(JSON.stringify({ data, ...extras }));
    };
    answer(cluster, routes, request, extras).then(
      (data) => send(200, "OK", data),
      (error: Error) => send(error instanceof ApiError ? error.status : 500, error.message),
    );
  });
  server.keepAliveTimeout = 60_000;
  await once(server.listen(port, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}

console.log(schema ? "validating requests against the API schema" : `not validating requests: ${schemaFile} is absent`);
await serve(8006);
