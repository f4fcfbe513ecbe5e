import { spawn } from "node:child_process";
import type { IncomingMessage, ServerResponse } from "node:http";
import { buffer } from "node:stream/consumers";

const GIT_PATH = /\.git\/(info\/refs\?service=)?git-(upload|receive)-pack$/;

export const isGitRequest = ({ url = "" }: IncomingMessage): boolean => GIT_PATH.test(url);

/** Git's own server, for fetches and pushes to the repositories in a folder. */
export async function answerGit(folder: string, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const [path, query = ""] = (request.url ?? "").split("?");
  const env = {
    PATH: process.env.PATH,
    GIT_PROJECT_ROOT: folder,
    GIT_HTTP_EXPORT_ALL: "1",
    // Git takes pushes only from a user who has a name.
    REMOTE_USER: "lab",
    PATH_INFO: path,
    QUERY_STRING: query,
    REQUEST_METHOD: request.method,
    CONTENT_TYPE: request.headers["content-type"],
    HTTP_CONTENT_ENCODING: request.headers["content-encoding"],
    GIT_PROTOCOL: `${request.headers["git-protocol"] ?? ""}`,
  };
  const server = spawn("git", ["http-backend"], { env, stdio: ["pipe", "pipe", "inherit"] });
  server.on("error", () => response.destroy());
  request.pipe(server.stdin).on("error", () => {});
  const output = await buffer(server.stdout);
  const headersEnd = output.indexOf("\r\n\r\n");
  for (const line of output.toString("latin1", 0, headersEnd).split("\r\n")) {
    const [name = "", value = ""] = line.split(": ");
    if (name === "Status") response.statusCode = Number.parseInt(value, 10);
    else response.setHeader(name, value);
  }
  response.end(output.subarray(headersEnd + 4));
}
