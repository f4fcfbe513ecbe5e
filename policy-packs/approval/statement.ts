/** What an approver signs, and how a later environment can go beyond it. */
import { isAbsolute, relative } from "node:path";
import { isInside } from "../../core/compose/project.js";
import type { Environment } from "../../core/environment/environment.js";
import { gains } from "../../core/environment/gains.js";
import { formatProfile } from "../../core/profile.js";
import type { Mount, Service } from "../../core/service.js";

export const APPROVAL_VERSION = 1;

export interface Statement {
  version: typeof APPROVAL_VERSION;
  approved: string;
  /** The last day on which it holds, as YYYY-MM-DD in UTC. */
  expires: string;
  environment: Environment;
}

/** What a service runs is no part of its boundary, and may hold secrets. */
const CONTENT = `aliases build command dependsOn entrypoint environment healthcheck hostname image init labels platform
  restart stdinOpen stopSignal tty workingDir`.split(/\s+/);

/** `gains` knows which way each of these widens. For any other key, every new value counts as wider. */
const ORDERED: readonly (keyof Service)[] = [
  "capAdd",
  "capDrop",
  "cpus",
  "devices",
  "disk",
  "harden",
  "memory",
  "networks",
  "pids",
  "readOnly",
  "secretVariables",
  "user",
];

/** A bind within the project is the same one in every checkout. */
function portableMount(mount: Mount, folder: string): Mount {
  const { type, source = "" } = mount;
  return type === "bind" && isAbsolute(source) && isInside(folder, source)
    ? { ...mount, source: `./${relative(folder, source)}` }
    : mount;
}

/** An environment with only what its boundary is made of, and no path that depends on where it was checked out. */
export function boundaryPartOf(environment: Environment): Environment {
  const services = Object.entries(environment.services).map(([name, service]) => {
    const kept: Service = Object.fromEntries(Object.entries(service).filter(([key]) => !CONTENT.includes(key)));
    return [name, { ...kept, volumes: kept.volumes?.map((mount) => portableMount(mount, environment.folder)) }];
  });
  return { ...environment, services: Object.fromEntries(services), compose: undefined, folder: "." };
}

const showValue = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));

/**
 * The settings of a service that an exception can let through. An exception covers all of a rule's findings, so a second
 * mount of the host needs no new one, but it does need a new approval.
 */
function openings({ volumes = [], ...service }: Service): string[] {
  const mounts = volumes
    .filter(({ type }) => type === "bind")
    .flatMap(({ source, readOnly }) => [
      `may read the host's ${source}`,
      ...(readOnly ? [] : [`may write the host's ${source}`]),
    ]);
  const settings = Object.entries(service).flatMap(([key, value]) => {
    if (ORDERED.some((ordered) => ordered === key) || value === undefined || value === false) return [];
    if (key === "networkMode" && value === "none") return [];
    if (Array.isArray(value)) return value.map((item) => `has ${key} ${showValue(item)}`);
    if (typeof value !== "object") return [`has ${key} ${showValue(value)}`];
    return Object.entries(value).map(([name, item]) => `has ${key} ${name}=${showValue(item)}`);
  });
  return [...mounts, ...settings];
}

function* widenings(approved: Environment, current: Environment): Generator<string> {
  const axes = ["tooling", "host", "network"] as const;
  if (axes.some((axis) => current.profile[axis] < approved.profile[axis]))
    yield `declares ${formatProfile(current.profile)}, not ${formatProfile(approved.profile)}`;
  if (current.backend !== approved.backend && current.profile.host === approved.profile.host && current.backend)
    yield `runs on ${current.backend}, not ${approved.backend ?? "nothing"}`;
  if (current.count === 0 && approved.count > 0) yield "lets a harness make any number of sandboxes";
  yield* gains(approved, current);
  for (const [name, service] of Object.entries(current.services)) {
    const had = Object.hasOwn(approved.services, name) ? openings(approved.services[name] ?? {}) : [];
    for (const opening of openings(service)) if (!had.includes(opening)) yield `${name} ${opening}`;
  }
}

/** What an environment permits that the statement's does not. */
export function widerThan({ environment: approved }: Statement, environment: Environment): string[] {
  return [...new Set(widenings(approved, boundaryPartOf(environment)))];
}
