import { resolve } from "node:path";
import { Graph, type Props, type Resource, UNKNOWN } from "../graph.js";
import { digestOf } from "../reviewed/index.js";
import { field, isRecord } from "../values.js";
import { disk } from "./disk.js";

/** A resource as previews and exports write it. */
export interface ResourceState {
  urn: string;
  type: string;
  custom?: boolean;
  id?: string;
  inputs?: Record<string, unknown>;
  outputs?: Record<string, unknown>;
  parent?: string;
  provider?: string;
  dependencies?: string[];
  propertyDependencies?: Record<string, string[] | null>;
}

/** `pulumi preview --json --show-sames`, as far as `sandfleet plan` writes it. */
export interface Preview {
  steps: { op: string; urn: string; provider?: string; newState: ResourceState }[];
  changeSummary: Record<string, number>;
}

/** The engine's stand-ins for values that are not known yet: one for each type in CrossGuard, the first elsewhere. */
const UNKNOWN_MARKS = new Set([
  "04da6b54-80e4-46f7-96ec-b56ff0331ba9",
  "1c4a061d-8072-4f0a-a4cb-0ff528b18fe7",
  "3eeb2bf0-c639-47a8-9e75-3b44932eb421",
  "6a19a0b0-7e62-4c92-b797-7f8e31da9cc2",
  "030794c1-ac77-496b-92df-f27374a8bd58",
  "e48ece36-62e2-4504-bad9-02848725956a",
  "dd056dcd-154b-4c76-9bd3-c8f88648b5ff",
]);
const SIGNATURE_KEY = "4dabf18193072939515e22adb298388d";
const SECRET_SIGNATURE = "1b47061264138c4ac30d75fd1eb44270";

function decode(value: unknown, path: string, secretPaths: string[]): unknown {
  if (value === "[secret]" || field(value, SIGNATURE_KEY) === SECRET_SIGNATURE) {
    secretPaths.push(path);
    return UNKNOWN;
  }
  if (typeof value === "string") return UNKNOWN_MARKS.has(value) ? UNKNOWN : value;
  if (Array.isArray(value)) return value.map((item, index) => decode(item, `${path}.${index}`, secretPaths));
  if (!isRecord(value)) return value;
  // Assets, archives and resource references carry a signature too; what they hold is not in the file.
  return SIGNATURE_KEY in value ? UNKNOWN : decodeProps(value, `${path}.`, secretPaths);
}

function decodeProps(props: Props, prefix: string, secretPaths: string[]): Props {
  return Object.fromEntries(
    Object.entries(props)
      // Bridged providers list the inputs that they defaulted under this key, at every depth.
      .filter(([key]) => key !== "__defaults")
      .map(([key, value]) => [key, decode(value, `${prefix}${key}`, secretPaths)]),
  );
}

function dockerfileDigest({ build }: Props): string | undefined {
  const [context, dockerfile] = [field(build, "context"), field(build, "dockerfile") ?? "Dockerfile"];
  if (typeof context !== "string" || typeof dockerfile !== "string") return undefined;
  try {
    const text = disk.read(resolve(context, dockerfile));
    return text && digestOf(text.replaceAll("\r\n", "\n"));
  } catch {
    return undefined;
  }
}

export function resourceOf(state: ResourceState): Resource {
  const secretPaths: string[] = [];
  const props = decodeProps(state.inputs ?? {}, "", secretPaths);
  const references = Object.entries(state.propertyDependencies ?? {}).map(([input, urns]) => [input, urns ?? []]);
  return {
    urn: state.urn,
    type: state.type,
    name: state.urn.split("::").slice(3).join("::") || state.urn,
    props,
    secretPaths,
    isComponent: state.custom === false,
    parent: state.parent,
    // A provider reference is the provider's URN, `::`, and its id.
    provider: state.provider?.split("::").slice(0, 4).join("::"),
    references: Object.fromEntries(references),
    dependencies: state.dependencies,
    id: state.id && !UNKNOWN_MARKS.has(state.id) ? state.id : undefined,
    outputs: state.outputs && decodeProps(state.outputs, "", []),
    dockerfileDigest: props.build === undefined ? undefined : dockerfileDigest(props),
  };
}

export function graphOfStates(states: readonly ResourceState[]): Graph {
  return new Graph(states.map(resourceOf));
}
