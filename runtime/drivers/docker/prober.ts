/** Chooses where a service's probe runs: beside it, in a container that serves many, or under gVisor inside it. */
import type Dockerode from "dockerode";
import { LABELS } from "../../../core/ownership.js";
import { MIB } from "../../../core/quantities.js";
import type { RunContext } from "../../contract/driver.js";
import { Collector } from "../../system/collector.js";
import type { Daemon } from "./daemon.js";
import { runCommand } from "./exec.js";
import { probeBeside } from "./probe-container.js";
import { SharedProbeContainer } from "./shared-probe-container.js";

/** With fewer services, the shared container saves too little to be worth its privileges. */
const FEWEST_TO_SHARE = 10;

/** Nothing can stand beside a gVisor sandbox and see its kernel, so the probe runs on the image's own Perl. */
async function probeInside(container: Dockerode.Container, perl: string, signal: AbortSignal): Promise<string> {
  const stdout = new Collector(4 * MIB);
  const status = await runCommand(container, ["perl", "-e", perl], { stdout, stderr: stdout, signal });
  if (status !== 0) throw new Error(`under runsc the probe needs perl in the image, and it returned ${status}`);
  return stdout.text;
}

export class Prober {
  private readonly labels: Record<string, string>;
  private readonly isGvisor: boolean;
  private readonly shared = new Map<Daemon, SharedProbeContainer>();
  /** A harness's rounds come while other samples' agents are at work. */
  private readonly isForHarness: boolean;

  constructor({ environment, ownership }: RunContext) {
    this.labels = { [LABELS.run]: ownership.run };
    this.isGvisor = environment.settings.docker?.runtime === "runsc";
    this.isForHarness = environment.count === 0;
  }

  async run(daemon: Daemon, id: string, perl: string, signal: AbortSignal): Promise<string> {
    if (this.isGvisor) return daemon.call((docker) => probeInside(docker.getContainer(id), perl, signal));
    // A security module may keep the shared container out of a service.
    const output = await this.shared
      .get(daemon)
      ?.probe(id, perl, signal)
      .catch(() => signal.throwIfAborted());
    return output ?? daemon.call((docker) => probeBeside(docker, id, perl, this.labels, signal));
  }

  /** Runs a round of `count` services with a shared container on each daemon, if that is worth it. */
  async sharing<Result>(daemons: Daemon[], count: number, round: () => Promise<Result>): Promise<Result> {
    if (this.isGvisor || this.isForHarness || count < FEWEST_TO_SHARE) return round();
    try {
      for (const daemon of daemons) {
        const container = await daemon.call((docker) => SharedProbeContainer.start(docker, this.labels));
        if (container) this.shared.set(daemon, container);
      }
      return await round();
    } finally {
      const started = [...this.shared];
      this.shared.clear();
      await Promise.all(started.map(([daemon, container]) => daemon.call(() => container.remove())));
    }
  }
}
