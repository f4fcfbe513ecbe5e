/** What version 0.14 of Inspect's agent-env chart takes, and where it pastes text into YAML unquoted. */
import type { Path } from "../../../core/document.js";
import { isRecord } from "../../values.js";

const names = (list: string): string[] => list.trim().split(/\s+/);

/** Keys that no compose file has. */
export const CHART_ONLY_KEYS = names(`additionalResources allowCIDR allowDomains allowDomainsPorts allowEntities
  automountServiceAccountToken corednsCommand corednsImage corednsReadyPort corednsSecurityContext corednsUpstream
  extraContainers imagePullSecrets networkPolicy serviceAccountCreate serviceAccountName`);
export const CHART_ONLY_SERVICE_KEYS = names(`additionalDnsRecords args dnsRecord env imagePullPolicy initContainers
  livenessProbe networkIsolated nodeSelector readinessProbe resources runtimeClassName securityContext tolerations
  volumeMounts workingDir`);

const KEYS = [...CHART_ONLY_KEYS, ...names("annotations global labels networks services volumes")];
const SERVICE_KEYS = [...CHART_ONLY_SERVICE_KEYS, ...names("command image networks ports volumes")];
const INIT_KEYS = names("args command image imagePullPolicy name resources securityContext workingDir");

/** Each value at a dotted pattern, in which `*` is any key or item. */
function* matches(value: unknown, steps: readonly string[], path: Path = []): Generator<[Path, unknown]> {
  const [step, ...rest] = steps;
  if (step === undefined) yield [path, value];
  else if (typeof value === "object" && value !== null) {
    for (const [key, item] of Object.entries(value)) {
      if (step === "*" || step === key) yield* matches(item, rest, [...path, key]);
    }
  }
}

const find = (values: unknown, patterns: string): [Path, unknown][] =>
  names(patterns).flatMap((pattern) => [...matches(values, pattern.split("."))]);

/** Values that the chart has no use for. Its schema refuses most of them, and older versions ignore them. */
export function strayValues(values: unknown): Path[] {
  const beyond = (pattern: string, known: string[]): Path[] =>
    find(values, pattern).flatMap(([path]) => (known.includes(String(path.at(-1))) ? [] : [path]));
  return [
    ...beyond("*", KEYS),
    ...beyond("services.*.*", SERVICE_KEYS),
    ...beyond("services.*.initContainers.*.*", INIT_KEYS),
    ...beyond("services.*.env.*.*", ["name", "value"]),
    ...beyond("networkPolicy.*", ["enabled"]),
    ...find(values, "volumes networks").flatMap(([path, value]) => (value === null || isRecord(value) ? [] : [path])),
  ];
}

const PASTED_VALUES = `allowDomains.* allowDomainsPorts.*.* corednsReadyPort corednsUpstream.* global.nameOverride
  global.fullnameOverride services.*.image services.*.imagePullPolicy services.*.workingDir services.*.runtimeClassName
  services.*.networks.* services.*.additionalDnsRecords.* services.*.ports.*.* services.*.env.*.name
  services.*.initContainers.*.name services.*.initContainers.*.image services.*.initContainers.*.imagePullPolicy
  services.*.initContainers.*.workingDir automountServiceAccountToken`;
/** A line break starts a new field or object, and a quote or backslash ends or rewrites a quoted one. */
const BREAKS_OUT = /[\n\r\u0085\u2028\u2029"\\]|^\s*['[{&!|>]/;

/** The chart puts names in labels with no quotes, where YAML 1.1 reads these as numbers, booleans or null. */
const NOT_TEXT = /^(y|n|yes|no|on|off|true|false|null|\d+(e-?\d+)?|0x[\da-f]+|0o[0-7]+|0b[01]+)$/;

/** Values whose text would become YAML of its own, and those whose shape leaves the chart's output in doubt. */
export function unreadableValues(values: unknown): Path[] {
  const mounts = find(values, "services.*.volumes.*").filter(([, value]) => typeof value === "string");
  const pasted = [...find(values, PASTED_VALUES), ...mounts].filter(([, value]) =>
    typeof value === "object" ? value !== null : BREAKS_OUT.test(String(value)),
  );
  const keys = find(values, "labels.* services.* volumes.*").filter(
    ([path]) => !/^[\w./-]+$/.test(String(path.at(-1))),
  );
  const mappings = find(values, "services services.* labels annotations networkPolicy global").filter(
    ([, value]) => value !== null && !isRecord(value),
  );
  const lists = find(
    values,
    `allowDomains allowDomainsPorts allowCIDR allowEntities additionalResources extraContainers services.*.volumes
    services.*.initContainers services.*.env services.*.networks`,
  ).filter(([, value]) => value !== null && !Array.isArray(value));
  const retyped = [
    ...find(values, "global.nameOverride").filter(([, name]) => NOT_TEXT.test(String(name ?? "chart"))),
    ...find(values, "services.*").filter(([path]) => NOT_TEXT.test(String(path.at(-1)))),
  ];
  return [...pasted, ...retyped, ...keys, ...mappings, ...lists].map(([path]) => path);
}
