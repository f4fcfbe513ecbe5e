/** A task's own values for Inspect's chart, under the environment's `samples` settings. */
import { isMap, parseDocument } from "yaml";
import { capabilityName } from "../../../core/capabilities.js";
import { parseSource } from "../../../core/document.js";
import type { Environment } from "../../../core/environment/environment.js";
import { InputError } from "../../../core/errors.js";
import { type Finding, rejects } from "../../../core/findings.js";
import { parseBytes } from "../../../core/quantities.js";
import { redact } from "../../../core/secrets.js";
import type { Change } from "../../../core/task-changes.js";
import { at } from "../../../policy-packs/rules/kubernetes/objects.js";
import { listOf, servicesOf } from "../../../policy-packs/sources/kubernetes/chart.js";
import { isRecord, isUnset } from "../../../policy-packs/values.js";
import { asksForEverything, narrowed, openNetworkChange } from "../domains.js";
import { addedCapabilities } from "../privileges.js";
import { networkValues } from "./values.js";

/** The keys of a values file that say what a sandbox may reach. */
const REACH_KEYS = ["allowDomains", "allowDomainsPorts", "allowEntities", "allowCIDR", "networkPolicy"];
/** What the chart gives a service that has no `resources`. */
const CHART_LIMITS = { cpu: "500m", memory: "2Gi" };

type Values = Record<string, unknown>;

/** A value of undefined takes the key out. */
interface Edit {
  path: string[];
  value: unknown;
}

export interface FittedValues {
  edits: Edit[];
  changes: Change[];
  /** The sample's list, where the profile has replaced the task's. */
  allow?: string[];
}

export function asksBeyondProfile(finding: Finding): boolean {
  return rejects(finding) && finding.axis === "network" && REACH_KEYS.includes(finding.path.split(".")[0] ?? "");
}

/** Replaces what the values may reach with as much of it as the profile allows. */
export function fitReach(values: Values, environment: Environment): FittedValues {
  const texts = (key: string): string[] => listOf(values[key]).map(String);
  const asked = { domains: texts("allowDomains"), entities: texts("allowEntities") };
  const isOpen =
    asksForEverything(asked) ||
    texts("allowCIDR").includes("0.0.0.0/0") ||
    at(values, "networkPolicy.enabled") === false;
  const isListed = environment.profile.network !== "N0";
  const list =
    isOpen || !isListed ? { allow: environment.allow, changes: [] } : narrowed(environment, asked, "allowDomains");
  const own = { ...environment, allow: list.allow };
  const reach: Values = isOpen || isListed ? networkValues(own) : { allowDomains: asked.domains };

  const replaced = REACH_KEYS.filter((key) => key !== "allowDomains" && !isUnset(values[key]));
  const leftOut = replaced.map((key): Change => {
    const message = `\`${key}\` is left out: ${redact(JSON.stringify(values[key]))}`;
    return { kind: "network", key, message };
  });
  return {
    edits: REACH_KEYS.map((key) => ({ path: [key], value: reach[key] })),
    changes: isOpen ? [openNetworkChange(own, replaced[0] ?? "allowDomains")] : [...list.changes, ...leftOut],
    allow: environment.profile.network === "N1" ? list.allow : undefined,
  };
}

/** Gives each service `samples.limits` if it has no `resources`, and `samples.capAdd`. */
export function fitServices(values: Values, environment: Environment): FittedValues {
  const { limits: { cpus, memory } = {}, capAdd = [] } = environment.samples ?? {};
  const limits = {
    cpu: cpus === undefined ? CHART_LIMITS.cpu : `${Math.ceil(cpus * 1000)}m`,
    memory: memory === undefined ? CHART_LIMITS.memory : `${Math.ceil((parseBytes(memory) ?? 0) / 1024)}Ki`,
  };
  const fitted: FittedValues = { edits: [], changes: [] };
  for (const [name, service] of servicesOf(values)) {
    if ((cpus ?? memory) !== undefined && isUnset(service.resources)) {
      fitted.edits.push({ path: ["services", name, "resources"], value: { limits, requests: { ...limits } } });
      const message = `it is limited to ${limits.cpu} CPU and ${limits.memory} of memory, where the task sets no limit`;
      fitted.changes.push({ kind: "limits", service: name, key: "resources", values: Object.values(limits), message });
    }
    if (capAdd.length > 0) {
      const add = [...listOf(at(service, "securityContext.capabilities.add")), ...capAdd.map(capabilityName)];
      fitted.edits.push({ path: ["services", name, "securityContext", "capabilities", "add"], value: add });
      fitted.changes.push(...addedCapabilities(name, environment));
    }
  }
  return fitted;
}

export function valuesOf(text: string, file: string): Values {
  const { value } = parseSource(text, file);
  return isRecord(value) ? value : {};
}

/** Every other scalar keeps its spelling, since Helm reads some of them differently from YAML 1.2. */
export function edited(text: string, edits: readonly Edit[]): string {
  if (edits.length === 0) return text;
  const document = parseDocument(text, { schema: "failsafe" });
  const canHold = (path: string[]): boolean =>
    path.every((_, depth) => {
      const parent = document.getIn(path.slice(0, depth), true);
      return parent === undefined || parent === null || isMap(parent);
    });
  for (const { path, value } of edits) {
    if (!canHold(path)) {
      throw new InputError({
        message: `\`${path.join(".")}\` cannot be set for \`samples\`, since it stands below an alias or an empty value`,
        fix: "Write that part of the values out in full.",
      });
    }
    if (value !== undefined) document.setIn(path, document.createNode(JSON.parse(JSON.stringify(value), asText)));
    else if (document.hasIn(path)) document.deleteIn(path);
  }
  return document.toString({ lineWidth: 0 });
}

/** This schema has only text, which is written bare wherever it can be. */
function asText(_key: string, value: unknown): unknown {
  return typeof value === "number" ? String(value) : value;
}
