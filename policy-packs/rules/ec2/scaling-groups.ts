/** Auto Scaling groups, as the launchers of a template's instances. */
import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { field, items, text } from "../../values.js";
import { candidates, isSet } from "./links.js";
import { mergeTags, type Tags, tagsOf } from "./tags.js";
import { LAUNCH_TEMPLATE, SCALING_GROUP } from "./types.js";

/** Undefined unless the group names a template of this stack. */
export function templatesOf(graph: Graph, group: Resource): Resource[] | undefined {
  const { launchTemplate } = group.props;
  const key = ["id", "name"].find((candidate) => isSet(field(launchTemplate, candidate)));
  if (key === undefined) return undefined;
  return candidates(graph, group, `launchTemplate.${key}`, field(launchTemplate, key), [LAUNCH_TEMPLATE]);
}

export function scalingGroupsOf(graph: Graph, template: Resource): Resource[] {
  return graph.ofType(SCALING_GROUP).filter((group) => templatesOf(graph, group)?.includes(template));
}

/** Whether the group launches the version that the stack shows. AWS keeps every earlier one, and `$Default` starts at 1. */
export function launchesLatest(group: Resource, { id, props, outputs }: Resource): boolean {
  const version = text(field(group.props.launchTemplate, "version")) ?? "$Default";
  // The group's input refers to nothing but templates, so an unknown version is one's output.
  if (version === "$Latest" || version === UNKNOWN) return true;
  const latest = id === undefined ? 1 : outputs?.latestVersion;
  if (version !== "$Default") return version === String(latest);
  return props.updateDefaultVersion === true || latest === (outputs?.defaultVersion ?? 1);
}

/** The tags of an instance that the group starts from the template. */
export function launchTags(graph: Graph, group: Resource, template: Resource): Tags {
  const propagated = items(group.props.tags, "").map(([, tag]) => {
    const key = field(tag, "key");
    const propagates = field(tag, "propagateAtLaunch");
    if (typeof key !== "string" || propagates === UNKNOWN) return UNKNOWN;
    return propagates === true ? { [key]: field(tag, "value") } : {};
  });
  return mergeTags(tagsOf(graph, template), ...propagated);
}

/** A group takes a stopped instance for unhealthy, and starts another. */
export function replacesStopped({ props }: Resource): boolean {
  const suspended = items(props.suspendedProcesses, "").map(([, name]) => name);
  return !["HealthCheck", "ReplaceUnhealthy"].some((name) => suspended.includes(name));
}
