import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { request } from "node:https";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { InfrastructureError, messageOf } from "../../../core/errors.js";
import { eventually } from "../../system/poll.js";
import { apiToken, type Connection } from "./connection.js";

export type Fields = Readonly<Record<string, string | number | undefined>>;
export type Params = Readonly<Record<string, string | number | string[] | undefined>>;
type Method = "GET" | "POST" | "PUT" | "DELETE";

interface Answer {
  data?: unknown;
  errors?: unknown;
  changes?: unknown;
}

const REQUEST_MS = 60_000;
/** A backup of a large disk is the longest task. */
const TASK_SECONDS = 6 * 3600;
const MOST_TRIES = 4;
const DOCTOR = "Run `sandfleet doctor ENV`.";
const FIXES: Record<number, string> = {
  401: "Check PROXMOX_VE_API_TOKEN.",
  403: "Use the token that `sandfleet platform up ENV` creates for these settings.",
};

export class ApiError extends InfrastructureError {
  constructor(
    readonly status: number,
    message: string,
    fix = FIXES[status] ?? DOCTOR,
  ) {
    super({ message, fix });
  }
}

/** For `catch`. Proxmox answers 500, not 404, for most things that do not exist. */
export function unlessGone(error: unknown): undefined {
  if (error instanceof ApiError && /does not exist|no such/i.test(error.message)) return undefined;
  throw error;
}

/** The API is near, and most of what it does takes under a second. */
export const API_PACE = { firstPauseMs: 20, longestPauseMs: 1000 };

export class Api {
  /** pveproxy has three workers. */
  private readonly limit = pLimit(6);

  constructor(
    readonly connection: Connection,
    readonly node: string,
  ) {}

  private async send(method: Method, path: string, params: Params): Promise<Answer> {
    const { endpoint, ca, isPinned } = this.connection;
    const given = Object.entries(params).filter(([, value]) => value !== undefined);
    const body = method === "POST" || method === "PUT" ? JSON.stringify(Object.fromEntries(given)) : undefined;
    const url = new URL(`/api2/json${path}`, endpoint);
    if (body === undefined) for (const [key, value] of given) url.searchParams.set(key, `${value}`);
    const headers = { authorization: `PVEAPIToken=${apiToken()}`, ...(body && { "content-type": "application/json" }) };

    let response: IncomingMessage;
    let answer: string;
    try {
      const options = {
        method,
        headers,
        ca,
        allowPartialTrustChain: isPinned,
        signal: AbortSignal.timeout(REQUEST_MS),
      };
      const sent = request(url, options).end(body);
      [response] = await once(sent, "response");
      sent.on("error", () => {});
      answer = await text(response);
    } catch (error) {
      const isTrust = /CERT|SIGNATURE/.test(`${(error as NodeJS.ErrnoException).code}`);
      const fix = isTrust
        ? "Use a name that the certificate has, and set `proxmox.caFile` or `proxmox.fingerprint`."
        : "Check the address, and that this machine is in `proxmox.management`.";
      throw new ApiError(
        isTrust ? 495 : 599,
        `cannot ${isTrust ? "trust" : "reach"} ${endpoint}: ${messageOf(error)}`,
        fix,
      );
    }
    const { statusCode = 0, statusMessage } = response;
    const { data, errors, changes } = parsed(answer);
    if (statusCode === 200 && data !== undefined) return { data, changes };
    const details = errors ? ` ${JSON.stringify(errors)}` : "";
    throw new ApiError(statusCode, `${method} ${path}: ${statusCode} ${statusMessage}${details}`);
  }

  async call<Result = unknown>(method: Method, path: string, params: Params = {}): Promise<Result> {
    return (await this.limit(() => this.send(method, path, params))).data as Result;
  }

  /** Whether someone has edited a node's interfaces and not applied that. */
  async hasPendingInterfaces(node: string): Promise<boolean> {
    return Boolean((await this.limit(() => this.send("GET", `/nodes/${node}/network`, {}))).changes);
  }

  /** Only reads are repeated: a write that timed out may have happened. */
  async get<Result = Fields>(path: string, params?: Params): Promise<Result> {
    for (let tries = 1; ; tries++) {
      try {
        return await this.call("GET", path, params);
      } catch (error) {
        if (!(error instanceof ApiError) || error.status < 502 || tries === MOST_TRIES) throw error;
        await sleep(tries * 250);
      }
    }
  }

  list(path: string, params?: Params): Promise<Fields[]> {
    return this.get(path, params);
  }

  /** The request only starts a worker. Whether that succeeded is in its exit status. */
  async task(method: Method, path: string, params?: Params, signal?: AbortSignal): Promise<void> {
    const upid = await this.call(method, path, params);
    if (typeof upid !== "string") return;
    const [, node, , , , type, id] = upid.split(":");
    const task = `the task ${type}${id ? ` of VM ${id}` : ""}`;
    const fix = "See the task's log in Proxmox.";
    const { exitstatus } = await eventually(
      { ...API_PACE, what: task, seconds: TASK_SECONDS, fix, signal },
      async () => {
        const state = await this.get(`/nodes/${node}/tasks/${encodeURIComponent(upid)}/status`);
        return state.status === "stopped" ? state : undefined;
      },
    );
    if (!/^(OK|WARNINGS: \d+)$/.test(`${exitstatus}`)) throw new ApiError(500, `${task} failed: ${exitstatus}`, fix);
  }
}

function parsed(answer: string): Answer {
  try {
    return JSON.parse(answer) ?? {};
  } catch {
    return {};
  }
}
