/** Small pieces from which the validation of each kind is put together. */
import { type Props, UNKNOWN } from "../../../graph.js";
import { isRecord } from "../../../values.js";
import { isAbsent } from "../objects.js";

/** A reason for which the API server or Cilium would not take an object. */
export type Flaw = [path: string, message: string];
export type Check = (value: unknown, path: string) => Flaw[];

const below = (path: string, key: string | number): string => (path ? `${path}.${key}` : String(key));

function isNot(what: string, value: unknown, path: string): Flaw[] {
  return [[path, value === UNKNOWN ? "cannot be seen" : `is not ${what}`]];
}

export function is(what: string, test: (value: unknown) => boolean): Check {
  return (value, path) => (test(value) ? [] : isNot(what, value, path));
}

export function isText(what: string, test: (text: string) => boolean): Check {
  return is(what, (value) => typeof value === "string" && test(value));
}

export function oneOf(...choices: string[]): Check {
  return isText(`one of ${choices.join(", ")}`, (text) => choices.includes(text));
}

export function wholeNumber(least: number, most: number): Check {
  return is(
    `a whole number from ${least} to ${most}`,
    (value) => typeof value === "number" && Number.isInteger(value) && value >= least && value <= most,
  );
}

export const anything: Check = () => [];
export const anyText = isText("text", () => true);
export const trueOrFalse = is("true or false", (value) => typeof value === "boolean");

/** For what only describes an object. Pulumi creates nothing that depends on an object that was refused. */
export function orComputed(check: Check): Check {
  return (value, path) => (value === UNKNOWN ? [] : check(value, path));
}

export interface ListLimits {
  least?: number;
  most?: number;
  isSet?: boolean;
}

export function listOf(item: Check, { least = 0, most = Infinity, isSet = false }: ListLimits = {}): Check {
  return (value, path) => {
    if (!Array.isArray(value)) return isNot("a list", value, path);
    if (value.length < least) return [[path, "is empty"]];
    if (value.length > most) return [[path, `has more than ${most} items`]];
    if (isSet && new Set(value).size < value.length) return [[path, "has an item twice"]];
    return value.flatMap((one, index) => item(one, below(path, index)));
  };
}

export function mapOf(key: Check, item: Check): Check {
  return (value, path) => {
    if (!isRecord(value)) return isNot("a mapping", value, path);
    return Object.entries(value).flatMap(([name, one]) => [
      ...key(name, below(path, name)),
      ...(one === undefined ? [] : item(one, below(path, name))),
    ]);
  };
}

export interface MappingLimits {
  required?: readonly string[];
  /** What is wrong with the fields together. It runs only if each of them is valid. */
  together?(fields: Props): string | undefined;
}

/** A null field counts as absent, but strict validation refuses an unknown field even then. */
export function mapping(fields: Record<string, Check>, { required = [], together }: MappingLimits = {}): Check {
  return (value, path) => {
    if (!isRecord(value)) return isNot("a mapping", value, path);
    const flaws = Object.entries(value).flatMap(([key, one]): Flaw[] => {
      const check = Object.hasOwn(fields, key) ? fields[key] : undefined;
      if (!check) return one === undefined ? [] : [[below(path, key), "is not a field that is known to be valid"]];
      return isAbsent(one) ? [] : check(one, below(path, key));
    });
    for (const key of required) if (isAbsent(value[key])) flaws.push([below(path, key), "is missing"]);
    const conflict = flaws.length === 0 ? together?.(value) : undefined;
    return conflict === undefined ? flaws : [[path, conflict]];
  };
}

export const lengthOf = (list: unknown): number => (Array.isArray(list) ? list.length : 0);
