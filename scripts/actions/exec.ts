import { InputError } from "../../core/errors.js";
import { formatDuration, parseDuration } from "../../core/quantities.js";
import { outOfMemory } from "../../runtime/life-cycle/workload.js";
import { progress } from "../../runtime/system/progress.js";
import { open, type TargetChoice } from "../api/index.js";

interface ExecFlags extends TargetChoice {
  user?: string;
  workdir?: string;
  env?: string[];
  timeout?: string;
}

function parseVariable(assignment: string): [name: string, value: string] {
  const [name = "", value] = assignment.split(/=(.*)/s);
  if (value !== undefined) return [name, value];
  // A bare name would invite passing this machine's secrets in, and may be one itself.
  throw new InputError({ message: "a value of --env has no `=`", fix: "Write --env NAME=value." });
}

function parseTimeout(text: string): number {
  const seconds = /^\d+$/.test(text) ? Number(text) : parseDuration(text);
  if (seconds !== undefined) return seconds;
  throw new InputError({ message: `--timeout ${text} is not a duration`, fix: "Write one such as 30s or 5m." });
}

export default async function (id: string, command: string[], flags: ExecFlags): Promise<void> {
  const { sandbox, service, user, workdir: directory, env = [], timeout } = flags;
  const variables = Object.fromEntries(env.map(parseVariable));
  const timeoutSeconds = timeout === undefined ? undefined : parseTimeout(timeout);
  const run = await open(id);
  const end = await run.execAttached(command, { sandbox, service, user, directory, variables, timeoutSeconds });
  const killed = end.outOfMemory ? outOfMemory([`${end.sandbox}/${end.service}`]) : undefined;
  if (killed) progress.say(`sandfleet: ${killed.message}`);
  if (end.timedOut) progress.say(`sandfleet: the command was killed after ${formatDuration(timeoutSeconds ?? 0)}`);
  process.exitCode = killed?.status ?? end.status;
}
