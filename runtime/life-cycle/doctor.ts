import { accessSync, constants, statfsSync } from "node:fs";
import type { Environment } from "../../core/environment/environment.js";
import { formatBytes, formatDuration, MIB } from "../../core/quantities.js";
import { type CheckResult, checked } from "../contract/checkups.js";
import type { Checkup } from "../contract/driver.js";
import { loadProbeTargets } from "../probes/targets.js";
import { existingCli } from "../pulumi/pulumi-cli.js";
import { backendDriver, DEFAULT_DOCKER } from "../runs/find-runs.js";
import { homePath, privateFolder, readIfPresent } from "../system/home.js";
import { REAP_STAMP } from "./reap.js";

function node(): CheckResult {
  const [major = 0, minor = 0] = process.versions.node.split(".").map(Number);
  // The policy packs are ES modules that Pulumi loads with require().
  const canLoadPacks = major > 22 || (major === 22 && minor >= 12) || (major === 20 && minor >= 19);
  const message = `Node ${process.versions.node}`;
  return canLoadPacks
    ? { status: "ok", message }
    : { status: "problem", message, fix: "Install Node 20.19, 22.12 or later." };
}

async function pulumi(): Promise<CheckResult> {
  const cli = await existingCli();
  if (cli) return { status: "ok", message: `Pulumi ${cli.version}` };
  return {
    status: "advice",
    message: "No Pulumi CLI is on PATH.",
    fix: "The first run installs one; that needs the internet.",
  };
}

function home(): CheckResult {
  const folder = privateFolder(homePath());
  accessSync(folder, constants.W_OK);
  const { bavail, bsize } = statfsSync(folder);
  const message = `${folder}, with ${formatBytes(bavail * bsize)} free`;
  return bavail * bsize > 1024 * MIB
    ? { status: "ok", message }
    : { status: "advice", message, fix: "Make room for snapshots." };
}

/** However the timer is installed, it shows in `reap` having run. */
function reaper(): CheckResult {
  const seconds = (Date.now() - Date.parse(readIfPresent(homePath(REAP_STAMP)) ?? "")) / 1000;
  if (seconds < 3600) return { status: "ok", message: `\`sandfleet reap\` ran ${formatDuration(seconds)} ago` };
  return {
    status: "advice",
    message:
      "No `sandfleet reap` has finished cleanly in the last hour, so nothing may end a run that has expired or crashed.",
    fix: "Install the timer in deploy/ (docs/operating.md), or run `sandfleet reap` to see what fails.",
  };
}

/** Checks this machine, and the environment's back end or else the default Docker daemon. */
export async function diagnose(environment: Environment = DEFAULT_DOCKER): Promise<Checkup[]> {
  const general = await Promise.all([
    checked("node", node),
    checked("pulumi", pulumi),
    checked("home", home),
    checked("reaper", reaper),
    checked("probe targets", () => ({ status: "ok", message: loadProbeTargets().source })),
  ]);
  try {
    return [...general, ...((await (await backendDriver(environment))?.checkup()) ?? [])];
  } catch (error) {
    return [...general, await checked(`${environment.backend}`, () => Promise.reject(error))];
  }
}
