import type { Position } from "../../core/errors.js";
import type { SandboxNetwork, Service } from "../../core/service.js";

/** One way in which the new environment differs from the file that it was made from. */
export interface Change extends Partial<Position> {
  message: string;
}

/** The sandbox of an environment that is being written. */
export interface Draft {
  services: Record<string, Service>;
  networks: Record<string, SandboxNetwork>;
  defaultService?: string;
  allow: string[];
  changes: Change[];
  /** Where a key of a service was written. */
  locate(service: string, key: string): Partial<Position>;
}
