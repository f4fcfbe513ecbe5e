/** `pulumi preview --json --show-sames` and `pulumi stack export`, checked before they are believed. */
import { isDeepStrictEqual } from "node:util";
import type { Path, SourceDocument } from "../../core/document.js";
import { InputError } from "../../core/errors.js";
import { Graph, type Props, type Resource } from "../graph.js";
import { field, isRecord } from "../values.js";
import { type ResourceState, resourceOf } from "./pulumi.js";

/** Steps after which the resource is no longer in the stack, or which only take away the one that was replaced. */
const REMOVALS = ["delete", "delete-replaced", "discard", "discard-replaced", "remove-pending-replace"];
const IMPORTS = ["import", "import-replacement"];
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
  const isAdopted = written.external === true || Boolean(written.importID);
  return { ...resourceOf(state as unknown as ResourceState), isAdopted, locate };
}

/** Whether the engine or the provider would only forget the resource, and leave it in place. */
function outlivesDeletion(state: unknown): boolean {
  if (!isRecord(state) || state.external === true) return false;
  return Boolean(state.retainOnDelete) || Boolean(state.deletedWith) || field(state.inputs, "skipDestroy") === true;
}

/** The outputs that still hold after a step: all but those of the inputs that it changes. */
function lastingOutputs(oldState: unknown, newState: unknown): unknown {
  const outputs = field(oldState, "outputs");
  if (!isRecord(outputs)) return outputs;
  const inputOf = (state: unknown, key: string): unknown => field(field(state, "inputs"), key);
  const lasts = (key: string): boolean => isDeepStrictEqual(inputOf(oldState, key), inputOf(newState, key));
  return Object.fromEntries(Object.entries(outputs).filter(([key]) => lasts(key)));
}

function requireWholePreview(document: SourceDocument, steps: readonly unknown[]): void {
  const summary = field(document.value, "changeSummary");
  const failure = listAt(document, "diagnostics").findIndex((entry) => field(entry, "severity") === "error");
  if (failure >= 0)
    refuse(document, ["diagnostics", failure], "the preview failed, so resources may be missing from it");
  if (!isRecord(summary)) refuse(document, [], "the preview has no `changeSummary`, so it may be incomplete");
  for (const op of ["same", "create", "update", "replace", "import", "delete"]) {
    const counted = summary[op] ?? 0;
    if (typeof counted !== "number") {
      const found = typeof counted === "string" ? "is in quotes" : "is not a number";
      refuse(
        document,
        ["changeSummary", op],
        `\`changeSummary.${op}\` ${found}, so the file is not as Pulumi wrote it`,
      );
    }
    const listed = steps.filter((step) => field(step, "op") === op).length;
    if (listed >= counted) continue;
    const message = `the preview is partial: it lists ${listed} of ${counted} resources whose step is "${op}"`;
    refuse(document, ["changeSummary", op], message, "Write it again with `pulumi preview --json --show-sames`.");
  }
}

export function graphOfPreview(document: SourceDocument): Graph {
  const steps = listAt(document, "steps");
  requireWholePreview(document, steps);

  const resources = new Map<string, { op: unknown; resource: Resource }>();
  const retained = new Map<string, Resource>();
  for (const [index, step] of steps.entries()) {
    const [op, newState, oldState] = ["op", "newState", "oldState"].map((key) => field(step, key));
    const isRemoval = REMOVALS.includes(op as string);
    // Only a resource that stays in place keeps its id and outputs.
    const stays =
      op === "same" || op === "update" || op === "read" || op === "refresh" || IMPORTS.includes(op as string);
    if (!stays && outlivesDeletion(oldState)) {
      const old = resourceAt(document, ["steps", index, "oldState"], oldState);
      retained.set(`${old.urn} ${old.id}`, old);
    }
    if (isRemoval) continue;
    const known = stays ? { id: field(oldState, "id"), outputs: lastingOutputs(oldState, newState) } : {};
    const resource = resourceAt(document, ["steps", index, "newState"], newState, known);
    const earlier = resources.get(resource.urn);
    if (op === "create" && earlier?.op === "create") {
      refuse(document, ["steps", index], "two steps create the same resource");
    }
    resource.isAdopted ||=
      IMPORTS.includes(op as string) ||
      op === "read" ||
      earlier?.resource.isAdopted ||
      (stays && isRecord(oldState) && Boolean(oldState.importID));
    resources.set(resource.urn, { op, resource });
  }
  // Of two resources with one URN, references mean the later.
  return new Graph([...retained.values(), ...[...resources.values()].map(({ resource }) => resource)]);
}

export function graphOfExport(document: SourceDocument): Graph {
  const version = field(document.value, "version");
  if (typeof version === "string")
    refuse(document, ["version"], "`version` is in quotes, so the file is not as Pulumi wrote it");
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
