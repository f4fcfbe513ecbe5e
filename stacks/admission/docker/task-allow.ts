/** The list of names that a harness gives with a task, which narrows the profile's network. */
import { outwardNetworks } from "../../../core/backends/docker/index.js";
import { domainsCover } from "../../../core/domains.js";
import type { Environment } from "../../../core/environment/environment.js";
import { RejectedError } from "../../../core/errors.js";
import { narrowed } from "../domains.js";
import type { FittedNetworks } from "./networks.js";

/** The names and mirrors that both the environment and the list have. */
export function withNames(environment: Environment, names: readonly string[]): FittedNetworks {
  const { allow, changes } = narrowed(environment, { domains: names }, "allowed_hosts");
  const mirrors = environment.mirrors.filter(({ name }) => domainsCover(names, name));
  return { environment: { ...environment, allow, mirrors }, changes };
}

/** With an empty list there is nothing for a gateway to do, so every network is closed. */
export function withTaskAllow(environment: Environment, names: readonly string[] | undefined): FittedNetworks {
  if (names === undefined) return { environment, changes: [] };
  if (names.length > 0) return withNames(environment, names);
  const open = outwardNetworks(environment.services, environment.networks);
  const networks = { ...environment.networks, ...Object.fromEntries(open.map((name) => [name, { internal: true }])) };
  return withNames({ ...environment, networks }, names);
}

/** The way out at N0 is a router, which knows no names. */
export function requireNamesChecked({ profile, services, networks }: Environment): void {
  if (profile.network !== "N0" || outwardNetworks(services, networks).length === 0) return;
  throw new RejectedError({
    message: "the task allows only some names, and N0 would let it reach any",
    fix: "Run it at N1, with its names in `allow`.",
  });
}
