/** Checks requests against Proxmox's own API schema, if there is a copy. */
import { existsSync, readFileSync } from "node:fs";
import type { Params } from "./cluster.js";

interface Property {
  type?: string;
  optional?: number | string;
  enum?: string[];
  pattern?: string;
  minimum?: number;
  maximum?: number;
  maxLength?: number;
  format?: string | Record<string, Property>;
  default_key?: number;
  alias?: string;
}

export interface Operation {
  parameters: { properties?: Record<string, Property> };
  permissions?: { check?: unknown[] };
}

export type Schema = Record<string, Record<string, Operation | undefined> | undefined>;

interface ViewerEntry {
  path: string;
  info?: Schema[string];
  children?: ViewerEntry[];
}

function flatten(entries: ViewerEntry[] = []): [string, Schema[string]][] {
  return entries.flatMap(({ path, info, children }) => [[path, info], ...flatten(children)]);
}

/** Reads `apidata.js` of Proxmox's API viewer, or JSON with the same operations under `routes`, by path and method. */
export function loadSchema(file: string): Schema | undefined {
  if (!existsSync(file)) return undefined;
  const content = readFileSync(file, "utf8");
  if (file.endsWith(".json")) return JSON.parse(content).routes;
  const tree = content.slice(content.indexOf("["), content.indexOf("\n]") + "\n]".length);
  return Object.fromEntries(flatten(JSON.parse(tree)));
}

function matches(pattern: string, value: string): boolean {
  // Perl writes a compiled pattern's flags into a group.
  return new RegExp(`^(?:${pattern.replace(/\(\?\^\w*:/g, "(?:")})$`, /\(\?\^\w*i/.test(pattern) ? "i" : "").test(
    value,
  );
}

function listFault(format: Record<string, Property>, list: string): string | undefined {
  for (const part of list.split(",")) {
    const [, key = Object.keys(format).find((name) => format[name]?.default_key), value = ""] =
      /^(?:([^=]+)=)?(.*)$/s.exec(part) ?? [];
    const property = format[`${key}`];
    const fault = property ? !property.alias && valueFault(property, value) : "is not defined";
    if (fault) return `has ${key}, which ${fault}`;
  }
  return undefined;
}

function valueFault(property: Property, value: string): string | undefined {
  const { type, pattern, minimum = -Infinity, maximum = Infinity, maxLength = Infinity, format } = property;
  if (type === "boolean") return /^[01]$/.test(value) ? undefined : "is not 0 or 1";
  if (type === "integer" || type === "number") {
    const isNumber = (type === "integer" ? /^-?\d+$/ : /^-?\d+(\.\d+)?$/).test(value);
    return isNumber && Number(value) >= minimum && Number(value) <= maximum ? undefined : `is not a valid ${type}`;
  }
  if (value.length > maxLength) return "is too long";
  if (property.enum && !property.enum.includes(value)) return "is not in the enumeration";
  if (pattern && !matches(pattern, value)) return "does not match the pattern";
  return typeof format === "object" ? listFault(format, value) : undefined;
}

export function faultsOf({ parameters: { properties = {} } }: Operation, params: Params): string[] {
  const given = Object.entries(params).flatMap(([name, value]) => {
    const property = properties[name] ?? properties[name.replace(/\d+$/, "[n]")];
    const fault = property ? valueFault(property, value) : "is not defined in the schema";
    return fault ? [`${name} ${fault}`] : [];
  });
  const missing = Object.entries(properties).filter(([name, { optional }]) => !Number(optional) && !(name in params));
  return [...given, ...missing.map(([name]) => `${name} is missing`)];
}
