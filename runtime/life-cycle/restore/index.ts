/** `sandfleet restore`: a new run whose one sandbox starts from a snapshot. It passes the same gate as any other. */
import { resolve } from "node:path";
import type { Environment, LoadedEnvironment } from "../../../core/environment/environment.js";
import { InputError } from "../../../core/errors.js";
import type { SandboxDesign } from "../../contract/harness.js";
import type { Run } from "../../runs/run.js";
import { progress } from "../../system/progress.js";
import { type Filling, upFrom } from "../life-cycle.js";
import { findSaved, type SavedSandbox, savedServices } from "../saved/find-saved.js";
import { intoImages } from "./images.js";
import { designOf, originalEnvironment, requireSameServices } from "./original.js";
import { byUpload } from "./upload.js";

export interface RestoreOptions {
  /** A sandbox's name or number. @default the first */
  sandbox?: string;
  /** An environment file of the same profile, in place of the one that this machine recorded with the run. */
  under?: string;
  /** The new run's folder. @default one in sandfleet's home */
  out?: string;
}

export interface Restoration extends Filling {
  /** If not the design's own. */
  services?: Environment["services"];
}

function intoDisks(saved: SavedSandbox, design: SandboxDesign): Restoration {
  const latest = saved.entries.filter(({ label }) => label === saved.entries.at(-1)?.label);
  const snapshots = Object.fromEntries(latest.map(({ service, id }) => [`${service}`, `${id}`]));
  requireSameServices(saved, Object.keys(snapshots), design);
  const beforeStart = (run: Run): Promise<void> =>
    progress.step("Restoring the disks", async () => {
      for (const sandbox of await run.sandboxes()) await run.driver.restoreDisks?.(sandbox, snapshots);
    });
  return { beforeStart };
}

async function restorationOf(
  saved: SavedSandbox,
  design: SandboxDesign,
  environment: Environment,
): Promise<Restoration> {
  if (environment.backend === "proxmox") return intoDisks(saved, design);
  if (environment.backend === "ec2") {
    throw new InputError({
      message: `${saved.run} cannot be restored: an instance boots only from an image, and its snapshot is EBS disks (${saved.entries.map(({ id }) => id).join(", ")})`,
      fix: "Register an AMI from them with `aws ec2 register-image`, and name it as the service's `image`.",
    });
  }
  const services = savedServices(saved);
  requireSameServices(
    saved,
    services.map(({ service }) => service),
    design,
  );
  const { maxBytes } = environment.snapshot;
  return environment.backend === "docker" ? intoImages(services, design, maxBytes) : byUpload(services, environment);
}

/** `run` is a run's id or its folder. */
export async function restore(run: string, { sandbox, under, out }: RestoreOptions = {}): Promise<Run> {
  const saved = findSaved(run, sandbox);
  const original = originalEnvironment(saved, under);
  const design = designOf(saved, original.environment);
  const { services = design.services, ...filling } = await restorationOf(saved, design, original.environment);
  if (sandbox === undefined && saved.among > 1)
    progress.say(`Restoring ${saved.sandbox}, the first of ${saved.among}. Choose another with --sandbox.`);
  if (JSON.stringify(services).includes("[secret]"))
    progress.say("warning: a run does not store secrets, so a service that had one gets the text [secret].");

  const { networks, defaultService } = design;
  // An agent has been here, so the wider door of `setup` must not open again.
  const changes = { count: 1, services, networks, defaultService, compose: undefined, setup: undefined };
  const loaded: LoadedEnvironment = { ...original, environment: { ...original.environment, ...changes } };
  const from = { folder: resolve(saved.folder), sandbox: saved.sandbox, taken: `${saved.entries.at(-1)?.taken}` };
  return upFrom(loaded, { out, restored: { from, under: original } }, filling);
}
