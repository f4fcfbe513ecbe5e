import type Dockerode from "dockerode";
import type { Environment } from "../../../core/environment/environment.js";
import { InfrastructureError } from "../../../core/errors.js";
import { poll } from "../../system/poll.js";
import { readLogs } from "./logs.js";

const SETTLE_SECONDS = 30;
const STEADY_MS = 2000;

/** A service with `restart` may fail until another is ready. It cannot be probed between its attempts, so this waits. */
async function settled(container: Dockerode.Container, signal?: AbortSignal): Promise<Dockerode.ContainerInspectInfo> {
  let last: Dockerode.ContainerInspectInfo | undefined;
  const steady = await poll(
    { seconds: SETTLE_SECONDS, signal, firstPauseMs: STEADY_MS, longestPauseMs: STEADY_MS },
    async () => {
      const earlier = last;
      last = await container.inspect();
      const wasRestarting = (earlier ?? last).State.Restarting;
      return !wasRestarting && last.RestartCount === (earlier?.RestartCount ?? 0) ? last : undefined;
    },
  );
  const details = last as Dockerode.ContainerInspectInfo;
  return { ...details, State: { ...details.State, Restarting: steady === undefined } };
}

/** Throws for a container that has stopped or keeps restarting, unless it is a helper that finished its work. */
export async function requireStarted(
  container: Dockerode.Container,
  name: string,
  { services, defaultService }: Environment,
  signal?: AbortSignal,
): Promise<void> {
  const { State, Config } = await settled(container, signal);
  const isHelper = name !== defaultService && Object.hasOwn(services, name);
  if (!State.Restarting && (State.Running || (isHelper && State.ExitCode === 0))) return;

  const { stdout, stderr } = await readLogs(container, { tty: Config.Tty });
  const lastLine = `${stderr.length > 0 ? stderr : stdout}`.trim().split("\n").at(-1)?.slice(0, 300);
  const ending = State.OOMKilled ? "ran out of memory" : `ended with status ${State.ExitCode}`;
  const fix =
    State.ExitCode === 0 && !State.Restarting
      ? "Give it a command that keeps running, such as `command: [sleep, infinity]`."
      : "Correct its command or settings. Its logs are in the run's snapshot.";
  throw new InfrastructureError({
    message: `${name} ${State.Restarting ? "keeps restarting" : `${ending} as it started`}${lastLine ? `: ${lastLine}` : ""}`,
    fix: State.OOMKilled ? "Raise its `memory`." : fix,
  });
}
