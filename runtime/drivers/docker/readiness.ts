import { setTimeout as sleep } from "node:timers/promises";
import type Dockerode from "dockerode";
import type { Environment } from "../../../core/environment/environment.js";
import { InfrastructureError } from "../../../core/errors.js";
import { readLogs } from "./logs.js";

const SETTLE_MS = 30_000;
const STEADY_MS = 2000;

/** A service with `restart` may fail until another is ready. It cannot be probed between its attempts, so this waits. */
async function settled(container: Dockerode.Container, signal?: AbortSignal): Promise<Dockerode.ContainerInspectInfo> {
  const deadline = Date.now() + SETTLE_MS;
  let details = await container.inspect();
  let isSteady = !details.State.Restarting && details.RestartCount === 0;
  while (!isSteady && Date.now() < deadline) {
    const { State, RestartCount } = details;
    await sleep(STEADY_MS);
    signal?.throwIfAborted();
    details = await container.inspect();
    isSteady = !State.Restarting && RestartCount === details.RestartCount;
  }
  return { ...details, State: { ...details.State, Restarting: !isSteady } };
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
