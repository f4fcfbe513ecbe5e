/** A direct connection to a Docker daemon, for what the Pulumi provider cannot do. */
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { Agent } from "node:http";
import { createRequire } from "node:module";
import { homedir } from "node:os";
import { join } from "node:path";
import { Duplex } from "node:stream";
import type Dockerode from "dockerode";
import { InputError } from "../../core/errors.js";

export interface Endpoint {
  url: string;
  certPath?: string;
}

const configFolder = (): string => process.env.DOCKER_CONFIG || join(homedir(), ".docker");

function readJson(file: string): Record<string, unknown> | undefined {
  try {
    return JSON.parse(readFileSync(file, "utf8"));
  } catch {
    return undefined;
  }
}

/** The daemon that the `docker` command would use: DOCKER_HOST, then the current context, then the usual socket. */
export function defaultEndpoint(): Endpoint {
  const { DOCKER_HOST, DOCKER_CERT_PATH, DOCKER_TLS_VERIFY, DOCKER_CONTEXT } = process.env;
  if (DOCKER_HOST) {
    const certPath = DOCKER_CERT_PATH || (DOCKER_TLS_VERIFY ? configFolder() : undefined);
    return { url: DOCKER_HOST, certPath: DOCKER_HOST.startsWith("tcp:") ? certPath : undefined };
  }
  const context = DOCKER_CONTEXT || readJson(join(configFolder(), "config.json"))?.currentContext;
  if (typeof context !== "string" || context === "" || context === "default")
    return { url: "unix:///var/run/docker.sock" };

  const id = createHash("sha256").update(context).digest("hex");
  const meta = readJson(join(configFolder(), "contexts", "meta", id, "meta.json"));
  const url = (meta?.Endpoints as { docker?: { Host?: string } } | undefined)?.docker?.Host;
  if (!url)
    throw new InputError({ message: `the Docker context "${context}" does not exist`, fix: "Set DOCKER_HOST." });
  return { url, certPath: url.startsWith("tcp:") ? join(configFolder(), "contexts", "tls", id, "docker") : undefined };
}

/** Goes through the `ssh` command as Docker itself does, so that the user's configuration and known hosts apply. */
class SshAgent extends Agent {
  constructor(private readonly target: URL) {
    super({ keepAlive: true });
  }

  override createConnection(): Duplex {
    const { username, port, hostname } = this.target;
    const options = [...(username ? ["-l", decodeURIComponent(username)] : []), ...(port ? ["-p", port] : [])];
    const command = ["--", hostname.replace(/^\[|\]$/g, ""), "docker", "system", "dial-stdio"];
    // Detached, so that Ctrl-C does not cut the connection that the snapshot needs.
    const ssh = spawn("ssh", ["-o", "BatchMode=yes", "-o", "ConnectTimeout=30", ...options, ...command], {
      detached: true,
    });

    let complaint = "";
    ssh.stderr.on("data", (chunk) => {
      complaint = `${complaint}${chunk}`.slice(-500);
    });
    const connection = new Duplex({
      read: () => ssh.stdout.resume(),
      write: (chunk, _encoding, done) => ssh.stdin.write(chunk, () => done()),
      final: (done) => ssh.stdin.end(done),
      destroy(error, done) {
        ssh.kill();
        done(error);
      },
    });
    ssh.stdout.on("data", (chunk) => connection.push(chunk) || ssh.stdout.pause());
    ssh.stdin.on("error", () => {});
    ssh.on("error", (error) => connection.destroy(error));
    ssh.on("close", (status) =>
      status ? connection.destroy(new Error(`ssh: ${complaint.trim()}`)) : connection.push(null),
    );

    // The agent parks an idle connection with these calls; a parked one must not keep the process alive.
    const handles = [ssh, ssh.stdin, ssh.stdout, ssh.stderr] as unknown as NodeJS.RefCounted[];
    const nothing = (): void => {};
    return Object.assign(connection, {
      ref: () => handles.map((handle) => handle.ref()),
      unref: () => handles.map((handle) => handle.unref()),
      setKeepAlive: nothing,
      setTimeout: nothing,
      setNoDelay: nothing,
    });
  }
}

function readCertificates(certPath: string): { ca: Buffer; cert: Buffer; key: Buffer } {
  const read = (name: string): Buffer => {
    try {
      return readFileSync(join(certPath, name));
    } catch {
      const fix = "Point `certPath` at the folder with ca.pem, cert.pem and key.pem.";
      throw new InputError({ file: join(certPath, name), message: "the file cannot be read", fix });
    }
  };
  return { ca: read("ca.pem"), cert: read("cert.pem"), key: read("key.pem") };
}

export function connect({ url, certPath }: Endpoint): Dockerode {
  // Loaded only now: it brings in ssh2, whose WebAssembly reserves gigabytes of address space, and a plan needs neither.
  const Client: typeof Dockerode = createRequire(import.meta.url)("dockerode");
  // The client fills whatever is not given from DOCKER_HOST and its companions.
  const unset = {
    socketPath: undefined,
    host: undefined,
    port: undefined,
    ca: undefined,
    cert: undefined,
    key: undefined,
  };
  if (url.startsWith("unix://"))
    return new Client({ ...unset, protocol: "http", socketPath: url.slice("unix://".length) });

  const target = URL.parse(url);
  if (target?.protocol === "ssh:") {
    const options = {
      ...unset,
      protocol: "http",
      host: "docker.invalid",
      port: 80,
      agent: new SshAgent(target),
    } as const;
    return new Client(options);
  }
  if (target?.protocol === "tcp:" && certPath) {
    const address = { host: target.hostname, port: target.port || 2376 };
    return new Client({ ...unset, protocol: "https", ...address, ...readCertificates(certPath) });
  }
  throw new InputError({
    message: `${url} is not a Docker daemon address that can be used safely`,
    fix: "Use unix://, ssh://, or tcp:// with a client certificate (DOCKER_CERT_PATH or `certPath`).",
  });
}
