import type { Environment } from "../../core/environment/environment.js";
import type { Finding } from "../../core/findings.js";
import type { Service } from "../../core/service.js";
import type { Change } from "../../core/task-changes.js";
import type { Checkup, LiveService, Sandbox } from "./driver.js";

/** A sandbox that Inspect is about to create. */
export interface SampleRequest {
  /** Unique within the run: at most 40 lower-case letters, digits and hyphens, a letter first. */
  name: string;
  /**
   * The sandbox configuration that Inspect resolved for the sample, which may be the sample's own:
   * null, the path of a file, or a configuration object as JSON.
   */
  config: unknown;
  /** The sample's metadata, as Inspect gives it to compose files and charts. */
  metadata: Record<string, string>;
  /** The variables of Inspect's process, which include those of its `.env` file. */
  variables?: Record<string, string>;
  /** `--sandbox-prebuilt`: a service that has both `build` and `image` is not built. */
  isPrebuilt?: boolean;
  /** On Docker, the only names that the task's open networks may reach. With none, they are closed. */
  allow?: string[];
  /** The configuration is for the provider's `task_init`. No sandbox is made from it, and it is released unadopted. */
  isSetup?: boolean;
  /** Aborts when the sample is cancelled while it waits for `admit`. */
  signal?: AbortSignal;
}

/** What one sample's sandbox is made of. */
export interface SandboxDesign extends Pick<Environment, "services" | "networks" | "defaultService"> {
  /** The task's configuration gave it, and not the environment. */
  isTasksOwn?: boolean;
  /** By service, the single files that were copied in. Each was mounted from a volume, in which it is named `file`. */
  copiedFiles?: Record<string, string[]>;
}

export interface Admission {
  /** What the provider gets instead: null, a file's path, or JSON for its `config_deserialize`. */
  config: unknown;
  /** Samples with the same template have the same boundary, so it is verified once for them all. */
  template: string;
  /** What the sandbox is built from, if not the environment's own services. The probes compare it with these. */
  services?: Record<string, Service>;
  /** The same in full, where a stack could build it again for `restore`. */
  design?: SandboxDesign;
  /** The id of each service's image, where the driver can save it. */
  images?: Record<string, string>;
  /** Services that the task's code is not given, such as a gateway. */
  hidden?: string[];
  /** What the rules found and let pass. */
  findings?: Finding[];
  /** What differs from the task as written. Samples of one template may differ here. */
  changes?: Change[];
  /** N1: the domains that this sample may reach, where its task narrows the environment's list. */
  allow?: string[];
  /** The text that was judged, without secrets. The run's folder keeps the first of each template. */
  rendered?: string;
}

/** How one back end lets Inspect create a sandbox for each sample. The plugin asks; this decides. */
export interface Harness {
  /** Inspect's name for the sandbox provider, such as `docker` or `k8s`. Any other is refused. */
  provider: string;
  /** The dotted attribute of the provider's `SandboxEnvironment` that tells which container, pod or VM it is. */
  identityAttribute: string;
  /**
   * Writes the checked template and whatever else the provider reads, and returns the variables that point to them.
   * The other methods run later, in another process.
   */
  variables(): Promise<Record<string, string>>;
  /** Whether this many samples at once will fit. `services` is what `admit` returned. */
  capacity?(samples: number, services?: Record<string, Service>): Promise<Checkup[]>;
  /** Throws `RejectedError` if the sample's configuration exceeds the profile or cannot be judged. */
  admit(request: SampleRequest): Promise<Admission>;
  /**
   * Equal for two requests only if `admit` would make the same sandbox of them, down to what its processes are told. It
   * creates nothing. A harness that has this can start a sandbox ahead of its sample.
   */
  fingerprint?(request: SampleRequest): Promise<string>;
  /** Labels what the provider created as the run's, and returns it. `identities` has one value for each service. */
  adopt(request: SampleRequest, identities: Record<string, string>): Promise<Sandbox>;
  /**
   * Cuts a running sample's connections, and from then on lets through only these of the names that it was admitted with, or
   * all of them. `whenStopped` gets the new list while the old gateway is stopped and its log can still be read. Returns the
   * new gateway. A harness that has this honours `SampleRequest.allow`.
   */
  switchGateway?(
    request: SampleRequest,
    names: string[] | undefined,
    whenStopped: (allow: string[]) => Promise<void>,
  ): Promise<LiveService | undefined>;
  /** The sample's sandbox is gone, or was never created. */
  release?(request: SampleRequest): Promise<void>;
}
