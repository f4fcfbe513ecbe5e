/** Gives a running sample's gateway another list. A gateway's configuration is fixed, so a new one takes its place. */
import { execa } from "execa";
import { InfrastructureError } from "../../../../core/errors.js";
import { GATEWAY_SERVICE } from "../../../../core/service.js";
import type { LiveService } from "../../../contract/driver.js";
import { type Daemon, unless } from "../daemon.js";
import { daemonVariables } from "./images.js";

/** `file` is the sample's compose file, which already has the new list. */
export async function replaceGateway(
  daemon: Daemon,
  old: LiveService,
  file: string,
  whenStopped: () => Promise<void>,
): Promise<void> {
  const { Config } = await daemon.call((docker) => docker.getContainer(old.id).inspect());
  await daemon.call((docker) => docker.getContainer(old.id).stop({ t: 0, signal: "SIGKILL" }).catch(unless(304)));
  await whenStopped();
  await daemon.call((docker) => docker.getContainer(old.id).remove());

  const project = ["--project-name", `${Config.Labels["com.docker.compose.project"]}`, "--file", file];
  const up = ["up", "--detach", "--wait", "--no-deps", GATEWAY_SERVICE];
  const options = { env: daemonVariables(daemon), stdin: "ignore", reject: false } as const;
  const { failed, stderr } = await execa("docker", ["compose", ...project, ...up], options);
  if (!failed) return;
  throw new InfrastructureError({
    message: `the gateway for the next phase did not start: ${stderr.trim().split("\n").at(-1)}`,
    fix: "Run the sample again.",
  });
}
