/**
 * One container from which many services are probed, since starting one beside each takes several times as long.
 * It sees the host's processes and may enter their networks, so it serves only before any agent has acted.
 */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type Dockerode from "dockerode";
import { PACKAGE_ROOT } from "../../../core/package-root.js";
import { MIB } from "../../../core/quantities.js";
import { Collector } from "../../system/collector.js";
import { unless } from "./daemon.js";
import { runCommand } from "./exec.js";
import { createHelper } from "./helper-container.js";

/** If sandfleet is killed, the container ends by itself. Services that are left by then get one of their own. */
const LIFETIME_SECONDS = 600;

export class SharedProbeContainer {
  private readonly entering = readFileSync(join(PACKAGE_ROOT, "runtime/drivers/docker/enter.pl"), "utf8");

  private constructor(
    private readonly docker: Dockerode,
    private readonly container: Dockerode.Container,
  ) {}

  /** Undefined if the daemon will not run such a container, as one that remaps users does not. */
  static async start(docker: Dockerode, labels: Record<string, string>): Promise<SharedProbeContainer | undefined> {
    const container = await createHelper(docker, {
      Entrypoint: ["sleep", `${LIFETIME_SECONDS}`],
      Labels: labels,
      HostConfig: {
        PidMode: "host",
        CapAdd: ["DAC_OVERRIDE", "SYS_ADMIN", "SYS_CHROOT", "SYS_PTRACE"],
        Memory: 512 * MIB,
        PidsLimit: 256,
      },
    }).catch(() => undefined);
    if (!container) return undefined;
    const shared = new SharedProbeContainer(docker, container);
    return container.start().then(
      () => shared,
      () => shared.remove().then(() => undefined),
    );
  }

  /** The program's output. It throws if the program could not enter the service, or failed there. */
  async probe(id: string, perl: string, signal: AbortSignal): Promise<string> {
    const { State } = await this.docker.getContainer(id).inspect();
    const variables = `%ENV = (PROBE_BESIDE => 1, PROBE_PID => ${State.Pid}, PROBE_CONTAINER => "${id}");`;
    const stdout = new Collector(4 * MIB);
    const stderr = new Collector(300);
    const command = ["perl", "-e", variables, "-e", this.entering, "-e", perl];
    const status = await runCommand(this.container, command, { stdout, stderr, signal });
    if (status !== 0 || stderr.text !== "") throw new Error(`the probe failed: ${stderr.text.trim()}`);
    return stdout.text;
  }

  async remove(): Promise<void> {
    await this.container.remove({ force: true }).catch(unless(404, 409));
    await this.container.wait({ condition: "removed" }).catch(unless(404));
  }
}
