/** Compose's short forms as long ones, with paths made absolute, so that later steps meet one shape. */
import { resolve, win32 } from "node:path";
import { child, derive, expand, type Fields, fieldsOf, itemsOf, type Node, refuse, textOf } from "./node.js";

type Rewrite = (node: Node, folder: string) => Node;

const isScalar = ({ value }: Node): boolean => typeof value !== "object";
const isOpen = ({ from }: Node): boolean => (from?.open.length ?? 0) > 0;

export const asList = (node: Node): Node => (isScalar(node) ? { ...node, value: [derive(node, node.value)] } : node);

const eachItem =
  (rewrite: Rewrite): Rewrite =>
  (node, folder) => ({ ...node, value: itemsOf(node).map((item) => rewrite(item, folder)) });

function rewriteFields(node: Node, folder: string, rewrites: Readonly<Record<string, Rewrite>>): Node {
  const entries = [...fieldsOf(node)].map(([key, field]): [string, Node] => {
    const rewrite = Object.hasOwn(rewrites, key) && field.value !== null && rewrites[key];
    return [key, rewrite ? rewrite(field, folder) : field];
  });
  return { ...node, value: new Map(entries) };
}

/** Git and web addresses, which Compose takes for build contexts and included files. */
export const isRemote = (path: string): boolean => /^([a-z][\w+-]*:\/\/|git@|github\.com\/)/.test(path);

export const isRooted = (path: string): boolean => path.startsWith("~") || win32.isAbsolute(path);

/** `~` stays, since only the machine that runs the sandbox knows it. */
const absolute: Rewrite = (node, folder) => {
  const path = textOf(node);
  return isRooted(path) || isRemote(path) ? node : { ...node, value: resolve(folder, path), isRooted: false };
};

/** The variable that can change a name, or that is too secret to show as one. */
const variableIn = ({ from }: Node): string | undefined => from?.open[0] ?? from?.secret[0];

/** `[A=1, B]` as `{A: 1, B: null}`. A name that a variable makes is written `${VARIABLE}`. */
function pairs(node: Node): Node {
  if (!Array.isArray(node.value)) {
    // Compose joins a name and its value with `=`, and may split them again at the first one.
    for (const [name, field] of fieldsOf(node)) {
      if (name.includes("="))
        refuse({ ...field, path: node.path }, "has a name with `=` in it", "Write `NAME: value`.");
    }
    return { ...node, value: fieldsOf(node) };
  }
  const entries = node.value.map((item, index): [string, Node] => {
    const [name = "", ...rest] = textOf(item).split("=");
    const value = derive(item, rest.length > 0 ? rest.join("=") : null);
    if (variableIn(item) && !item.from?.fixedStart.includes("=")) return [`\${${variableIn(item)}}${index}`, value];
    return [name, rest.length > 0 ? value : { ...value, from: undefined }];
  });
  return { ...node, value: new Map(entries), isList: true };
}

/** `[a, b]` as `{a: null, b: null}`. */
function names(node: Node): Node {
  if (!Array.isArray(node.value)) return { ...node, value: fieldsOf(node) };
  const entries: Fields = new Map();
  for (const item of node.value) {
    const name = (!item.from?.secret.length && textOf(item)) || `\${${variableIn(item) ?? ""}}`;
    // A second entry with the same name must not hide that the first is open.
    if (!entries.has(name) || isOpen(item)) entries.set(name, derive(item, null));
  }
  return { ...node, value: entries, isList: true };
}

function extraHosts(node: Node): Node {
  const entries = Array.isArray(node.value)
    ? node.value.map((item): [string, Node] => {
        const text = textOf(item);
        const split = text.includes("=") ? text.indexOf("=") : text.indexOf(":");
        if (split < 0 && !isOpen(item)) refuse(item, "has no address", "Write name=address.");
        return [text.slice(0, Math.max(split, 0)), derive(item, text.slice(split + 1))];
      })
    : [...fieldsOf(node)].flatMap(([host, ips]) => itemsOf(asList(ips)).map((ip): [string, Node] => [host, ip]));
  const hosts = entries.map(([host, ip]) => expand(ip, { host, ip: textOf(ip).replace(/^\[(.*)\]$/, "$1") }));
  return { ...node, value: hosts };
}

