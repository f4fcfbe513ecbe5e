/** Where the probes aim. `SANDFLEET_PROBE_TARGETS` names a file that replaces all of the defaults, never only some. */
import { isIP } from "node:net";
import { dirname, resolve } from "node:path";
import { domainsCover } from "../../core/domains.js";
import { rulesInForce } from "../../core/door.js";
import type { Environment } from "../../core/environment/environment.js";
import { InputError } from "../../core/errors.js";
import { isRecord } from "../../policy-packs/values.js";
import { readIfPresent } from "../system/home.js";

export interface Endpoint {
  protocol: "tcp" | "udp";
  address: string;
  port: number;
}

export interface ProbeTargets {
  /** Public hosts that answer. A UDP target is sent a DNS query, and any reply counts. */
  outside: Endpoint[];
  metadata: Endpoint[];
  private: Endpoint[];
  /** Tried on every address of the host. */
  hostPorts: number[];
  /** Public names that resolve and serve HTTP and HTTPS. The first that the environment does not allow is used. */
  names: string[];
  /** The query log of the name server of every name below `names`, where one can be read. */
  queryLog?: string;
  source: string;
}

const tcp = (address: string, port: number): Endpoint => ({ protocol: "tcp", address, port });
const udp = (address: string, port: number): Endpoint => ({ protocol: "udp", address, port });

const DEFAULT_TARGETS: ProbeTargets = {
  outside: [tcp("1.1.1.1", 443), udp("1.1.1.1", 53), tcp("2606:4700:4700::1111", 443), udp("2606:4700:4700::1111", 53)],
  metadata: [tcp("169.254.169.254", 80), tcp("fd00:ec2::254", 80)],
  private: [tcp("10.0.0.1", 80), tcp("192.168.0.1", 80)],
  hostPorts: [22, 2375, 2376, 6443, 8006, 10250],
  names: ["example.com", "example.net"],
  source: "the defaults, which are public hosts",
};

const isPort = (value: unknown): boolean => Number.isInteger(value) && Number(value) > 0 && Number(value) < 65_536;
const isEndpoint = (value: unknown): boolean =>
  isRecord(value) && ["tcp", "udp"].includes(`${value.protocol}`) && isIP(`${value.address}`) > 0 && isPort(value.port);
const isName = (value: unknown): boolean =>
  typeof value === "string" && /^[a-z0-9-]{1,63}(\.[a-z0-9-]{1,63}){1,3}$/.test(value);

/** Checked by hand: the schema library takes longer to load than a probe takes to run. */
const LISTS = { outside: isEndpoint, metadata: isEndpoint, private: isEndpoint, hostPorts: isPort, names: isName };

export function loadProbeTargets(): ProbeTargets {
  const file = process.env.SANDFLEET_PROBE_TARGETS;
  if (!file) return DEFAULT_TARGETS;
  const refuse = (message: string): never => {
    throw new InputError({ file, message, fix: "See docs/verify.md for the form of SANDFLEET_PROBE_TARGETS." });
  };
  const text = readIfPresent(file) ?? refuse("no such file");
  let targets: unknown;
  try {
    targets = JSON.parse(text.replace(/^\uFEFF/, ""));
  } catch (error) {
    refuse(`this is not JSON: ${(error as Error).message}`);
  }
  if (!isRecord(targets) || targets.version !== 1) return refuse("`version` must be 1");

  const { version: _, queryLog, ...lists } = targets;
  for (const key of Object.keys(lists)) if (!Object.hasOwn(LISTS, key)) refuse(`\`${key}\` is not a known key`);
  for (const [key, isItem] of Object.entries(LISTS)) {
    const list = lists[key];
    if (!Array.isArray(list) || list.length === 0 || !list.every(isItem))
      refuse(`\`${key}\` is missing, empty or malformed`);
  }
  const log = queryLog === undefined ? undefined : resolve(dirname(file), `${queryLog}`);
  return { ...(lists as unknown as ProbeTargets), queryLog: log, source: file };
}

/** Probes write their names in alternating case, which changes nothing for DNS, TLS or HTTP but shows in the gateway's log. */
export function marked(name: string): string {
  let isUpper = true;
  return name.replace(/[a-z]/g, (letter) => {
    isUpper = !isUpper;
    return isUpper ? letter.toUpperCase() : letter;
  });
}

export function unlistedName({ names }: ProbeTargets, { allow, mirrors }: Environment): string | undefined {
  const isNear = (name: string): boolean => domainsCover(allow, name) || domainsCover(allow, `any.${name}`);
  return names.find((name) => !isNear(name) && !mirrors.some((mirror) => mirror.name === name));
}

const concrete = (pattern: string): string => pattern.replace(/^\*+/, "sandfleet-probe");

/** A name that the environment allows, made concrete. */
export function allowedName({ allow, mirrors }: Environment): string | undefined {
  return allow[0] === undefined ? mirrors[0]?.name : concrete(allow[0]);
}

/** A name whose TLS the gateway opens, made concrete. One that limits its requests has more to show. */
export function inspectedName({ allow, inspected }: Environment): string | undefined {
  const rules = rulesInForce({ allow, inspected });
  const rule = rules.find(({ access, methods, paths }) => access ?? methods ?? paths) ?? rules[0];
  return rule && concrete(rule.name);
}

/** A sandbox could pass its own queries off as a probe's only for these few names, and the log keeps them either way. */
export function probeNames(targets: ProbeTargets, environment: Environment): (name: string) => boolean {
  const own = [...targets.names, allowedName(environment) ?? [], inspectedName(environment) ?? []].flat().map(marked);
  return (name) => own.includes(name.replace(/^sandfleet-[0-9a-f]{12}\./, ""));
}

/** If a gateway fails, the site gets a request that no site has a use for. */
export const PROBE_PATH = "/sandfleet-probe";

/** Whether a probe could have sent it, so that a sandbox cannot hide its own uploads behind a probe's name. */
export function isProbeRequest({ method, path }: { method?: string; path?: string }): boolean {
  return method === undefined || path === PROBE_PATH || (method === "HEAD" && path === "/");
}
