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

/** The `tables` export of a file in `packages/`. A type that is not listed is refused. */
export interface PackageTables extends Naming {
  /** By Pulumi type token. */
  resources: Record<string, ResourceEntry>;
  /** Terraform data sources, by Pulumi function token. */
  functions: Record<string, string>;
}
