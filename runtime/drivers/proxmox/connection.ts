/** Where the API is, how its certificate is trusted, and the token. Nothing is sent before the certificate is accepted. */
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { connect } from "node:tls";
import { isEndpoint, settingsOf } from "../../../core/backends/proxmox/index.js";
import { InfrastructureError, InputError, messageOf } from "../../../core/errors.js";
import type { RunContext } from "../../contract/driver.js";
import { homePath, privateFolder, readIfPresent } from "../../system/home.js";

export interface Connection {
  endpoint: string;
  /** PEM. Undefined for Node's own authorities. */
  ca?: string;
  /** `ca` is the server's own certificate. */
  isPinned?: boolean;
}

const endpointFile = ({ workFolder }: RunContext): string => join(workFolder, "proxmox-endpoint");

export function endpointOf(context: RunContext): string {
  const endpoint =
    context.places?.[0]?.address ??
    readIfPresent(endpointFile(context)) ??
    settingsOf(context.environment).endpoint ??
    process.env.PROXMOX_VE_ENDPOINT;
  if (endpoint && isEndpoint(endpoint)) return endpoint;
  throw new InputError({
    message: `the Proxmox API's address is ${endpoint ? "not of the form https://host:port" : "not set"}`,
    fix: "Set `proxmox.endpoint` or PROXMOX_VE_ENDPOINT to https://host:8006.",
  });
}

/** A later change of the variable must not send the run's snapshot to a cluster that has none of its VMs. */
export function rememberEndpoint(context: RunContext, endpoint: string): void {
  privateFolder(context.workFolder);
  writeFileSync(endpointFile(context), endpoint);
}

export function apiToken(): string {
  const token = process.env.PROXMOX_VE_API_TOKEN;
  if (token && /^[!-~]+@[!-~]+![!-~]+=[!-~]+$/.test(token)) return token;
  throw new InputError({
    message: `PROXMOX_VE_API_TOKEN is ${token ? "not of the form user@realm!name=secret" : "not set"}`,
    fix: "Export the `apiToken` output of the platform stack (docs/proxmox.md).",
  });
}

async function pinnedCertificate(endpoint: string, fingerprint: string): Promise<string> {
  const { hostname, port } = new URL(endpoint);
  const socket = connect({
    host: hostname.replace(/^\[|\]$/g, ""),
    port: Number(port || 443),
    rejectUnauthorized: false,
  });
  try {
    await once(socket, "secureConnect", { signal: AbortSignal.timeout(30_000) }).catch((error: unknown) => {
      throw new InfrastructureError({
        message: `cannot reach ${endpoint}: ${messageOf(error)}`,
        fix: "Check the address.",
      });
    });
    const certificate = socket.getPeerX509Certificate();
    if (certificate?.fingerprint256 === fingerprint.toUpperCase()) return certificate.toString();
    throw new InfrastructureError({
      message: `${endpoint} has a certificate with another fingerprint, ${certificate?.fingerprint256}`,
      fix: "If the node itself shows that fingerprint, put it in `proxmox.fingerprint`.",
    });
  } finally {
    socket.destroy();
  }
}

export async function openConnection(context: RunContext): Promise<Connection> {
  const { caFile, fingerprint } = settingsOf(context.environment);
  const endpoint = endpointOf(context);
  if (fingerprint) return { endpoint, ca: await pinnedCertificate(endpoint, fingerprint), isPinned: true };
  const file = caFile === undefined ? process.env.SSL_CERT_FILE : resolve(context.environment.folder, caFile);
  try {
    return { endpoint, ca: file ? readFileSync(file, "utf8") : undefined };
  } catch (error) {
    throw new InputError({
      file,
      message: `the CA cannot be read: ${messageOf(error)}`,
      fix: "Copy /etc/pve/pve-root-ca.pem from a node.",
    });
  }
}

/** For programs that take an authority only as a file. */
export function trustFile({ endpoint, ca }: Connection): string | undefined {
  if (ca === undefined) return undefined;
  const file = join(privateFolder(homePath("proxmox")), `${new URL(endpoint).host.replace(/\W/g, "_")}.pem`);
  if (readIfPresent(file) !== ca) writeFileSync(file, ca);
  return file;
}
