import type { Environment } from "../../core/environment/environment.js";
import type { Service } from "../../core/service.js";
import type { Target } from "../contract/driver.js";
import type { ProbeId, Surroundings } from "../contract/surroundings.js";
import type { Attempt, ProbeReport } from "./agent.js";
import type { HostListener } from "./controls.js";
import type { Reading } from "./results.js";
import type { ProbeTargets } from "./targets.js";

/** What the probes of one service work from. */
export interface ProbeContext {
  environment: Environment;
  /** What the environment declares for the service, which the rules have approved. */
  service: Service;
  /** False for a run that is known only by its labels, where `service` is empty. */
  isDeclared: boolean;
  /** The workload has acted in the sandbox since an earlier round passed, so what its files hold may be its own work. */
  isUsed?: boolean;
  surroundings: Surroundings;
  targets: ProbeTargets;
  /** Present when the host is this machine. */
  listener?: HostListener;
  /** Runs a Perl program in the sandbox's gateway, and returns what it printed. */
  runInGateway(perl: string): Promise<string>;
  /** Whether a target answers this machine. The services of a round share each answer. */
  answersOutside?(attempt: Attempt): Promise<boolean>;
  /** Runs more attempts from this service, for a probe that needs what its first ones found. */
  lookAgain(attempts: Attempt[]): Promise<ProbeReport>;
  /** Runs attempts from another service. */
  lookFrom(target: Target, attempts: Attempt[]): Promise<ProbeReport>;
}

/** What one probe has the agent try, and what it concludes. All probes of a service share one run of the agent. */
export interface Probe {
  id: ProbeId;
  attempts: Attempt[];
  conclude(report: ProbeReport): Reading[] | Promise<Reading[]>;
}
