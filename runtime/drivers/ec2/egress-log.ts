/** What a sandbox asked for at N1: names from the resolver's query log, and connections from the gateway's. */
import { gunzipSync } from "node:zlib";
import { CloudWatchLogs } from "@aws-sdk/client-cloudwatch-logs";
import { GATEWAY_LOG, logGroupName } from "../../../core/backends/ec2/names.js";
import { MIB } from "../../../core/quantities.js";
import type { EgressRequest } from "../../contract/egress.js";
import { type Cloud, everyPage } from "./cloud.js";
import { invoke } from "./run-command.js";

/** SSM returns 24,000 characters inline. The gateway's subnet has no S3 endpoint, so its agent cannot write there. */
const PIECE_CHARACTERS = 23_000;

export async function connectionLines(cloud: Cloud, gateway: string, address: string): Promise<string[]> {
  const ask = async (script: string): Promise<string> =>
    (await invoke(cloud, gateway, script, { seconds: 120 })).stdout.trim();
  let size = `$(wc -c <${GATEWAY_LOG})`;
  let packed = "";
  for (let piece = ""; packed === "" || piece.length === PIECE_CHARACTERS; packed += piece) {
    const range = `${packed.length + 1}-${packed.length + PIECE_CHARACTERS}`;
    const own = `head -c "$size" ${GATEWAY_LOG} | grep -aF '"client":"${address}"}' | gzip -n | base64 -w0`;
    // The length is fixed by the first answer, so that every piece is of the same text.
    [size = "", piece = ""] = (await ask(`size=${size} || exit; printf '%s ' "$size"; ${own} | cut -c ${range}`)).split(
      " ",
    );
    if (!/^\d+$/.test(size) || packed + piece === "") throw new Error("the gateway's log could not be read");
  }
  return `${gunzipSync(Buffer.from(packed, "base64"), { maxOutputLength: 256 * MIB })}`.split("\n").filter(Boolean);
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
    const events = await everyPage(
      async ({ NextToken }) => {
        const { events, nextToken } = await logs.filterLogEvents({ ...request, nextToken: NextToken });
        return { events, NextToken: nextToken };
      },
      (page) => page.events,
    );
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
