import { isIP } from "node:net";
import { domainToASCII } from "node:url";
import { isOpenWildcard } from "./domain-risks.js";
import { InputError } from "./errors.js";

const LABEL = /^[a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9_])?$/;

/** An internal package mirror: the one way to let a sandbox at N1 reach a private address or another port. */
export interface Mirror {
  name: string;
  /** The IPv4 range within which the name must resolve. */
  range: string;
  port: number;
}

/** The `*.` or `**.` that a pattern starts with; empty for a name. */
export function wildcardOf(pattern: string): string {
  return /^\*\*?\./.exec(pattern)?.[0] ?? "";
}

/** A name, `*.name` or `**.name` in canonical form: lower case, ASCII, no trailing dot. */
export function parseDomainPattern(text: string): string {
  const refuse = (cause: string, fix: string): never => {
    throw new InputError({ message: `${JSON.stringify(text)} ${cause}`, fix });
  };
  const trimmed = text.trim().replace(/\.$/, "");
  if (trimmed.includes("://")) {
    refuse("is a URL, not a domain", `Write only the name: ${URL.parse(trimmed)?.hostname || "example.org"}.`);
  }
  const wildcard = wildcardOf(trimmed);
  const written = trimmed.slice(wildcard.length);
  if (written.includes("*")) {
    refuse("has a wildcard that is not a whole first label", "Write *.example.org or **.example.org, or use N0.");
  }
  const name = /^[^\s/:@?#%\\]+$/.test(written) ? domainToASCII(written) : "";
  if (isIP(name) || isIP(written.split("/")[0] ?? "")) {
    refuse("is an address, not a domain", "Allow a name. For an internal service, add an entry to `mirrors`.");
  }
  if (name.length > 253 || !name.split(".").every((label) => LABEL.test(label))) {
    refuse("is not a domain name", "Write a name such as example.org or *.example.org, with no port or path.");
  }
  return `${wildcard}${name}`;
}

/** In a ceiling: any list that an environment file could hold. `parseDomainPattern` never lets a user write it. */
export const ANY_NAMED_LIST = "**";

function isListable(pattern: string): boolean {
  const labels = pattern.slice(wildcardOf(pattern).length).split(".");
  return labels.every((label) => LABEL.test(label)) && !isIP(pattern) && !isOpenWildcard(pattern);
}

/**
 * Every pattern that covers a name, or every name of another pattern.
 * `*` stands for exactly one label, as in TLS certificates and Cilium, and `**` for one or more. Neither covers the apex.
 */
export function patternsCovering(nameOrPattern: string): string[] {
  const [first = "", ...rest] = nameOrPattern.split(".");
  if (first === "" || rest.length === 0) return [nameOrPattern];
  const isOneLabel = !first.includes("*");
  const deep = rest.map((_, index) => `**.${rest.slice(index).join(".")}`);
  return [nameOrPattern, ...(isOneLabel ? [`*.${rest.join(".")}`] : []), ...deep];
}

/** Whether canonical patterns allow a name, or every name of another pattern. */
export function domainsCover(patterns: readonly string[], nameOrPattern: string): boolean {
  if (nameOrPattern === ANY_NAMED_LIST) return false;
  if (patterns.includes(ANY_NAMED_LIST) && isListable(nameOrPattern)) return true;
  return patternsCovering(nameOrPattern).some((pattern) => patterns.includes(pattern));
}
