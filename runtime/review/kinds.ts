import { basename } from "node:path";
import type { SourceDocument } from "../../core/document.js";
import { isRecord } from "../../policy-packs/values.js";

export const KINDS = ["environment", "compose", "helm-values", "manifest", "preview", "export"] as const;
export type Kind = (typeof KINDS)[number];

const has = (value: unknown, ...keys: string[]): boolean =>
  isRecord(value) && keys.every((key) => Object.hasOwn(value, key));

/** The kind that a file's name promises. In a folder, such a file is never passed over as somebody else's. */
export function kindByName(file: string): Kind | undefined {
  const name = basename(file).toLowerCase();
  if (/^\.?(docker-)?compose([.-].*)?\.ya?ml$|[._-]compose\.ya?ml$/.test(name)) return "compose";
  return /(^|\.)sandfleet\.(ya?ml|json)$/.test(name) ? "environment" : undefined;
}

export function pulumiKind(value: unknown): Kind | undefined {
  if (has(value, "services")) return undefined;
  if (has(value, "steps") && !has(value, "changeSummary")) {
    // CI pipelines have `steps` too.
    const [first] = [Reflect.get(value as object, "steps")].flat();
    return has(first, "op") || has(first, "newState") ? "preview" : undefined;
  }
  if (has(value, "changeSummary") || has(value, "diagnostics", "config")) return "preview";
  return has(value, "version", "deployment") ? "export" : undefined;
}

/** A file that fits both Compose and the Helm chart is taken as Compose, where it is the more open, unless its name says values. */
export function kindOf(file: string, documents: readonly SourceDocument[]): Kind | undefined {
  const values = documents.map(({ value }) => value);
  const [first] = values;
  const profile = has(first, "profile") ? String(Reflect.get(first as object, "profile")) : "";
  if (/^\s*[THN]\d/i.test(profile) || (profile !== "" && has(first, "version", "name"))) return "environment";
  const promised = kindByName(file);
  if (promised === "environment") return promised;

  const hasServices = values.some((value) => isRecord(value) && isRecord(value.services));
  if (!hasServices && values.some((value) => has(value, "apiVersion", "kind"))) return "manifest";
  if (promised) return promised;
  const isCompose = values.some(
    (value) => isRecord(value) && isRecord(value.services) && Object.values(value.services).some(isRecord),
  );
  return (
    pulumiKind(first) ??
    (isCompose ||
    (has(first, "include") && Object.keys(first as object).every((key) => /^(include|name|x-.*)$/.test(key)))
      ? "compose"
      : undefined)
  );
}
