import type { BackendName, BackendSettings } from "../backends/index.js";
import type { Path } from "../document.js";
import type { Mirror } from "../domains.js";
import type { RequestRule, Setup } from "../door.js";
import type { Position } from "../errors.js";
import type { Exception } from "../findings.js";
import type { Profile } from "../profile.js";
import type { SandboxNetwork, Service } from "../service.js";
import type { Tripwire } from "../tripwires.js";

/** How a harness's own sandbox configurations are treated. */
export interface SampleSettings {
  /** What happens to a network that is more open than the profile. @default "refuse" */
  network?: "refuse" | "profile";
  /** Minimal capabilities and no-new-privileges, as at T1. @default false */
  harden?: boolean;
  /** For a service that sets none. */
  limits?: Pick<Service, "cpus" | "memory" | "pids" | "disk">;
  capAdd?: string[];
  /** Sandboxes kept ready for Inspect's samples on Docker, each used once. @default 0 */
  warm?: number;
  /** Whether a task's own images are scanned for credentials, which gives only advice. @default true */
  scanImages?: boolean;
}

/** An environment file with its defaults filled in, the files it names read, and its paths absolute. Plain JSON. */
export interface Environment {
  name: string;
  profile: Profile;
  /** Absent at H0 and T2, which build nothing. */
  backend?: BackendName;
  /** Every name and pattern that N1 may reach, inspected or not. */
  allow: string[];
  /** The requests that may be sent to the names that these cover. Absent if no TLS is opened. */
  inspected?: RequestRule[];
  /** PEM certificates that the gateway trusts beside the public authorities. */
  trust?: string[];
  setup?: Setup;
  /** Set by `learn`, at N0: every public name is reached through the N1 gateway, which logs it. */
  logsNames?: boolean;
  mirrors: Mirror[];
  tools: string[];
  ttlSeconds: number;
  count: number;
  services: Record<string, Service>;
  networks: Record<string, SandboxNetwork>;
  defaultService?: string;
  /** The compose file that the services came from. */
  compose?: string;
  samples?: SampleSettings;
  exceptions: Exception[];
  tripwires?: Tripwire[];
  /** A program and its arguments. */
  notify?: string[];
  verifyEverySeconds: number;
  snapshot: { paths: string[]; maxBytes: number; retainSeconds?: number };
  settings: BackendSettings;
  /** The folder of the environment file, where relative paths in `settings` start. */
  folder: string;
}

/** Who signed an environment's boundary, and when. */
export interface Approval {
  /** The key's principal in the list of approvers. */
  approver: string;
  approved: string;
  /** The last day on which it holds, as YYYY-MM-DD in UTC. */
  expires: string;
}

export interface LoadedEnvironment {
  environment: Environment;
  file: string;
  /** SHA-256 over the text of every file that was read. */
  hash: string;
  /** Where a key of the environment stands, which may be in its compose file. */
  locate(path: Path): Position;
}

/** Whether the run keeps a log of the names that its sandboxes ask for. */
export function hasEgressLog({ profile, logsNames }: Environment): boolean {
  return profile.network === "N1" || logsNames === true;
}

export function secretValuesOf({ services }: Environment): string[] {
  return Object.values(services).flatMap(({ secretVariables = [], environment }) =>
    secretVariables.flatMap((name) => environment?.[name] || []),
  );
}
