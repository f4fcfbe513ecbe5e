import { basename } from "node:path";
import { isDockerfile } from "../core/compose/dockerfile.js";
import { COMPOSE_KEYS, isUnderstood } from "../core/compose/keys.js";
import type { SourceDocument } from "../core/document.js";
import { isHelmValues } from "../policy-packs/sources/kubernetes/index.js";
import { isRecord } from "../policy-packs/values.js";

export const KINDS = [
  "environment",
  "compose",
  "helm-values",
  "manifest",
  "preview",
  "export",
  "dockerfile",
  "harbor-task",
] as const;
export type Kind = (typeof KINDS)[number];

export const HARBOR_TASK_FILE = "task.toml";

const has = (value: unknown, ...keys: string[]): boolean =>
  isRecord(value) && keys.every((key) => Object.hasOwn(value, key));

/** The kind that a file's name promises. In a folder, such a file is never passed over as somebody else's. */
export function kindByName(file: string): Kind | undefined {
  if (basename(file) === HARBOR_TASK_FILE) return "harbor-task";
  if (isDockerfile(file) && !/\.(ya?ml|json)$/i.test(file)) return "dockerfile";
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

const servicesIn = (value: unknown): unknown[] =>
  isRecord(value) && isRecord(value.services) ? Object.values(value.services) : [];

/** Keys that no other chart is likely to have. Another chart's values say nothing about what Inspect's would make. */
const INSPECT_CHART_KEYS = ["allowDomains", "allowDomainsPorts", "allowCIDR", "allowEntities", "additionalResources"];
const SHARED_SERVICE_KEYS = ["image", "command", "volumes", "networks", "ports"];

/** A file that fits both Compose and the chart is taken as Compose, where it is more open, unless its name says values. */
function isChartValues(file: string, value: unknown): boolean {
  const services = servicesIn(value);
  if (services.length === 0 && !INSPECT_CHART_KEYS.some((key) => has(value, key))) return false;
  const isComposeOnly = (key: string): boolean =>
    isUnderstood(COMPOSE_KEYS.service, key) && !SHARED_SERVICE_KEYS.includes(key);
  const hasComposeKey = services.some((service) => isRecord(service) && Object.keys(service).some(isComposeOnly));
  return isHelmValues(value) || (/values/i.test(basename(file)) && !hasComposeKey);
}

function isEnvironment(value: unknown): boolean {
  const profile = isRecord(value) ? value.profile : undefined;
  return (typeof profile === "string" && /^\s*[THN]\d/i.test(profile)) || has(value, "profile", "version", "name");
}

function isCompose(value: unknown): boolean {
  const onlyIncludes =
    has(value, "include") &&
    Object.keys(value as object).every((key) => key.startsWith("x-") || isUnderstood(COMPOSE_KEYS.file, key));
  return onlyIncludes || servicesIn(value).some(isRecord);
}

export function kindOf(file: string, documents: readonly SourceDocument[]): Kind | undefined {
  const values = documents.map(({ value }) => value);
  const [first] = values;
  // Compose drops a key that is tagged `!reset` before it looks at the file, so such a key says nothing of its kind.
  const hasComposeTag = ({ value, tagAt }: SourceDocument): boolean =>
    isRecord(value) && Object.keys(value).some((key) => tagAt?.([key]));
  if (documents.some(hasComposeTag)) return "compose";
  if (isEnvironment(first)) return "environment";
  const isManifest = values.some((value) => has(value, "apiVersion", "kind")) && !values.some(isCompose);
  const kind = isManifest ? "manifest" : (kindByName(file) ?? pulumiKind(first));
  if (kind) return kind;
  if (isChartValues(file, first)) return "helm-values";
  return values.some(isCompose) ? "compose" : undefined;
}
