/** The variables that point a harness at a run. */

import { join } from "node:path";
import { PACKAGE_ROOT } from "../../core/package-root.js";
import { formatProfile } from "../../core/profile.js";
import { shellWord } from "../../core/shell.js";
import { emptyNote } from "../evidence/sample-note.js";
import type { Run } from "../runs/run.js";
import { homePath, privateFolder } from "../system/home.js";
import { harborVariables } from "./harbor.js";
import { contactFile } from "./presence.js";
import { PROTOCOL, type SnapshotMode } from "./protocol.js";

/** Inspect refuses to start without a hook that this variable names, and only the plugin registers this one. */
const REQUIRED_HOOK = "sandfleet_inspect/guard";

const readable = (text: string): string => (/^[\w./:=@-]+$/.test(text) ? text : shellWord(text));

export function installAdvice(python = "python"): string {
  const folder = join(PACKAGE_ROOT, "inspect-plugin");
  return `Install it where Inspect is: \`${readable(python)} -m pip install ${readable(folder)}\`.`;
}

export async function harnessVariables(run: Run, snapshots: SnapshotMode): Promise<Record<string, string>> {
  const harness = run.hasDriver ? await run.driver.harness() : undefined;
  const cli = join(PACKAGE_ROOT, "dist/scripts/sandfleet.js");
  privateFolder(run.workFolder);
  const settings = {
    protocol: PROTOCOL,
    command: [process.execPath, cli, "guard", run.id, "--snapshot", snapshots],
    provider: harness?.provider,
    identityAttribute: harness?.identityAttribute,
    warm: run.record.environment.samples?.warm,
    install: installAdvice(),
    contactFile: contactFile(run),
    note: emptyNote(run.id, formatProfile(run.record.environment.profile)),
  };
  const hooks = new Set([...(process.env.INSPECT_REQUIRED_HOOKS?.split(",") ?? []), REQUIRED_HOOK]);
  return {
    ...(await harness?.variables()),
    INSPECT_REQUIRED_HOOKS: [...hooks].filter(Boolean).join(","),
    SANDFLEET_HOME: homePath(),
    SANDFLEET_RUN: run.id,
    ...harborVariables(),
    SANDFLEET_GUARD: JSON.stringify(settings),
    // The name that the Inspect plugin reads.
    SANDFLEET_INSPECT: JSON.stringify(settings),
  };
}

export function shellExports(variables: Record<string, string>): string {
  return Object.entries(variables)
    .map(([name, value]) => `export ${name}=${readable(value)}`)
    .join("\n");
}
