import { existsSync, readdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Environment } from "../../core/environment/environment.js";
import { InfrastructureError } from "../../core/errors.js";
import { isRecord } from "../../policy-packs/values.js";
import { homePath, passphraseFile, privateFolder, readJsonIfSound } from "../system/home.js";

export const PROJECT = "sandfleet";

/**
 * Pulumi's file back end replaces each file whole, but rewrites its sidecar, `FILE.attrs`, in place, and cannot read a
 * file whose sidecar is empty. A sidecar holds only a content type and a checksum, and Pulumi needs none.
 */
const SIDECAR = ".attrs";

/** Each stack's locks are in a folder below this one. */
const LOCKS = ["locks", "organization", PROJECT];

/** The state under `SANDFLEET_HOME`. Only the characters that have a meaning in a URL are escaped. */
export function localStateUrl(): string {
  return `file://${homePath("state").replace(/[%#?]/g, encodeURIComponent)}`;
}

/** Where new stacks are kept. */
export function currentStateUrl(): string {
  if (process.env.PULUMI_BACKEND_URL) return process.env.PULUMI_BACKEND_URL;
  privateFolder(homePath("state"));
  return localStateUrl();
}

/** A path in the layout of Pulumi's file back end; undefined for a state that is not in a folder of this machine. */
function statePath(stateUrl: string, ...parts: string[]): string | undefined {
  const [, path] = /^file:\/\/(\/[^?]*)/.exec(stateUrl) ?? [];
  return path && join(path.replace(/%(25|23|3F|20)/gi, decodeURIComponent), ".pulumi", ...parts);
}

function stackFile(stateUrl: string, stack: string): string | undefined {
  const file = statePath(stateUrl, "stacks", PROJECT, `${stack}.json`);
  return file && existsSync(file) ? file : undefined;
}

export function hasLocalStack(stateUrl: string, stack: string): boolean {
  return stackFile(stateUrl, stack) !== undefined;
}

export class DamagedState extends InfrastructureError {
  /** The stack's file, if it is on this machine. */
  readonly file?: string;
  readonly where: string;

  constructor(stateUrl: string, stack: string) {
    const file = stackFile(stateUrl, stack);
    const where = file ?? `the state of the stack ${stack} at ${stateUrl.replace(/\/\/[^/]*@|\?.*/g, "")}`;
    super({ message: `${where} is damaged`, fix: `Restore it. \`sandfleet destroy\` can end a run without it.` });
    this.file = file;
    this.where = where;
  }
}

/** Pulumi takes an empty file for a stack that does not exist, and names no file for one that is cut off. */
export function requireSoundState(stateUrl: string, stack: string): void {
  const file = stackFile(stateUrl, stack);
  if (file && !isRecord(readJsonIfSound(file))) throw new DamagedState(stateUrl, stack);
}

/** Removes the sidecars that a kill or a full disk cut off, in a state that an earlier release or plain `pulumi` wrote. */
export function removeCutOffSidecars(stateUrl: string, stack: string): void {
  const root = statePath(stateUrl);
  if (!root) return;
  const lockFolder = join(root, ...LOCKS, stack);
  const locks = existsSync(lockFolder) ? readdirSync(lockFolder).map((name) => join(lockFolder, name)) : [];
  const files = [join(root, "meta.yaml"), join(root, "stacks", PROJECT, `${stack}.json`), ...locks];
  for (const sidecar of files.map((file) => `${file}${SIDECAR}`)) {
    if (existsSync(sidecar) && !isRecord(readJsonIfSound(sidecar))) rmSync(sidecar, { force: true });
  }
}

/** Moves a damaged file out of Pulumi's way, and returns where to. */
export function setDamagedStateAside({ file }: DamagedState): string | undefined {
  if (!file) return undefined;
  renameSync(file, `${file}.damaged`);
  return `${file}.damaged`;
}

/** Pulumi leaves a backup of each stack that it removes. */
export function removeLocalState(stateUrl: string, stack: string): void {
  const leftovers = [
    ...[SIDECAR, ".bak", `.bak${SIDECAR}`].map((ending) => ["stacks", PROJECT, `${stack}.json${ending}`]),
    ["history", PROJECT, stack],
    ["backups", PROJECT, stack],
    [...LOCKS, stack],
  ];
  for (const path of leftovers.flatMap((parts) => statePath(stateUrl, ...parts) ?? []))
    rmSync(path, { recursive: true, force: true });
}

/** With no sidecars, one process can read a stack while another's engine writes it. */
function withoutSidecars(stateUrl: string): string {
  if (!stateUrl.startsWith("file://") || /[?&]metadata=/.test(stateUrl)) return stateUrl;
  return `${stateUrl}${stateUrl.includes("?") ? "&" : "?"}metadata=skip`;
}

/** The variables that the Pulumi CLI runs with. */
export function engineVariables(stateUrl: string): Record<string, string> {
  const hasPassphrase = "PULUMI_CONFIG_PASSPHRASE" in process.env || process.env.PULUMI_CONFIG_PASSPHRASE_FILE;
  return {
    PULUMI_BACKEND_URL: withoutSidecars(stateUrl),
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
