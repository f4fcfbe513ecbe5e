/** Where a gateway keeps its files, on every back end. */

/** The configurations and helpers. */
export const CONFIG_FOLDER = "/etc/sandfleet";

/** What no plan or state may hold. sandfleet puts it here before the gateway starts. */
export const KEYS_FOLDER = "/run/sandfleet-keys";

export const KEY_FILES = {
  /** The run's authority, with its key. */
  authority: "authority.pem",
  /** The certificate that the sandbox is shown, with its key. */
  site: "site.pem",
  /** The authorities that an upstream may have. */
  upstream: "upstream.pem",
  /** A variable's name and its value on each line. */
  credentials: "credentials.map",
} as const;

export const keyFile = (file: keyof typeof KEY_FILES): string => `${KEYS_FOLDER}/${KEY_FILES[file]}`;
