/** How a sandbox's clients come to trust the run's authority, beside everything that they trusted before. */

import { rootCertificates } from "node:tls";
import { pemCertificates } from "../../core/certificates.js";
import { TRUST_FOLDER } from "../../core/inspection.js";

/** Each of these replaces its client's own list, except Node's, which adds to it. */
const BUNDLE_VARIABLES = [
  "AWS_CA_BUNDLE",
  "CARGO_HTTP_CAINFO",
  "CURL_CA_BUNDLE",
  "GIT_SSL_CAINFO",
  "NODE_EXTRA_CA_CERTS",
  "NPM_CONFIG_CAFILE",
  "PIP_CERT",
  "REQUESTS_CA_BUNDLE",
  "SSL_CERT_FILE",
];

/** Debian and Alpine, Red Hat, SUSE, and conda. */
export const SYSTEM_BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/opt/conda/ssl/cacert.pem",
];

/** Where pip, git and npm may be told of another bundle. */
const CLIENT_SETTINGS = [
  "/etc/pip.conf",
  "/root/.pip/pip.conf",
  "/root/.config/pip/pip.conf",
  "/etc/gitconfig",
  "/root/.gitconfig",
  "/etc/npmrc",
  "/usr/local/etc/npmrc",
  "/root/.npmrc",
];
const BUNDLE_SETTING = /^[ \t]*(?:cert|cafile|sslCAInfo)[ \t]*[=:][ \t]*"?(\/[^"\r\n]*?)"?[ \t]*\r?$/gim;

const bundleOf = (service: string): string => `${service}.pem`;
const aptSettingsOf = (service: string): string => `${service}.apt.conf`;

export function trustVariables(service: string): Record<string, string> {
  return {
    ...Object.fromEntries(BUNDLE_VARIABLES.map((name) => [name, `${TRUST_FOLDER}/${bundleOf(service)}`])),
    APT_CONFIG: `${TRUST_FOLDER}/${aptSettingsOf(service)}`,
  };
}

/** A service as it would start without the variables above. */
export interface OwnTrust {
  variables: Record<string, string>;
  /** Undefined for a file that it lacks. */
  read(path: string): Promise<string | undefined>;
}

/** The files that `trustVariables` names. Of `authority`, only the certificate is taken. */
export async function trustFiles(service: string, authority: string, own: OwnTrust): Promise<Record<string, string>> {
  const readAll = async (paths: string[]): Promise<string[]> =>
    (await Promise.all([...new Set(paths)].map(own.read))).filter((text) => text !== undefined);
  const configured = (await readAll(CLIENT_SETTINGS)).flatMap((settings) =>
    [...settings.matchAll(BUNDLE_SETTING)].map(([, path = ""]) => path),
  );
  const named = Object.entries(own.variables).flatMap(([name, path]) =>
    BUNDLE_VARIABLES.includes(name.toUpperCase()) && path !== "" ? [path] : [],
  );
  const bundles = await readAll([...SYSTEM_BUNDLES, ...configured, ...named]);
  // pip, uv and npm carry Mozilla's list, and so trust it even in an image that has no bundle.
  const certificates = new Set([authority, ...bundles, ...rootCertificates].flatMap(pemCertificates));
  const [ownAptSettings = ""] = await readAll(own.variables.APT_CONFIG ? [own.variables.APT_CONFIG] : []);
  return {
    [bundleOf(service)]: [...certificates].join(""),
    [aptSettingsOf(service)]: `${ownAptSettings}\nAcquire::https::CaInfo "${TRUST_FOLDER}/${bundleOf(service)}";\n`,
  };
}
