/** The program of plain `pulumi up`: one stack for each environment file. */

import { createHash } from "node:crypto";
import { resolve } from "node:path";
import * as pulumi from "@pulumi/pulumi";
import { loadEnvironment } from "../core/environment/load.js";
import { InputError, SandfleetError } from "../core/errors.js";
import { requireAccepted } from "../core/findings.js";
import { PACKAGE_ROOT } from "../core/package-root.js";
import { printableLines } from "../core/printable.js";
import { formatProfile } from "../core/profile.js";
import { requireApproval } from "../policy-packs/approval/index.js";
import { disk } from "../policy-packs/sources/disk.js";
import { judgeEnvironment } from "../policy-packs/sources/environment.js";
import { type Deployment, deployPlatform, deployRun, type StackOutputs, stackFor } from "./deploy.js";
import { planDeployment, planPlatform } from "./plan.js";

async function deployConfigured(): Promise<StackOutputs> {
  const config = new pulumi.Config();
  const file = config.get("environment");
  if (file === undefined) {
    throw new InputError({
      message: "this stack has no environment file",
      fix: "Run `pulumi config set environment FILE`.",
    });
  }
  const loaded = loadEnvironment(resolve(PACKAGE_ROOT, file), disk);
  const { environment } = loaded;

  // A self-managed back end cannot force a policy pack on anyone, so the program rehearses itself and is judged first.
  if (config.getBoolean("platform")) {
    requireAccepted(judgeEnvironment(loaded, await planPlatform(environment)));
    return deployPlatform(environment);
  }
  requireApproval(loaded);
  const stackId = createHash("sha256").update(`${pulumi.getProject()}/${pulumi.getStack()}`).digest("hex").slice(0, 8);
  const run = `${environment.name}-${stackId}`;
  const deployment: Deployment<never> = {
    environment,
    ownership: { run, owner: config.get("owner") ?? "pulumi", ttlSeconds: environment.ttlSeconds },
  };
  const placed = { ...deployment, placement: await (await stackFor(environment))?.standingPlacement?.(deployment) };
  requireAccepted(judgeEnvironment(loaded, await planDeployment(placed)));
  if (environment.backend === undefined)
    await pulumi.log.warn(`${formatProfile(environment.profile)} builds no sandbox.`);
  return { run, profile: formatProfile(environment.profile), ...(await deployRun(placed)) };
}

export default async function program(): Promise<StackOutputs> {
  try {
    return await deployConfigured();
  } catch (error) {
    if (!(error instanceof SandfleetError)) throw error;
    // Pulumi prints only a RunError's message, but formats its stack too, on which Node 20 can spend 20 s.
    throw Object.assign(new pulumi.RunError(printableLines(error.message)), { stack: "" });
  }
}
