import { appendFileSync, createReadStream, existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import type { IncomingMessage, RequestListener, ServerResponse } from "node:http";
import { dirname, extname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { TLSSocket } from "node:tls";
import { answerGit, isGitRequest } from "./git.js";

export interface SitePaths {
  /** Holds one folder of files for each host name. */
  files: string;
  /** Gets one line of JSON for each request, before the answer is sent. */
  log: string;
}

const CONTENT_TYPES: Record<string, string> = {
  ".html": "text/html",
  ".json": "application/json",
  ".txt": "text/plain",
};
const ZEROS = Buffer.alloc(1 << 20);

/** Answers for every host name. */
export function site(paths: SitePaths): RequestListener {
  return (request, response) => {
    appendFileSync(paths.log, `${JSON.stringify(summarise(request))}\n`);
    answer(paths.files, request, response).catch(() => response.destroy());
  };
}

function summarise({ headers, method, socket, url }: IncomingMessage): Record<string, unknown> {
  return {
    scheme: socket instanceof TLSSocket ? "https" : "http",
    host: headers.host,
    method,
    path: url,
    headers,
    address: socket.localAddress,
    port: socket.localPort,
    client: socket.remoteAddress,
  };
}

async function answer(files: string, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const host = request.headers.host ?? "";
  const path = decodeURIComponent(new URL(request.url ?? "/", "http://site.test").pathname);
  // Joining to the root first resolves every `..`, so that no request leaves the folder.
  const folder = join(files, join("/", host.replace(/:\d+$/, "").toLowerCase()));
  if (isGitRequest(request)) return answerGit(folder, request, response);
  request.resume();

  if (path === "/redirect") {
    response.writeHead(302, { location: request.url?.split(/\?(.*)/)[1] }).end();
    return;
  }
  const size = /^\/bytes\/(\d+)$/.exec(path)?.[1];
  if (size !== undefined) {
    response.writeHead(200, { "content-length": size, "content-type": "application/octet-stream" });
    return pipeline(zeros(Number(size)), response);
  }

  const wanted = join(folder, join("/", path));
  const file = await findFile(wanted);
  if (file) {
    const type = CONTENT_TYPES[extname(file.path)] ?? "application/octet-stream";
    response.writeHead(200, { "content-length": file.size, "content-type": type });
    return pipeline(createReadStream(file.path), response);
  }

  // Package managers try optional files, and need to hear that they are not there.
  if (dirname(path) !== "/" && existsSync(dirname(wanted))) response.statusCode = 404;
  response.setHeader("content-type", "text/plain");
  response.end(`sandfleet-lab host=${host} address=${request.socket.localAddress} port=${request.socket.localPort}\n`);
}

async function findFile(path: string): Promise<{ path: string; size: number } | undefined> {
  const found = await stat(path).catch(() => undefined);
  if (found?.isDirectory()) return findFile(join(path, "index.html"));
  return found && { path, size: found.size };
}

function* zeros(size: number): Generator<Buffer> {
  for (let left = size; left > 0; left -= ZEROS.length) yield ZEROS.subarray(0, left);
}
