/** A stack as its providers last saw it. After a refresh or an import, that may be wider than what was declared. */
import { isDeepStrictEqual } from "node:util";
import type { Finding } from "../../core/findings.js";
import { Graph, type Resource, UNKNOWN } from "../graph.js";

const PREFIX = "outputs.";

function isWhollyKnown(value: unknown): boolean {
  return typeof value === "object" && value !== null ? Object.values(value).every(isWhollyKnown) : value !== UNKNOWN;
}

function withOutputs(resource: Resource): Resource {
  const { props, outputs = {}, isComponent, locate } = resource;
  // Null is what a provider gives for an input that it does not read back.
  const differing = Object.entries(isComponent ? {} : outputs).filter(
    ([key, value]) => value !== null && !isDeepStrictEqual(value, props[key]) && isWhollyKnown(value),
  );
  if (differing.length === 0) return resource;
  const keys = new Set(differing.map(([key]) => key));
  const isFromOutputs = (path: string): boolean => keys.has(path.split(".")[0] ?? "");
  return {
    ...resource,
    props: { ...props, ...Object.fromEntries(differing) },
    isFromOutputs,
    locate: (path) => (isFromOutputs(path) ? { ...locate?.(path), path: PREFIX + path } : (locate?.(path) ?? {})),
  };
}

/** The graph of a stack's inputs and, if its outputs say anything else, the graph of those. */
export function withLastSeen(declared: Graph): Graph[] {
  const seen = declared.resources.map(withOutputs);
  return seen.some(({ isFromOutputs }) => isFromOutputs) ? [declared, new Graph(seen)] : [declared];
}

/** Leaves out what the outputs only repeat, and their advice. A provider may reorder a list, so positions do not count. */
export function withoutRepeats(findings: Finding[]): Finding[] {
  const isOfOutputs = ({ path }: Finding): boolean => path.startsWith(PREFIX);
  const identity = ({ rule, resource, message }: Finding): string => JSON.stringify([rule, resource, message]);
  const declared = new Set(findings.filter((finding) => !isOfOutputs(finding)).map(identity));
  return findings.filter(
    (finding) => !isOfOutputs(finding) || (finding.verdict !== "advice" && !declared.has(identity(finding))),
  );
}
