import type { Readable } from "node:stream";
import type Dockerode from "dockerode";
import type { HostPlacement } from "../../../components/docker/placement.js";
import { InfrastructureError, messageOf, SandfleetError } from "../../../core/errors.js";
import { LABELS } from "../../../core/ownership.js";

export function statusOf(error: unknown): number | undefined {
  return (error as { statusCode?: number } | undefined)?.statusCode;
}

/** For `catch`: passes over answers that mean the work is done already, such as 404 for what was to be removed. */
export function unless(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (!statuses.includes(statusOf(error) ?? 0)) throw error;
    return undefined;
  };
}

/** The list filter for what one run owns. */
export function ownedBy(run: string): { filters: { label: string[] } } {
  return { filters: { label: [`${LABELS.run}=${run}`] } };
}

/** One Docker daemon, whose failures are told in the user's terms. */
export class Daemon {
  constructor(
    readonly host: HostPlacement,
    private readonly client: Dockerode,
  ) {}

  async call<Result>(request: (docker: Dockerode) => Promise<Result>): Promise<Result> {
    try {
      return await request(this.client);
    } catch (error) {
      throw this.explain(error);
    }
  }

  private explain(error: unknown): unknown {
    const { code, name } = error as NodeJS.ErrnoException;
    const { url } = this.host;
    if (error instanceof SandfleetError || name === "AbortError") return error;
    if (statusOf(error) !== undefined) {
      const message = messageOf(error)
        .replace(/^\(HTTP code \d+\) .*? - /, "")
        .trim();
      return new InfrastructureError({
        message: `Docker at ${url}: ${message}`,
        fix: "See the daemon's log, or run `sandfleet doctor`.",
      });
    }
    if (code === "EACCES" && url.startsWith("unix:")) {
      return new InfrastructureError({
        message: `you may not use the Docker daemon at ${url}`,
        fix: "Join the `docker` group, or set DOCKER_HOST.",
      });
    }
    const isConnection =
      messageOf(error).startsWith("ssh: ") ||
      /^E(CONN|NOENT|PIPE|HOST|NET|TIMEDOUT|NOTFOUND|AI_|PROTO)|CERT|SSL|TLS/.test(code ?? "");
    if (!isConnection) return error;
    return new InfrastructureError({
      message: `the Docker daemon at ${url} does not answer (${code ?? messageOf(error)})`,
      fix: "Start Docker, or point DOCKER_HOST or `docker.hosts` at a daemon that runs.",
    });
  }
}

/** Splits Docker's framed output: a stream number, three zeros and a length before each chunk. */
export async function* frames(
  stream: AsyncIterable<Buffer> | Readable,
): AsyncGenerator<{ isError: boolean; data: Buffer }> {
  let pending: Buffer = Buffer.alloc(0);
  for await (const chunk of stream) {
    pending = pending.length === 0 ? chunk : Buffer.concat([pending, chunk]);
    while (pending.length >= 8 && pending.length >= 8 + pending.readUInt32BE(4)) {
      const end = 8 + pending.readUInt32BE(4);
      yield { isError: pending[0] !== 1, data: pending.subarray(8, end) };
      pending = pending.subarray(end);
    }
  }
  if (pending.length > 0) throw new Error("the daemon's output broke off");
}
