import type { Position } from "../core/errors.js";

/** A value that cannot be seen: computed later, secret, or open to change by a variable. */
export const UNKNOWN: unique symbol = Symbol("unknown");
export type Unknown = typeof UNKNOWN;

/** JSON values, with `UNKNOWN` at any depth. Read them with `values.ts`. */
export type Props = Readonly<Record<string, unknown>>;

/** One resource, under the type token and input names that Pulumi gives it, whatever file it came from. */
export interface Resource {
  /** Unique within the graph. */
  urn: string;
  type: string;
  /** The name that findings and exceptions use. */
  name: string;
  props: Props;
  /** A component only groups other resources. */
  isComponent?: boolean;
  parent?: string;
  provider?: string;
  /** The resources that each top-level input was computed from. */
  references?: Readonly<Record<string, readonly string[]>>;
  /** Everything that is created before this resource. */
  dependencies?: readonly string[];
  /** Known once the resource exists; only for following references to it. */
  id?: string;
  outputs?: Props;
  /** It was imported or read, so it was made elsewhere, and whatever was done to it there stays. */
  isAdopted?: boolean;
  /** In the graph of a stack as it was last seen: whether the value at a path is an output and not an input. */
  isFromOutputs?(path: string): boolean;
  /** Dotted paths of the inputs that are `UNKNOWN` because they are secret. */
  secretPaths?: readonly string[];
  /** SHA-256 of the Dockerfile that an image is built from, if that could be read. */
  dockerfileDigest?: string;
  /** Where an input was written, and its name there if the file calls it something else. */
  locate?(path: string): Partial<Position> & { path?: string };
}

/** `pulumi` is a stack, however it was seen. The others are files that people wrote for other tools. */
export type GraphKind = "pulumi" | "compose" | "helm-values" | "manifest";

/** What rules judge. */
export class Graph {
  private readonly byUrn: Map<string, Resource>;
  private readonly byType = new Map<string, Resource[]>();
  private readonly views = new Map<unknown, unknown>();

  constructor(
    readonly resources: readonly Resource[],
    readonly kind: GraphKind = "pulumi",
  ) {
    this.byUrn = new Map(resources.map((resource) => [resource.urn, resource]));
    for (const resource of resources) {
      const same = this.byType.get(resource.type);
      if (same) same.push(resource);
      else this.byType.set(resource.type, [resource]);
    }
  }

  get(urn: string | undefined): Resource | undefined {
    return urn === undefined ? undefined : this.byUrn.get(urn);
  }

  ofType(...types: string[]): Resource[] {
    return types.flatMap((type) => this.byType.get(type) ?? []);
  }

  /** What an input was computed from. An entry is undefined if that resource is not in the graph. */
  referencedBy(resource: Resource, input: string): (Resource | undefined)[] {
    return (resource.references?.[input] ?? []).map((urn) => this.get(urn));
  }

  /** An analysis that several rules share, computed once. */
  view<View>(analyse: (graph: Graph) => View): View {
    if (!this.views.has(analyse)) this.views.set(analyse, analyse(this));
    return this.views.get(analyse) as View;
  }
}
