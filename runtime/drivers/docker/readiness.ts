import type Dockerode from "dockerode";
import type { Environment } from "../../../core/environment/environment.js";
import { InfrastructureError } from "../../../core/errors.js";
import { readLogs } from "./logs.js";

/** Throws for a container that has stopped, unless it is a helper that finished its work. */
export async function requireStarted(
  container: Dockerode.Container,
  name: string,
  environment: Environment,
): Promise<void> {
  const { State, Config } = await container.inspect();
  const isHelper = name !== environment.defaultService && Object.hasOwn(environment.services, name);
  if (State.Running || (isHelper && State.ExitCode === 0)) return;

  const { stdout, stderr } = await readLogs(container, { tty: Config.Tty });
  const lastLine = `${stderr.length > 0 ? stderr : stdout}`.trim().split("\n").at(-1)?.slice(0, 300);
  const how = State.OOMKilled ? "ran out of memory" : `ended with status ${State.ExitCode}`;
  throw new InfrastructureError({
    message: `${name} ${how} as it started${lastLine ? `: ${lastLine}` : ""}`,
    fix: State.OOMKilled
      ? "Raise its `memory`."
      : "Give it a command that keeps running, such as `command: [sleep, infinity]`.",
  });
}
