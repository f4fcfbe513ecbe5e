/** `pulumi preview --json --show-sames` and `pulumi stack export`, checked before they are believed. */
import type { Path, SourceDocument } from "../../core/document.js";
import { InputError } from "../../core/errors.js";
import { Graph, type Props, type Resource } from "../graph.js";
import { field, isRecord } from "../values.js";
import { type ResourceState, resourceOf } from "./pulumi.js";

/** Steps after which the resource is no longer in the stack, or which only take away the one that was replaced. */
const REMOVALS = ["delete", "delete-replaced", "discard", "discard-replaced", "remove-pending-replace"];
const WRITE_AGAIN = "Write it again with `pulumi preview --json --show-sames` or `pulumi stack export`.";

function refuse(document: SourceDocument, path: Path, message: string, fix = WRITE_AGAIN): never {
  throw new InputError({ ...document.locate(path), message, fix });
}

function listAt(document: SourceDocument, ...path: string[]): unknown[] {
  const value = path.reduce(field, document.value) ?? [];
  return Array.isArray(value) ? value : refuse(document, path, `\`${path.join(".")}\` is not a list`);
}

const isText = (value: unknown): boolean => typeof value === "string";
const isTexts = (value: unknown): boolean => Array.isArray(value) && value.every(isText);
const SHAPES: Readonly<Record<string, (value: unknown) => boolean>> = {
  custom: (value) => typeof value === "boolean",
  id: isText,
  inputs: isRecord,
  outputs: isRecord,
  parent: isText,
  provider: isText,
  dependencies: isTexts,
  propertyDependencies: (value) => isRecord(value) && Object.values(value).every((urns) => isTexts(urns ?? [])),
};

function resourceAt(document: SourceDocument, path: Path, written: unknown, known: Props = {}): Resource {
  if (!isRecord(written) || !isText(written.urn) || !isText(written.type)) {
    refuse(document, path, "a resource has no `urn` or no `type`");
  }
  const state: Record<string, unknown> = { ...known, urn: written.urn, type: written.type };
  for (const [key, hasShape] of Object.entries(SHAPES)) {
    state[key] = written[key] ?? known[key] ?? undefined;
    if (state[key] !== undefined && !hasShape(state[key])) {
      refuse(document, [...path, key], `a resource's \`${key}\` has the wrong form`);
    }
  }
  // A resource that was read rather than declared has no inputs, so what it turned out to be is judged.
  if (written.external === true) {
    state.inputs = state.outputs;
    if (!state.outputs) state.type = `${state.type} (read, with its settings unknown)`;
  }
  const locate: Resource["locate"] = (input) => document.locate([...path, "inputs", ...input.split(".")]);
  return { ...resourceOf(state as unknown as ResourceState), locate };
}

export function graphOfPreview(document: SourceDocument): Graph {
  const steps = listAt(document, "steps");
  const summary = field(document.value, "changeSummary");
  const failure = listAt(document, "diagnostics").findIndex((entry) => field(entry, "severity") === "error");
  if (failure >= 0)
    refuse(document, ["diagnostics", failure], "the preview failed, so resources may be missing from it");
  if (!isRecord(summary)) refuse(document, [], "the preview has no `changeSummary`, so it may be incomplete");
  for (const op of ["same", "create", "update"]) {
    const [listed, counted] = [steps.filter((step) => field(step, "op") === op).length, summary[op] ?? 0];
    if (typeof counted === "number" && listed >= counted) continue;
    const message = `the preview is partial: it lists ${listed} of ${Number(counted)} resources whose step is "${op}"`;
    refuse(document, ["changeSummary", op], message, "Write it again with `pulumi preview --json --show-sames`.");
  }

  const resources = new Map<string, { op: unknown; resource: Resource }>();
  for (const [index, step] of steps.entries()) {
    const [op, newState, oldState] = ["op", "newState", "oldState"].map((key) => field(step, key));
    if (REMOVALS.includes(op as string)) continue;
    // Only a resource that stays in place keeps its id and outputs.
    const stays = op === "same" || op === "update" || op === "read" || op === "refresh";
    const known = stays ? { id: field(oldState, "id"), outputs: field(oldState, "outputs") } : {};
    const resource = resourceAt(document, ["steps", index, "newState"], newState, known);
    if (op === "create" && resources.get(resource.urn)?.op === "create") {
      refuse(document, ["steps", index], "two steps create the same resource");
    }
    resources.set(resource.urn, { op, resource });
  }
  return new Graph([...resources.values()].map(({ resource }) => resource));
}

export function graphOfExport(document: SourceDocument): Graph {
  const version = field(document.value, "version");
  if (version !== 3 && version !== 4) {
    refuse(
      document,
      ["version"],
      "the export's format is not version 3 or 4",
      "Export it with Pulumi 3, or upgrade sandfleet.",
    );
  }
  // What is waiting to be deleted still exists, and what an interrupted update was creating may.
  const settled = listAt(document, "deployment", "resources").map((state, index) =>
    resourceAt(document, ["deployment", "resources", index], state),
  );
  const pending = listAt(document, "deployment", "pending_operations").map((operation, index) =>
    resourceAt(document, ["deployment", "pending_operations", index, "resource"], field(operation, "resource")),
  );
  return new Graph([...settled, ...pending]);
}
