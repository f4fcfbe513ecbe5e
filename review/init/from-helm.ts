/** Values for the chart of Inspect's Kubernetes plugin, as the services of an environment. */

import type { Path, SourceDocument } from "../../core/document.js";
import { domainPattern } from "../../core/environment/fields.js";
import { servicesSchema } from "../../core/environment/schema.js";
import { validate } from "../../core/environment/validate.js";
import { MIB, parseQuantity } from "../../core/quantities.js";
import { field, isRecord, isUnset } from "../../policy-packs/values.js";
import type { Change, Draft } from "./draft.js";

/** The chart merges the values over a `default` service of its own, and gives every service these limits. */
const CHART_SERVICE = { image: "python:3.12-bookworm", command: ["tail", "-f", "/dev/null"] };
const CHART_LIMITS = { cpu: "500m", memory: "2Gi" };

const quantity = (written: unknown): number => parseQuantity(written) ?? Number.NaN;
const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
const entriesOf = (value: unknown): [string, unknown][] => (isRecord(value) ? Object.entries(value) : []);
const seconds = (value: unknown): string | undefined => (typeof value === "number" ? `${value}s` : undefined);

type LeaveOut = (...path: Path) => void;

function leaveOthers(value: unknown, kept: string[], leaveOut: LeaveOut): void {
  for (const [key, item] of entriesOf(value)) if (!kept.includes(key) && !isUnset(item)) leaveOut(key);
}

function serviceOf(values: unknown, hasNetworks: boolean, leaveOut: LeaveOut): object {
  const get = (...keys: string[]): unknown => {
    const value = keys.reduce((parent, key) => (isRecord(parent) ? field(parent, key) : undefined), values);
    return isUnset(value) && value !== 0 ? undefined : value;
  };
  const carried = [
    "image",
    "command",
    "args",
    "workingDir",
    "env",
    "resources",
    "volumes",
    "networks",
    "networkIsolated",
  ];
  leaveOthers(
    values,
    [...carried, "dnsRecord", "additionalDnsRecords", "securityContext", "readinessProbe", "ports"],
    leaveOut,
  );
  leaveOthers(get("securityContext"), ["runAsUser", "runAsGroup", "readOnlyRootFilesystem"], (key) =>
    leaveOut("securityContext", key),
  );
  leaveOthers(get("resources", "limits"), ["cpu", "memory"], (key) => leaveOut("resources", "limits", key));
  const keep = (key: string, isKept: (item: unknown) => boolean): unknown[] =>
    listOf(get(key)).filter((item, index) => {
      if (!isKept(item)) leaveOut(key, index);
      return isKept(item);
    });

  const variables = keep("env", (entry) => isRecord(entry) && entry.valueFrom === undefined);
  const volumes = keep("volumes", (entry) => typeof entry === "string");
  const probe = get("readinessProbe", "exec", "command");
  if (get("readinessProbe") && !probe) leaveOut("readinessProbe");
  const user = [get("securityContext", "runAsUser"), get("securityContext", "runAsGroup")];
  const isIsolated = get("networkIsolated") === true;
  return {
    image: get("image") ?? CHART_SERVICE.image,
    entrypoint: get("command"),
    command: get("args"),
    workingDir: get("workingDir"),
    environment:
      variables.length > 0
        ? Object.fromEntries(variables.map((entry) => [field(entry, "name"), field(entry, "value") ?? ""]))
        : undefined,
    cpus: quantity(get("resources", "limits", "cpu") ?? CHART_LIMITS.cpu),
    memory: `${Math.ceil(quantity(get("resources", "limits", "memory") ?? CHART_LIMITS.memory) / MIB)}m`,
    volumes: volumes.length > 0 ? volumes : undefined,
    networks: isIsolated ? [] : (get("networks") ?? (hasNetworks ? [] : undefined)),
    aliases: get("additionalDnsRecords"),
    user: user[0] === undefined ? undefined : user.filter((id) => id !== undefined).join(":"),
    readOnly: get("securityContext", "readOnlyRootFilesystem"),
    healthcheck: probe && {
      test: ["CMD", ...listOf(probe)],
      interval: seconds(get("readinessProbe", "periodSeconds")),
      timeout: seconds(get("readinessProbe", "timeoutSeconds")),
      startPeriod: seconds(get("readinessProbe", "initialDelaySeconds")),
      retries: get("readinessProbe", "failureThreshold"),
    },
  };
}

export function draftOfHelmValues({ value, locate }: SourceDocument): Draft {
  const changes: Change[] = [];
  const leaveOut: LeaveOut = (...path) => {
    changes.push({ ...locate(path), message: `left out \`${path.join(".")}\`, which an environment cannot hold` });
  };
  leaveOthers(value, ["services", "networks", "volumes", "allowDomains"], leaveOut);
  const allow: string[] = [];
  for (const [index, name] of listOf(field(value, "allowDomains")).entries()) {
    const pattern = domainPattern.safeParse(name).data;
    if (pattern) allow.push(pattern);
    else leaveOut("allowDomains", index);
  }

  const written = new Map(entriesOf(field(value, "services")));
  const own = written.get("default");
  if (own === undefined) changes.push({ ...locate([]), message: "added the service default, as the chart does" });
  if (own !== null) written.set("default", { ...CHART_SERVICE, ...(isRecord(own) && own) });
  const networks = entriesOf(field(value, "networks")).map(([name]) => name);
  const services = [...written]
    .filter(([, service]) => service !== null)
    .map(([name, service]) => [
      name,
      serviceOf(service, networks.length > 0, (...path) => leaveOut("services", name, ...path)),
    ]);
  const document = {
    value: JSON.parse(JSON.stringify(Object.fromEntries(services))),
    locate: (path: Path) => locate(["services", ...path]),
  };
  const validated = validate(servicesSchema, document);
  for (const [name] of Object.entries(validated).filter(([, service]) => service.networks?.length === 0)) {
    changes.push({ ...locate(["services", name]), message: `${name}: joins no network, so it reaches nothing at all` });
  }
  return {
    services: validated,
    networks: Object.fromEntries(networks.map((name) => [name, {}])),
    allow,
    changes,
    locate: (service, key) => locate(["services", service, key]),
  };
}
