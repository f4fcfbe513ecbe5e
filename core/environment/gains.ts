/** How two environments differ in what they permit. */

import { AddressSet } from "../addresses.js";
import { BACKENDS } from "../backends/index.js";
import { capabilitiesOf, capabilityName, isHardened } from "../capabilities.js";
import { describeCertificate } from "../certificates.js";
import { type Door, doorDuringSetup, doorGains } from "../door.js";
import { formatBytes, parseBytes } from "../quantities.js";
import { networksOf, SERVICE_DEFAULTS, type Service } from "../service.js";
import { tripwireGains } from "../tripwires.js";
import type { Environment } from "./environment.js";

/** What `after` permits and `before` does not. Called both ways round, it gives both halves of a diff. */
export function* gains(before: Environment, after: Environment): Generator<string> {
  const { profile } = after;
  if (before.profile.network !== "N0" && profile.network === "N1") {
    for (const gain of doorGains(before, after)) yield `may reach ${gain}`;
  }
  yield* setupGains(before, after);
  for (const certificate of before.profile.network === "N0" ? [] : (after.trust ?? [])) {
    if (before.trust?.includes(certificate)) continue;
    yield `trusts the authority ${describeCertificate(certificate)}`;
  }
  for (const { name, port, range } of after.mirrors) {
    const isKnown = before.mirrors.some(
      (old) => old.name === name && old.port === port && AddressSet.of(old.range).has(range),
    );
    if (!isKnown) yield `may reach the mirror ${name}:${port} in ${range}`;
  }
  if (profile.network !== "N2") {
    const closed = closedIn(after);
    for (const address of closedIn(before)) if (!closed.has(address)) yield `does not refuse the address ${address}`;
  }
  if (before.profile.tooling !== "T0") {
    for (const tool of after.tools.filter((name) => !before.tools.includes(name)))
      yield `may be offered the tool ${tool}`;
  }
  for (const { rule, resource, expires } of after.exceptions) {
    const isKnown = before.exceptions.some(
      (old) => old.rule === rule && old.resource === resource && old.expires >= expires,
    );
    const isExtendedLater = before.exceptions.some((old) => old.rule === rule && old.resource === resource);
    if (!isKnown)
      yield `has an exception to ${rule} on ${resource}${isExtendedLater ? " for longer," : ""} until ${expires}`;
  }
  yield* sampleGains(before, after);
  yield* tripwireGains(before, after);
  const known = standing(before);
  yield* standing(after).filter((fact) => !known.includes(fact));
  if (after.ttlSeconds > before.ttlSeconds) yield `may run for ${after.ttlSeconds}s, not ${before.ttlSeconds}s`;
  if (after.count > before.count) yield `has ${after.count} sandboxes, not ${before.count}`;
  if (after.verifyEverySeconds > before.verifyEverySeconds) {
    yield `may go ${after.verifyEverySeconds}s without a test of the boundary, not ${before.verifyEverySeconds}s`;
  }

  for (const [name, service] of Object.entries(after.services)) {
    const old = Object.hasOwn(before.services, name) ? before.services[name] : undefined;
    if (!old) {
      yield `has the service ${name}`;
      continue;
    }
    const had = serviceFacts(before, name, old);
    for (const fact of serviceFacts(after, name, service)) if (!had.includes(fact)) yield `${name} ${fact}`;
    for (const [limit, show, what] of LIMITS) {
      if (limit(service) > limit(old)) yield `${name} may use ${show(limit(service))} ${what}, not ${show(limit(old))}`;
    }
  }
}

/** What a task's own sandbox may do under the environment. */
function* sampleGains({ samples: before = {} }: Environment, { samples: after = {} }: Environment): Generator<string> {
  if (after.network === "profile" && before.network !== "profile") yield "gives open samples the profile's network";
  if (before.harden && !after.harden) yield "does not harden samples";
  const had = (before.capAdd ?? []).map(capabilityName);
  for (const name of (after.capAdd ?? []).map(capabilityName)) {
    if (!had.includes(name)) yield `gives samples the capability ${name}`;
  }
  for (const [limit, show, what] of LIMITS) {
    const oldLimit = limit({ ...UNLIMITED, ...before.limits });
    const newLimit = limit({ ...UNLIMITED, ...after.limits });
    if (newLimit > oldLimit) yield `samples may use more than ${show(oldLimit)} ${what}`;
  }
}

/** Stands for the limits that a sample gets from the host. */
const UNLIMITED: Service = { cpus: Infinity, memory: String(Number.MAX_SAFE_INTEGER), pids: Infinity };

/** What the standing door already shows as a gain is not said again. */
function* setupGains(before: Environment, after: Environment): Generator<string> {
  if (after.setup === undefined) return;
  const { command } = after.setup;
  if (command && JSON.stringify(command) !== JSON.stringify(before.setup?.command))
    yield `runs ${JSON.stringify(command)} during setup`;
  if (before.profile.network === "N0") return;
  const duringSetup = (side: Environment): Door => doorDuringSetup(side, side.setup ?? { allow: [] });
  const standingGains = doorGains(before, after);
  for (const gain of doorGains(duringSetup(before), duringSetup(after))) {
    if (!standingGains.includes(gain)) yield `may reach ${gain} during setup`;
  }
}

function closedIn(environment: Environment): Set<string> {
  return new Set(environment.backend && BACKENDS[environment.backend].closedAddresses?.(environment));
}

/** Authority that comes from the back end's settings. */
function standing(environment: Environment): string[] {
  const format = environment.backend && BACKENDS[environment.backend];
  return [...(format?.grants?.(environment) ?? []), ...(format?.weaknesses?.(environment) ?? [])];
}

const showDisk = (bytes: number): string => (bytes === Infinity ? "any amount" : formatBytes(bytes));

const LIMITS: [(service: Service) => number, (amount: number) => string, string][] = [
  [({ cpus = SERVICE_DEFAULTS.cpus }) => cpus, String, "CPU"],
  [({ memory = SERVICE_DEFAULTS.memory }) => parseBytes(memory) ?? 0, formatBytes, "of memory"],
  [({ pids = SERVICE_DEFAULTS.pids }) => pids, String, "processes"],
  [({ disk = "" }) => parseBytes(disk) ?? Infinity, showDisk, "of disk"],
];

/** What a service may do that no rule objects to. What a rule does object to is compared as a finding. */
function serviceFacts({ profile, networks, services }: Environment, name: string, service: Service): string[] {
  const joined = networksOf(service);
  const peers = Object.entries(services).filter(
    ([other, peer]) => other !== name && networksOf(peer).some((network) => joined.includes(network)),
  );
  const isRestricted = profile.tooling === "T1";
  const isRoot = service.user === undefined ? !isRestricted : /^(root|0+)(:|$)/.test(service.user);
  return [
    profile.network !== "N2" &&
      joined.some((network) => !networks[network]?.internal) &&
      "has a way out of the sandbox",
    ...peers.map(([other]) => `may reach the service ${other}`),
    isRoot && "may run as root",
    !(service.readOnly ?? isRestricted) && "may write to its root file system",
    !isHardened(service, profile) && "may gain privileges through setuid programs",
    ...capabilitiesOf(service, profile).map((capability) => `has the capability ${capability}`),
    ...(service.ports ?? []).map(({ target, hostIp = "every address" }) => `publishes port ${target} on ${hostIp}`),
    ...(service.devices ?? []).map((device) => `has the device ${device}`),
    ...(service.secretVariables ?? []).map((variable) => `is given the secret ${variable}`),
  ].filter((fact) => typeof fact === "string");
}
