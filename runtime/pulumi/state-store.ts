import { pathToFileURL } from "node:url";
import type { Environment } from "../../core/environment/environment.js";
import { homePath, passphraseFile, privateFolder } from "../system/home.js";

export const PROJECT = "sandfleet";

/** Where new stacks are kept. */
export function currentStateUrl(): string {
  return process.env.PULUMI_BACKEND_URL || decodeURI(pathToFileURL(privateFolder(homePath("state"))).href);
}

/** The variables that the Pulumi CLI runs with. */
export function engineVariables(stateUrl: string): Record<string, string> {
  const hasPassphrase = "PULUMI_CONFIG_PASSPHRASE" in process.env || process.env.PULUMI_CONFIG_PASSPHRASE_FILE;
  return {
    PULUMI_BACKEND_URL: stateUrl,
    PULUMI_SKIP_UPDATE_CHECK: "true",
    // A stack lives for one run, and its backups would outlive it.
    PULUMI_DIY_BACKEND_DISABLE_CHECKPOINT_BACKUPS: "true",
    ...(!hasPassphrase && { PULUMI_CONFIG_PASSPHRASE_FILE: passphraseFile() }),
  };
}

/**
 * The engine rewrites its whole state after every step, which grows with the square of a fleet's size. A back end whose
 * labels find everything can have it written once, at the end: a killed engine then leaves a state that is merely behind.
 */
export function checkpointVariables({ count }: Pick<Environment, "count">): Record<string, string> {
  return count >= 10 ? { PULUMI_EXPERIMENTAL: "true", PULUMI_SKIP_CHECKPOINTS: "true" } : {};
}
