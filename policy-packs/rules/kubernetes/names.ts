/** Whether a policy's DNS, server name and Host filters stay within a ceiling. */
import type { Ceiling } from "../../../core/ceiling.js";
import { allowsUninspected } from "../../../core/door.js";
import { UNKNOWN } from "../../graph.js";
import { field, isUnset, items } from "../../values.js";
import { at, texts } from "./objects.js";
import { type Clause, namesIn } from "./policies.js";

export type Fault = [path: string, message: string];

/** Cilium opens no TLS here, so it cannot hold a name to the methods and paths that a ceiling gives it. */
export function isListed(ceiling: Ceiling, name: string): boolean {
  const { profile, mirrors } = ceiling;
  return (
    profile.network === "N1" && (allowsUninspected(ceiling, name) || mirrors.some((mirror) => mirror.name === name))
  );
}

/** Each port as `443/TCP`; a range, a name or no list at all as `any`. */
function portsOf(entry: unknown): string[] {
  const ports = items(field(entry, "ports"), "").map(([, one]) => {
    const [port, protocol] = [String(field(one, "port")), String(field(one, "protocol") ?? "ANY")];
    return /^[1-9]\d*$/.test(port) && isUnset(field(one, "endPort")) ? `${port}/${protocol}` : "any";
  });
  return ports.length > 0 ? ports : ["any"];
}

/** The cluster's resolver answers for these itself, so no query for one leaves the cluster. */
function isInNamespace(name: string, namespace: string | undefined): boolean {
  return /^[*a-z\d-]+(?:\.[a-z\d-]+)?\.([a-z\d-]+)\.svc\.cluster\.local$/.exec(name)?.[1] === (namespace ?? "");
}

/** For a clause whose peer is the cluster's resolver. An entry with no filter cancels the filters of the others. */
export function* dnsFaults(clause: Clause, namespace: string | undefined, ceiling: Ceiling): Generator<Fault> {
  for (const [path, entry] of clause.toPorts) {
    const filters = items(at(entry, "rules.dns"), `${path}.rules.dns`);
    if (filters.length === 0) yield [path, "pod → cluster DNS (no name filter) → any name server"];
    for (const [place, filter] of filters) {
      const names = namesIn(filter);
      for (const name of names.length > 0 ? names : ["*"]) {
        if (name !== UNKNOWN && (isInNamespace(name, namespace) || isListed(ceiling, name))) continue;
        yield [place, `pod → cluster DNS → queries for ${name === UNKNOWN ? "any name" : name}`];
      }
    }
  }
}

export function isOnlyDns({ toPorts }: Clause): boolean {
  return toPorts.length > 0 && toPorts.every(([, entry]) => portsOf(entry).every((port) => port.startsWith("53/")));
}

const HOST_EXPRESSION = new RegExp(
  [
    String.raw`^(?:\(\?i\))?\^?`,
    String.raw`(?:(?<oneLabel>\[\^\.\]\+)|(?<manyLabels>\(\[\^\.\]\+\[\.\]\)\+))?`,
    String.raw`(?<rest>(?:[\w-]|\[\.\]|\\\.)+)`,
    String.raw`(?:\(:\[0-9\]\+\)\?)?\$?$`,
  ].join(""),
);

/** The pattern that a Host expression stands for. A bare dot matches any character, so it stands for none. */
function hostPattern(expression: unknown): string | undefined {
  const { oneLabel, manyLabels, rest } =
    HOST_EXPRESSION.exec(typeof expression === "string" ? expression : "")?.groups ?? {};
  const wildcard = oneLabel ? "*" : manyLabels ? "**." : "";
  return rest && `${wildcard}${rest.replace(/\[\.\]|\\\./g, ".").toLowerCase()}`.replace(/\.$/, "");
}

/** `toFQDNs` allows addresses, which other sites share, so each port needs its own check of the name. */
export function* portFaults(clause: Clause, name: string, ceiling: Ceiling): Generator<Fault> {
  if (clause.toPorts.length === 0) yield [clause.path, `pod → every port of ${name} → any site at its addresses`];
  const listed = (other: string | undefined): boolean => other !== undefined && isListed(ceiling, other);
  for (const [path, entry] of clause.toPorts) {
    for (const port of portsOf(entry)) {
      if (port === "443/TCP") {
        const names = texts(field(entry, "serverNames"));
        if (
          names === UNKNOWN ||
          names.length === 0 ||
          !names.every((one) => listed(one.toLowerCase().replace(/\.$/, "")))
        )
          yield [path, `pod → port 443 of ${name} (server names not held to the list) → any site at its addresses`];
      } else if (port === "80/TCP") {
        const hosts = items(at(entry, "rules.http"), "").map(([, rule]) => hostPattern(field(rule, "host")));
        if (hosts.length === 0 || !hosts.every(listed))
          yield [path, `pod → port 80 of ${name} (Host not held to the list) → any site at its addresses`];
      } else if (!ceiling.mirrors.some((mirror) => mirror.name === name && `${mirror.port}/TCP` === port)) {
        yield [path, `pod → port ${port} of ${name} (no check of the name) → any site at its addresses`];
      }
    }
  }
}
