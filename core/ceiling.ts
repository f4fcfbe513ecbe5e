import type { BackendSettings } from "./backends/index.js";
import type { Mirror } from "./domains.js";
import type { RequestRule } from "./door.js";
import type { Environment } from "./environment/environment.js";
import type { Exception } from "./findings.js";
import type { Profile } from "./profile.js";

/** The most that a stack may do. It comes from the reviewer or the environment file, never from the resources. */
export interface Ceiling {
  profile: Profile;
  /** Canonical domain patterns that N1 may reach. */
  allow: readonly string[];
  /** The most that may be asked of the names that these cover. */
  inspected?: readonly RequestRule[];
  mirrors: readonly Mirror[];
  exceptions: readonly Exception[];
  /** The back ends' settings, for those that declare extra authority. */
  settings: BackendSettings;
  /** T0: the services that may have the runtime's default capabilities and gain privileges through setuid programs. */
  unhardened?: readonly string[];
}

export function ceilingOf(
  source: Pick<Environment, "profile"> & Partial<Pick<Environment, "services">> & Partial<Ceiling>,
): Ceiling {
  const { profile, allow = [], mirrors = [], exceptions = [], settings = {}, services = {} } = source;
  const unhardened = source.unhardened ?? Object.keys(services).filter((name) => services[name]?.harden === false);
  const { inspected } = source;
  return {
    profile,
    allow,
    ...(inspected && { inspected }),
    mirrors,
    exceptions,
    settings,
    ...(unhardened.length > 0 && { unhardened }),
  };
}
