/** A container's files go when it ends, so its processes are only suspended. Its first process cannot be. */
import { InfrastructureError } from "../../../core/errors.js";
import type { Cluster } from "./cluster.js";
import { type ContainerAddress, capture } from "./exec.js";

const STILL_RUNNING = 3;

/**
 * The status of `kill` says neither that every process got the signal nor that there was none, so the script looks at
 * each. It uses only the shell's own commands, since a child of its own would be one more running process. dash
 * would read the -1 of `kill -s STOP -1` as an option.
 */
const FREEZE = `
attempts=0
while [ "$attempts" -lt 200 ]; do
  kill -STOP -1 2>/dev/null
  running=
  for status in /proc/[0-9]*/status; do
    case $status in /proc/1/status | /proc/$$/status) continue ;; esac
    while read -r key state _; do
      [ "$key" = State: ] || continue
      case $state in [TtZX]) ;; *) process=\${status%/status}; running="$running \${process#/proc/}" ;; esac
      break
    done 2>/dev/null <"$status"
  done
  [ -n "$running" ] || exit 0
  attempts=$((attempts + 1))
  [ $((attempts % 50)) -ne 0 ] || sleep 1
done
echo "$running"
exit ${STILL_RUNNING}`;

export async function freeze(cluster: Cluster, address: ContainerAddress): Promise<void> {
  const { status, stdout, stderr } = await capture(cluster, address, ["sh", "-c", FREEZE]);
  if (status === 0) return;
  const cause =
    status === STILL_RUNNING
      ? `the processes ${stdout.trim().slice(0, 80)} still run`
      : `sh ended with status ${status}: ${stderr}`;
  throw new InfrastructureError({
    message: `${address.pod} could not be suspended: ${cause}`,
    fix: "The image needs sh, and its user must own every process. Destroy the run to end them.",
  });
}