/** Compose takes any single letter before a colon for a Windows drive. */
function shortMount(node: Node): Node {
  const parts: string[] = textOf(node).match(/(?<=^|:)(?:\p{L}:)?[^:]*/gu) ?? [];
  if ((parts.length > 3 || parts.includes("")) && !isOpen(node) && !node.from?.blank.length) {
    refuse(node, "is not a mount", "Write SOURCE:TARGET or SOURCE:TARGET:ro.");
  }
  const [source, target, flags = ""] = parts.length === 1 ? [undefined, ...parts] : parts;
  const options = flags.split(",").filter(Boolean);
  const others = options.filter((option) => !["ro", "rw", "cached", "delegated", "consistent"].includes(option));
  const mount = expand(node, {
    type: /^([./~]|\\\\|\p{L}:)/u.test(source ?? "") ? "bind" : "volume",
    source,
    target,
    read_only: options.findLast((option) => option === "ro" || option === "rw") === "ro" || undefined,
    options: others.length > 0 ? others.join(",") : undefined,
  });
  // A variable after the first colon cannot change what is mounted.
  if (node.from?.fixedStart.includes(":") && isOpen(node)) {
    for (const part of ["type", "source"].flatMap((key) => child(mount, key) ?? [])) part.from = undefined;
  }
  return mount;
}

const mount: Rewrite = (node, folder) => {
  const long = isScalar(node) ? shortMount(node) : node;
  return child(long, "type")?.value === "bind" ? rewriteFields(long, folder, { source: absolute }) : long;
};

function port(node: Node): Node {
  if (!isScalar(node)) return node;
  const [address = "", protocol] = textOf(node).split("/");
  const parts = address.split(":");
  const [target, published] = [parts.pop(), parts.pop()];
  const hostIp = parts.join(":").replace(/^\[(.*)\]$/, "$1");
  const long = expand(node, { target, published: published || undefined, host_ip: hostIp || undefined, protocol });
  const ip = child(long, "host_ip");
  if (ip && node.from?.fixedStart.startsWith(`${parts.join(":")}:`)) ip.from = undefined;
  return long;
}

function device(node: Node): Node {
  if (!isScalar(node)) return node;
  const [source, target = source, permissions = "rwm"] = textOf(node).split(":");
  return expand(node, { source, target, permissions });
}

const keyed =
  (key: string): Rewrite =>
  (node) =>
    isScalar(node) ? expand(node, { [key]: node.value }) : node;

const envFile: Rewrite = (node, folder) => rewriteFields(keyed("path")(node, folder), folder, { path: absolute });

const hook: Rewrite = (node, folder) => rewriteFields(node, folder, { environment: pairs });

/** A named context may also be another service's image. */
const namedContexts: Rewrite = (node, folder) => {
  const entries = [...fieldsOf(pairs(node))].map(([name, context]): [string, Node] => [
    name,
    textOf(context).startsWith("service:") ? context : absolute(context, folder),
  ]);
  return { ...node, value: new Map(entries) };
};

const SERVICE: Readonly<Record<string, Rewrite>> = {
  annotations: pairs,
  build: (node, folder) =>
    rewriteFields(keyed("context")(node, folder), folder, {
      context: absolute,
      additional_contexts: namedContexts,
      args: pairs,
      labels: pairs,
    }),
  configs: eachItem(keyed("source")),
  depends_on: names,
  devices: eachItem(device),
  dns: asList,
  dns_search: asList,
  env_file: (node, folder) => eachItem(envFile)(asList(node), folder),
  environment: pairs,
  extends: (node, folder) => rewriteFields(keyed("service")(node, folder), folder, { file: absolute }),
  extra_hosts: extraHosts,
  labels: pairs,
  post_start: eachItem(hook),
  pre_stop: eachItem(hook),
  networks: names,
  ports: eachItem(port),
  secrets: eachItem(keyed("source")),
  sysctls: pairs,
  tmpfs: asList,
  volumes: eachItem(mount),
};

const eachField =
  (rewrites: Readonly<Record<string, Rewrite>>): Rewrite =>
  (node, folder) => {
    const fields: Fields = new Map();
    for (const [name, field] of fieldsOf(node)) {
      fields.set(name, rewriteFields(field, folder, rewrites));
    }
    return { ...node, value: fields };
  };

/** One file's content in long form. Relative paths start at `folder`. */
export function longForm(root: Node, folder: string): Node {
  return rewriteFields(root, folder, {
    services: eachField(SERVICE),
    networks: eachField({ labels: pairs }),
    volumes: eachField({ labels: pairs }),
    secrets: eachField({ file: absolute }),
    configs: eachField({ file: absolute }),
    include: eachItem(keyed("path")),
  });
}
