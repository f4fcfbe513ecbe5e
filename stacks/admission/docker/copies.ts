/** A read-only bind of the task's own files becomes a read-only volume that holds a copy of them. */
import { existsSync, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, join, relative, sep } from "node:path";
import type { Environment } from "../../../core/environment/environment.js";
import type { Mount } from "../../../core/service.js";
import type { Change } from "../../../core/task-changes.js";
import { noHostMounts } from "../../../policy-packs/rules/docker/storage.js";
import { hasException, mapServices } from "../task.js";

export interface Copy {
  /** On this machine, with links resolved. */
  path: string;
  isFile: boolean;
}

export interface FittedBinds {
  environment: Environment;
  /** By the name of the volume that each goes into. */
  copies: Record<string, Copy>;
  changes: Change[];
}

export const BIND_FIX =
  "Only a read-only bind is copied in, of a file or folder that is in the task's own folder and holds no `.env`. " +
  "Make it one, build the files into the image, or add an exception.";

/** Inspect reads the model's keys from this file. */
const DOTENV = ".env";

function isWithin(folder: string, path: string): boolean {
  return relative(folder, path).split(sep)[0] !== "..";
}

function copyOf({ type, source, readOnly }: Mount, taskFolder: string): Copy | undefined {
  if (type !== "bind" || !readOnly || source === undefined || !existsSync(source)) return undefined;
  const path = realpathSync(source);
  const folder = realpathSync(taskFolder);
  // A home folder, or one above it, holds more than a task.
  if (!isWithin(folder, path) || isWithin(folder, homedir())) return undefined;
  const stats = statSync(path);
  if (!stats.isFile() && !stats.isDirectory()) return undefined;
  const holdsDotenv = stats.isFile() ? basename(path) === DOTENV : existsSync(join(path, DOTENV));
  return holdsDotenv ? undefined : { path, isFile: stats.isFile() };
}

/** Any other bind stays for the rules to judge, as does one that an exception permits. */
export function fitBinds(written: Environment, taskFolder: string): FittedBinds {
  const copies: FittedBinds["copies"] = {};
  const changes: Change[] = [];
  const fit = (mount: Mount, service: string): Mount => {
    const copy = hasException(written, noHostMounts.id, service) ? undefined : copyOf(mount, taskFolder);
    if (!copy) return mount;
    const volume = `__copy-${changes.length + 1}`;
    copies[volume] = copy;
    const message = `${mount.target} is a read-only copy, made as the sample starts, in place of a bind`;
    changes.push({ kind: "files", service, key: "volumes", values: [mount.target], message });
    return { type: "volume", source: volume, target: mount.target, readOnly: true };
  };
  const environment = mapServices(written, (service, name) => ({
    ...service,
    volumes: service.volumes?.map((mount) => fit(mount, name)),
  }));
  return { environment, copies, changes };
}
