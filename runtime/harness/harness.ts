import type { Checkup, Sandbox } from "../driver.js";

/** A sandbox that Inspect is about to create. */
export interface SampleRequest {
  /** Unique within the run, and safe as a file name and a label. */
  name: string;
  /**
   * The sandbox configuration that Inspect resolved for the sample, which may be the sample's own:
   * null, the path of a file, or a configuration object as JSON.
   */
  config: unknown;
  /** The sample's metadata, as Inspect gives it to compose files and charts. */
  metadata: Record<string, string>;
}

export interface Admission {
  /** What the provider gets instead: null, a file's path, or JSON for its `config_deserialize`. */
  config: unknown;
  /** Samples with the same template have the same boundary, so it is verified once for them all. */
  template: string;
}

/** How one back end lets Inspect create a sandbox for each sample. The plugin asks; this decides. */
export interface Harness {
  /** Inspect's name for the sandbox provider, such as `docker` or `k8s`. Any other is refused. */
  provider: string;
  /** The dotted attribute of the provider's `SandboxEnvironment` that tells which container, pod or VM it is. */
  identityAttribute: string;
  /** Writes the checked template and whatever else the provider reads, and returns the variables that point to them. */
  variables(): Promise<Record<string, string>>;
  /** Whether this many samples at once will fit. */
  capacity?(samples: number): Promise<Checkup[]>;
  /** Throws `RejectedError` if the sample's configuration exceeds the profile or cannot be judged. */
  admit(request: SampleRequest): Promise<Admission>;
  /** Labels what the provider created as the run's, and returns it. `identities` has one value for each service. */
  adopt(request: SampleRequest, identities: Record<string, string>): Promise<Sandbox>;
  /** The sample's sandbox is gone, or was never created. */
  release?(request: SampleRequest): Promise<void>;
}
