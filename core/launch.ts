/** Starting a command in a VM as its service would run it. Guest agents know only root, and have no settings for this. */
import type { Environment } from "./environment/environment.js";
import { type Service, T1_USER } from "./service.js";
import { shellWord } from "./shell.js";

export interface Launch {
  /** `name`, `uid` or `uid:gid`. @default root */
  user?: string;
  /** @default "/" */
  workingDir?: string;
  environment?: Readonly<Record<string, string>>;
  /** A script in the guest that exports more variables, if it exists. Root reads it, so it can hold secrets. */
  environmentFile?: string;
}

/** How the commands of one of an environment's services start. */
export function launchOf({ services, profile }: Environment, name: string): Launch {
  const service: Service = (Object.hasOwn(services, name) ? services[name] : undefined) ?? {};
  const { user = profile.tooling === "T1" ? T1_USER : undefined, workingDir, environment } = service;
  return { user, workingDir, environment };
}

/** The words that make the rest of a command line run as `user`, with no way back to root. */
function becomeUser(user: string): string {
  const [name, group] = user.split(":").map(shellWord);
  const ownGroup = `"$(id -g -- ${name} 2>/dev/null || printf %s ${name})"`;
  return `setpriv --reuid ${name} --regid ${group ?? ownGroup} --clear-groups --no-new-privs --`;
}

/**
 * A script for root's sh that becomes `command`. As in a container, HOME is / for a user that has none. The folder is
 * entered, and the variables are set, only after the user has changed.
 */
export function launchScript(command: readonly string[], launch: Launch): string {
  const { user, workingDir = "/", environment = {}, environmentFile } = launch;
  const account = shellWord(user?.split(":")[0] || "0");
  const variables = Object.entries(environment).map(([name, value]) => shellWord(`${name}=${value}`));
  const words = [
    ...(user === undefined ? [] : [becomeUser(user)]),
    "env --",
    ...variables,
    `/bin/sh -c 'cd -- "$1" || exit 126; shift; exec "$@"' sh`,
    ...[workingDir, ...command].map(shellWord),
  ];
  const lines = [
    `export HOME="$(getent passwd ${account} | cut -d: -f6 | grep . || echo /)"`,
    ...(environmentFile ? [`[ ! -f ${shellWord(environmentFile)} ] || . ${shellWord(environmentFile)}`] : []),
    `exec ${words.join(" ")}`,
  ];
  return `${lines.join("\n")}\n`;
}
