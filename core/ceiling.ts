import type { BackendSettings } from "./backends/index.js";
import type { Mirror } from "./domains.js";
import type { Environment } from "./environment/environment.js";
import type { Exception } from "./findings.js";
import type { Profile } from "./profile.js";

/** The most that a stack may do. It comes from the reviewer or the environment file, never from the resources. */
export interface Ceiling {
  profile: Profile;
  /** Canonical domain patterns that N1 may reach. */
  allow: readonly string[];
  mirrors: readonly Mirror[];
  exceptions: readonly Exception[];
  /** The back ends' settings, for those that declare extra authority. */
  settings: BackendSettings;
}

export function ceilingOf(source: Pick<Environment, "profile"> & Partial<Ceiling>): Ceiling {
  const { profile, allow = [], mirrors = [], exceptions = [], settings = {} } = source;
  return { profile, allow, mirrors, exceptions, settings };
}
