import type { Properties } from "./values.js";

export interface Target {
  /** The type token, such as `docker:index/volume:Volume`. */
  type: string;
  /** The name that the program gave the resource. */
  name: string;
}

export interface Resource {
  id: string;
  outputs: Properties;
}

export interface Changes {
  /** Top-level properties that differ. */
  changed: string[];
  /** Those among them that force a replacement. */
  replaces: string[];
  deleteBeforeReplace: boolean;
}

/**
 * What a lab plugin implements. Secrets arrive as plain values, and the engine marks an output as secret when
 * the input of the same name holds one. Inputs may contain `UNKNOWN` in a preview.
 */
export interface Provider {
  /** The SDKs send every value that is not a string as JSON text. */
  configure(settings: Properties): Promise<void>;
  /** Returns the inputs with defaults added, or throws. `seed` makes generated names repeatable. */
  check(target: Target, inputs: Properties, oldInputs: Properties, seed: Uint8Array): Promise<Properties>;
  diff(target: Target, old: Resource, inputs: Properties): Promise<Changes>;
  create(target: Target, inputs: Properties, preview: boolean): Promise<Resource>;
  update(target: Target, old: Resource, inputs: Properties, preview: boolean): Promise<Resource>;
  /** Returns nothing when the resource is gone. */
  read(target: Target, old: Resource): Promise<Resource | undefined>;
  delete(target: Target, old: Resource): Promise<void>;
  invoke(token: string, args: Properties): Promise<Properties>;
}

/** A create or update that failed but left a resource, which the engine must record in order to destroy it. */
export class PartialFailure extends Error {
  constructor(
    message: string,
    readonly resource: Resource,
  ) {
    super(message);
  }
}
