/** Reads `allow`, `trust` and `setup`, with the files that they name. */
import { X509Certificate } from "node:crypto";
import { z } from "zod";
import { BACKENDS, type BackendName } from "../backends/index.js";
import { pemCertificates } from "../certificates.js";
import type { Path, SourceDocument } from "../document.js";
import { domainsCover } from "../domains.js";
import type { DoorForm, RequestRule } from "../door.js";
import { InputError, type Problem } from "../errors.js";
import { formatProfile } from "../profile.js";
import type { AllowEntries } from "./allow-schema.js";
import type { Environment } from "./environment.js";
import { domainPattern } from "./fields.js";
import { type EnvironmentFile, MOST_ALLOWED_NAMES } from "./schema.js";
import { type Fault, problemOf, validate } from "./validate.js";

export interface DoorSource {
  locate: SourceDocument["locate"];
  /** Reads a file that the key at `path` names. Throws if there is none. */
  read(name: string, path: Path): { file: string; text: string };
}

/** One name of a list, and the entry that it came from. */
interface Listed {
  rule: RequestRule;
  isInspected: boolean;
  path: Path;
}

/** A team's list: one domain a line, with `#` comments. */
function parseAllowList(text: string, file: string): string[] {
  const entries = text
    .split(/\r\n?|\n/)
    .map((line, index) => ({ name: line.replace(/#.*/, "").trim(), line: index + 1 }))
    .filter(({ name }) => name !== "");
  const locate: SourceDocument["locate"] = ([, index]) => ({ file, line: entries[Number(index)]?.line });
  const schema = z.object({ allow: z.array(domainPattern) });
  return validate(schema, { value: { allow: entries.map(({ name }) => name) }, locate }).allow;
}

function expand(entries: AllowEntries, key: Path, source: DoorSource): Listed[] {
  return entries.flatMap((entry, index) => {
    const path = [...key, index];
    const { name, include, ...limits } = typeof entry === "string" ? { name: entry, include: undefined } : entry;
    const list = include === undefined ? undefined : source.read(include, path);
    const names = list ? parseAllowList(list.text, list.file) : [name ?? ""];
    const isInspected = Object.keys(limits).length > 0;
    return names.map((one) => ({ rule: { name: one, ...limits }, isInspected, path }));
  });
}

function doorOf(list: Listed[]): { allow: string[]; inspected?: RequestRule[] } {
  const rules = new Map(list.filter(({ isInspected }) => isInspected).map(({ rule }) => [JSON.stringify(rule), rule]));
  return {
    allow: [...new Set(list.map(({ rule }) => rule.name))].sort(),
    ...(rules.size > 0 && { inspected: [...rules.values()].sort((a, b) => a.name.localeCompare(b.name, "en")) }),
  };
}

function* listFaults(list: Listed[], key: Path, backend: BackendName | undefined): Generator<Fault> {
  const { allow, inspected = [] } = doorOf(list);
  if (Math.max(allow.length, inspected.length) > MOST_ALLOWED_NAMES) {
    return yield { path: key, message: `has more than ${MOST_ALLOWED_NAMES} names`, fix: "Use a mirror or wildcards." };
  }
  const limited = inspected.map(({ name }) => name);
  for (const { rule, isInspected, path } of list) {
    if (!isInspected && domainsCover(limited, rule.name)) {
      const message = `allows every request to ${rule.name}, which another entry limits`;
      yield { path, message, fix: "Remove one of the two, or give this one the `methods` that it needs." };
    }
  }
  const deep = list.find(({ rule }) => rule.name.startsWith("**."));
  if (deep && lacks(backend, "deep-wildcards")) {
    const message = `has ${deep.rule.name}, and the ${backend} back end cannot match names of any depth`;
    yield { path: deep.path, message, fix: "Write a `*.` pattern for each depth, or the exact names." };
  }
  const opened = list.find(({ isInspected }) => isInspected);
  if (opened && lacks(backend, "inspection")) {
    const message = `needs a gateway that inspects requests, which the ${backend} back end does not have`;
    yield {
      path: opened.path,
      message,
      fix: "Use a read-only mirror, or a back end that has one: see docs/gateway.md.",
    };
  }
}

function lacks(backend: BackendName | undefined, form: DoorForm): boolean {
  return backend === undefined ? form !== "deep-wildcards" : !BACKENDS[backend].doorForms?.includes(form);
}

function* setupFaults({ setup, profile }: EnvironmentFile, backend: BackendName | undefined): Generator<Fault> {
  if (setup === undefined) return;
  const label = formatProfile(profile);
  const widens = setup.allow.length > 0;
  if (backend === undefined) {
    yield { path: ["setup"], message: `has no effect at ${label}, which builds no sandbox`, fix: "Remove it." };
  } else if (widens && profile.network !== "N0" && lacks(backend, profile.network === "N2" ? "setup-at-n2" : "setup")) {
    const message = `cannot be honoured at ${profile.network} on the ${backend} back end`;
    yield { path: ["setup", "allow"], message, fix: "Build what setup would fetch into the image." };
  } else if (profile.network === "N0" && widens) {
    const message = `has no effect at ${label}, which allows the whole internet`;
    yield { path: ["setup", "allow"], message, fix: "Remove it, or use N1 or N2." };
  }
}

/** Only the certificates are kept, so a key that was saved beside them goes no further. */
function certificatesIn({ file, text }: { file: string; text: string }): string[] {
  const refuse = (message: string): never => {
    throw new InputError({ file, message, fix: "Give the authority's certificate in PEM form." });
  };
  const blocks = pemCertificates(text);
  if (blocks.length === 0) refuse("this holds no PEM certificate");
  return blocks.map((block) => {
    try {
      return new X509Certificate(block).toString();
    } catch {
      return refuse("a certificate in this file is damaged");
    }
  });
}

export function loadDoor(
  written: EnvironmentFile,
  backend: BackendName | undefined,
  source: DoorSource,
): Pick<Environment, "allow" | "inspected" | "trust" | "setup"> {
  const standing = expand(written.allow, ["allow"], source);
  const forSetup = expand(written.setup?.allow ?? [], ["setup", "allow"], source);
  const faults = [
    ...listFaults(standing, ["allow"], backend),
    ...listFaults(forSetup, ["setup", "allow"], backend),
    ...setupFaults(written, backend),
  ];
  if (written.trust.length > 0 && ![...standing, ...forSetup].some(({ isInspected }) => isInspected)) {
    const message = "has no effect, since the gateway opens TLS for no entry of `allow`";
    faults.push({ path: ["trust"], message, fix: "Remove it, or give an entry `access: read`." });
  }
  const problems: Problem[] = faults.map((fault) => problemOf(fault, source.locate));
  if (problems.length > 0) throw new InputError(problems);

  const trust = written.trust.flatMap((name, index) => certificatesIn(source.read(name, ["trust", index])));
  return {
    ...doorOf(standing),
    ...(trust.length > 0 && { trust }),
    ...(written.setup && { setup: { ...doorOf(forSetup), command: written.setup.command } }),
  };
}
