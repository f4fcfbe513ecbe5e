import { once } from "node:events";
import { readFileSync } from "node:fs";
import type { IncomingMessage } from "node:http";
import { request } from "node:https";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

/** The plugin's client. Like the real provider, it takes its token from the environment and its CA from SSL_CERT_FILE. */
export class Client {
  constructor(
    private readonly endpoint = process.env.PROXMOX_VE_ENDPOINT,
    private readonly token = process.env.PROXMOX_VE_API_TOKEN,
  ) {}

  async call<Result>(method: string, path: string, params: object = {}): Promise<Result> {
    const given = Object.entries(params).filter(([, value]) => value !== undefined && value !== null);
    const form = new URLSearchParams(
      given.map(([key, value]) => [key, `${typeof value === "boolean" ? Number(value) : value}`]),
    );
    const hasBody = method === "POST" || method === "PUT";
    const sent = request(new URL(`/api2/json${path}${hasBody ? "" : `?${form}`}`, this.endpoint), {
      method,
      ca: process.env.SSL_CERT_FILE && readFileSync(process.env.SSL_CERT_FILE),
      headers: { authorization: `PVEAPIToken=${this.token}` },
    }).end(hasBody ? `${form}` : undefined);
    const [response] = (await once(sent, "response")) as [IncomingMessage];
    const { data } = (await json(response)) as { data: Result };
    if (response.statusCode !== 200)
      throw new Error(`received an HTTP ${response.statusCode} response - Reason: ${response.statusMessage}`);
    return data;
  }

  async task(method: string, path: string, params?: object): Promise<void> {
    const upid = await this.call<string>(method, path, params);
    for (;;) {
      await sleep(40);
      const { exitstatus } = await this.call<{ exitstatus?: string }>(
        "GET",
        `/nodes/${upid.split(":")[1]}/tasks/${encodeURIComponent(upid)}/status`,
      );
      if (exitstatus === "OK") return;
      if (exitstatus) throw new Error(`task "${upid}" failed to complete with exit code: ${exitstatus}`);
    }
  }
}
