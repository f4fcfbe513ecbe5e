/** Attempts on addresses. At N0 the router counts what it rejects. Below that there is no route, which the kernel counts. */
import type Dockerode from "dockerode";
import { BLOCKED_SET } from "../../../components/gateway/router.js";
import { MIB } from "../../../core/quantities.js";
import type { BlockedAttempts, BlockedCount } from "../../contract/usage.js";
import { Collector } from "../../system/collector.js";
import { runCommand } from "./exec.js";
import { type FirstProcesses, noRouteCount } from "./kernel-counters.js";

const READ_MS = 30_000;
const ELEMENT = /(\d+\.\d+\.\d+\.\d+) \. (\d+) counter packets (\d+)/g;

const OUT_OF_SIGHT = "the daemon's containers are not among this machine's processes";

export async function rejectedByRouter(router: Dockerode.Container): Promise<BlockedAttempts> {
  const stdout = new Collector(MIB);
  const command = ["nft", "--numeric", "list", "set", "inet", "gateway", BLOCKED_SET];
  const status = await runCommand(router, command, { stdout, stderr: stdout, signal: AbortSignal.timeout(READ_MS) });
  if (status !== 0) return { counts: [], unseen: "the gateway keeps no count of what it rejects" };
  const counts = [...stdout.text.matchAll(ELEMENT)].map(
    ([, address, port, packets]): BlockedCount => ({
      id: `${router.id} ${address}:${port}`,
      verdict: "closed-address",
      address,
      port: Number(port),
      count: Number(packets),
    }),
  );
  return { counts };
}

export async function unroutedIn(container: Dockerode.Container, processes: FirstProcesses): Promise<BlockedAttempts> {
  const { Id, State, HostConfig } = await container.inspect();
  if (!State.Running || State.Restarting) return { counts: [] };
  if (HostConfig.NetworkMode === "host" || HostConfig.PidMode || HostConfig.Runtime === "runsc")
    return { counts: [], unseen: "a service runs in gVisor, or shares its network or its processes" };
  const pid = processes.of(Id, State.Pid);
  const count = pid === undefined ? undefined : noRouteCount(pid);
  if (count !== undefined) return { counts: [{ id: `${Id} ${State.StartedAt}`, verdict: "no-route", count }] };
  // The daemon learns of an exit a moment after the process is gone.
  if (processes.hasFoundAny) return { counts: [] };
  const stillRuns = await container.top().then(
    ({ Processes }) => Processes?.length > 0,
    () => false,
  );
  return { counts: [], unseen: stillRuns ? OUT_OF_SIGHT : undefined };
}
