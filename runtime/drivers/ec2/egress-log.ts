/** What a sandbox asked for at N1: names from the resolver's query log, and connections from the gateway's. */
import { gunzipSync } from "node:zlib";
import { CloudWatchLogs, paginateFilterLogEvents } from "@aws-sdk/client-cloudwatch-logs";
import { GATEWAY_LOG, logGroupName } from "../../../core/backends/ec2/names.js";
import { MIB } from "../../../core/quantities.js";
import type { EgressRequest } from "../../contract/egress.js";
import { allItems, type Cloud } from "./cloud.js";
import { invoke } from "./run-command.js";

/** SSM returns 24,000 characters inline. The gateway's subnet has no S3 endpoint, so its agent cannot write there. */
const PIECE_CHARACTERS = 23_000;
const MOST_LOG_BYTES = 256 * MIB;

/** Prints the log's length, and a piece of one client's lines as packed text. A `length` that is given makes every piece of the same text. */
function pieceScript(address: string, offset: number, length?: number): string {
  return `length=${length ?? `$(wc -c <${GATEWAY_LOG})`} || exit
echo "$length"
head -c "$length" ${GATEWAY_LOG} | grep -aF '"client":"${address}"' |
  gzip -n | base64 -w0 | cut -c ${offset + 1}-${offset + PIECE_CHARACTERS}`;
}

export async function connectionLines(cloud: Cloud, gateway: string, address: string): Promise<string[]> {
  let length: number | undefined;
  let packed = "";
  let isWhole = false;
  while (!isWhole) {
    const answer = await invoke(cloud, gateway, pieceScript(address, packed.length, length), { seconds: 120 });
    const [printedLength = "", piece = ""] = answer.split("\n");
    packed += piece;
    if (!/^\d+$/.test(printedLength) || packed === "") throw new Error("the gateway's log could not be read");
    length = Number(printedLength);
    isWhole = piece.length < PIECE_CHARACTERS;
  }
  const text = gunzipSync(Buffer.from(packed, "base64"), { maxOutputLength: MOST_LOG_BYTES }).toString();
  return text.split("\n").filter(Boolean);
}

interface Query {
  query_timestamp?: string;
  query_name?: string;
  query_type?: string;
  srcids?: { instance?: string };
  firewall_rule_action?: string;
}

/** The blocked queries of these instances. Allowed names are "blocked" too, towards the gateway. */
export async function blockedQueries(cloud: Cloud, run: string, instances: string[]): Promise<EgressRequest[]> {
  const logs = cloud.client(CloudWatchLogs);
  const queries: EgressRequest[] = [];
  for (const instance of instances) {
    const request = { logGroupName: logGroupName(run, "queries"), filterPattern: `"${instance}"` };
    const events = await allItems(paginateFilterLogEvents({ client: logs }, request), "events");
    for (const { message = "" } of events.filter((event) => event.message?.startsWith("{"))) {
      const query: Query = JSON.parse(message);
      const name = query.query_name?.replace(/\.$/, "").replace(/\s/g, "_") ?? "";
      // A resolver tries the VPC's search domain after each refusal.
      if (
        query.srcids?.instance !== instance ||
        query.firewall_rule_action !== "BLOCK" ||
        /\.(ec2|compute)\.internal$/.test(name)
      )
        continue;
      queries.push({ time: `${query.query_timestamp}`, kind: "dns", name, queryType: query.query_type });
    }
  }
  return queries;
}
