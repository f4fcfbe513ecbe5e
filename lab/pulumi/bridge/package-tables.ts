import type { Properties } from "../values.js";
import type { Defaults } from "./defaults.js";

/**
 * Where a Pulumi package departs from the mechanical mapping. Attributes are given by their Terraform path
 * (`docker_container.upload.file`, `provider.host`), or by a bare name, which then applies everywhere.
 */
export interface Naming {
  /** Pulumi names for attributes. */
  names?: Record<string, string>;
  /** Lists and sets that Pulumi shows as one value, though the schema does not limit them to one. */
  singles?: string[];
  /** Strings for which Pulumi also takes an object, and sends it as JSON. */
  jsonStrings?: string[];
}

export interface ResourceEntry {
  terraform: string;
  /** The Pulumi property that gets a generated name when neither it nor its `…Prefix` is set. */
  autoName?: string;
}

export interface CheckedResource {
  terraform: string;
  /** The Pulumi names of its attributes. */
  attributes: string[];
  inputs: Properties;
  /** The provider's own. */
  settings: Properties;
}

/** The `tables` export of a file in `packages/`. A type that is not listed is refused. */
export interface PackageTables extends Naming {
  /** By Pulumi type token. */
  resources: Record<string, ResourceEntry>;
  /** Terraform data sources, by Pulumi function token. */
  functions: Record<string, string>;
  /** What the official provider adds to a resource's inputs. */
  defaults?(resource: CheckedResource): Defaults;
  /** Inputs that the official provider adds for Pulumi's sake, and that Terraform's computes by itself. */
  computedInputs?: string[];
}
