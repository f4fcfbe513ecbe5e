/** Tags as AWS will hold them. The driver and IAM's conditions go by these, whatever a resource is called. */
import { SAMPLES, USE_TAG } from "../../../core/backends/ec2/names.js";
import { type Graph, type Props, type Resource, UNKNOWN, type Unknown } from "../../graph.js";
import { field, items, record } from "../../values.js";
import { providerInput } from "./providers.js";
import { LAUNCH_TEMPLATE } from "./types.js";

export type Tags = Props | Unknown;

/** Later ones win. */
export function mergeTags(...layers: unknown[]): Tags {
  const records = layers.map(record);
  return records.includes(UNKNOWN) ? UNKNOWN : Object.assign({}, ...records);
}

/** With the provider's defaults. For a launch template, the tags of the instances that it starts. */
export function tagsOf(graph: Graph, resource: Resource): Tags {
  const { tags, tagsAll, tagSpecifications } = resource.props;
  if (resource.type === LAUNCH_TEMPLATE) {
    const forInstances = items(tagSpecifications, "")
      .map(([, specification]) => specification)
      .filter((specification) => ["instance", UNKNOWN].some((kind) => kind === field(specification, "resourceType")));
    return mergeTags(...forInstances.map((specification) => field(specification, "tags")));
  }
  const defaults = field(providerInput(graph, resource, "defaultTags"), "tags");
  // The provider computes `tagsAll` from the other two, and a preview may not have it yet.
  return mergeTags(defaults, tagsAll === UNKNOWN ? undefined : tagsAll, tags);
}

export function tagOf(graph: Graph, resource: Resource, key: string): unknown {
  return field(tagsOf(graph, resource), key) ?? undefined;
}

/** Whether a harness may be told to launch samples into this subnet or group. */
export function mayBeForSamples(graph: Graph, resource: Resource): boolean {
  const use = tagOf(graph, resource, USE_TAG);
  return use === SAMPLES || use === UNKNOWN;
}
