/** One compose service in the environment file's syntax. */
import { closest } from "../suggest.js";
import { isRemote } from "./long-form.js";
import {
  child,
  descendants,
  fieldsOf,
  flagOf,
  itemsOf,
  type Node,
  type NodeError,
  numberOf,
  refuse,
  settingsOf,
  textOf,
} from "./node.js";
import { cannotHonour, collecting, onlyKeys } from "./refusals.js";
import { wordsOf } from "./shell-words.js";

/** A service being written, and the compose value that each of its keys came from. */
export class Draft {
  readonly values: Record<string, unknown> = {};
  readonly origins = new Map<string, Node>();

  set(key: string, node: Node, value: unknown): void {
    this.values[key] = value;
    this.origins.set(key, node);
  }

  add(key: string, node: Node, values: unknown[]): void {
    this.set(key, this.origins.get(key) ?? node, [...new Set([...((this.values[key] as unknown[]) ?? []), ...values])]);
  }
}

type Convert = (node: Node, draft: Draft) => void;

const texts = (node: Node | undefined): string[] => itemsOf(node).map(textOf);
const optional = <Value>(node: Node | undefined, read: (node: Node) => Value): Value | undefined => node && read(node);
const textMap = (node: Node): Record<string, string> =>
  Object.fromEntries([...fieldsOf(node)].map(([key, field]) => [key, textOf(field)]));
/** A variable that is named but set nowhere stays unset. */
const variables = (node: Node): Record<string, string> =>
  textMap({ ...node, value: new Map([...fieldsOf(node)].filter(([, { value }]) => value !== null)) });
const as =
  (key: string, read: (node: Node) => unknown): Convert =>
  (node, draft) =>
    draft.set(key, node, read(node));
/** Zero and -1 ask for no limit, which leaves the sandbox's default in force only if that is said. */
const limit = (node: Node): number =>
  numberOf(node) > 0
    ? numberOf(node)
    : refuse(node, "asks for no limit", "Give a limit, or remove it for the default.");
const onlyValue =
  (...accepted: string[]): Convert =>
  (node) =>
    accepted.includes(textOf(node)) || cannotHonour(node);

function build(node: Node): unknown {
  onlyKeys(
    node,
    ["context", "dockerfile", "args", "target", "cache_from", "cache_to"],
    "Remove it, or build the image first.",
  );
  const context = child(node, "context") ?? node;
  if (isRemote(textOf(context))) cannotHonour(context, "Clone the repository, and give its folder.");
  const [dockerfile, target] = ["dockerfile", "target"].map((key) => optional(child(node, key), textOf));
  return { context: textOf(context), dockerfile, target, args: optional(child(node, "args"), variables) };
}

function healthcheck(node: Node): unknown {
  onlyKeys(node, ["test", "disable", "interval", "timeout", "start_period", "start_interval", "retries"]);
  if (optional(child(node, "disable"), flagOf)) return { test: ["NONE"] };
  const text = (key: string): string | undefined => optional(child(node, key), textOf);
  return {
    test: optional(child(node, "test"), (test) => (Array.isArray(test.value) ? texts(test) : textOf(test))),
    interval: text("interval"),
    timeout: text("timeout"),
    startPeriod: text("start_period"),
    startInterval: text("start_interval"),
    retries: optional(child(node, "retries"), numberOf),
  };
}

const READINESS = new Map([
  ["service_started", "started"],
  ["service_healthy", "healthy"],
  ["service_completed_successfully", "completed"],
]);

function dependsOn(node: Node, draft: Draft): void {
  const entries = [...fieldsOf(node)].map(([name, entry]) => {
    onlyKeys(entry, ["condition", "restart", "required"]);
    const condition = optional(child(entry, "condition"), textOf) ?? "service_started";
    const known = `Use one of: ${[...READINESS.keys()].join(", ")}.`;
    return [name, READINESS.get(condition) ?? refuse(entry, "has an unknown condition", known)];
  });
  draft.set("dependsOn", node, { ...(draft.values.dependsOn as object), ...Object.fromEntries(entries) });
}

function links(node: Node, draft: Draft): void {
  const entries = itemsOf(node).map((link) => {
    const [name, alias = name] = textOf(link).split(":");
    return alias === name ? [name, "started"] : cannotHonour(link, "Give the other service a network alias.");
  });
  draft.set("dependsOn", node, { ...Object.fromEntries(entries), ...(draft.values.dependsOn as object) });
}

function mount(node: Node): unknown {
  onlyKeys(
    node,
    ["type", "source", "target", "read_only", "consistency", "tmpfs", "bind"],
    "Remove the mount's option.",
  );
  onlyKeys(child(node, "bind"), ["create_host_path"]);
  onlyKeys(child(node, "tmpfs"), ["size", "mode"]);
  const [type, source, target] = ["type", "source", "target"].map((key) => optional(child(node, key), textOf));
  const size = optional(child(node, "tmpfs", "size"), (bytes) => `size=${textOf(bytes).replace(/i?b$/i, "")}`);
  const mode = optional(
    child(node, "tmpfs", "mode"),
    (bits) => `mode=${typeof bits.value === "number" ? bits.value.toString(8) : textOf(bits)}`,
  );
  const options = [size, mode].filter(Boolean).join(",") || undefined;
  return { type, source, target, readOnly: optional(child(node, "read_only"), flagOf), options };
}

function tmpfs(node: Node): unknown {
  const [target, ...options] = textOf(node).split(":");
  return { type: "tmpfs", target, options: options.join(":") || undefined };
}

function port(node: Node): unknown {
  onlyKeys(node, ["target", "published", "host_ip", "protocol", "name", "mode", "app_protocol"]);
  const one = (part: Node): number =>
    textOf(part).includes("-") ? cannotHonour(part, "List each port.") : numberOf(part);
  const [target, published] = ["target", "published"].map((key) => optional(child(node, key), one));
  const [hostIp, protocol] = ["host_ip", "protocol"].map((key) => optional(child(node, key), textOf));
  return { target, published: published || undefined, hostIp, protocol };
}

function extraHosts(node: Node): unknown {
  const entries = itemsOf(node).map((entry) => [...fieldsOf(entry).values()].map(textOf));
  if (new Set(entries.map(([host]) => host)).size < entries.length) cannotHonour(node, "Give each name one address.");
  return Object.fromEntries(entries);
}

function ulimits(node: Node): unknown {
  const bound = (entry: Node, key: string): number =>
    numberOf((entry.value instanceof Map && child(entry, key)) || entry);
  return Object.fromEntries(
    settingsOf(node).map(([name, entry]) => [name, { soft: bound(entry, "soft"), hard: bound(entry, "hard") }]),
  );
}

function networks(node: Node, draft: Draft): void {
  if (fieldsOf(node).size > 0) draft.set("networks", node, [...fieldsOf(node).keys()]);
  for (const endpoint of fieldsOf(node).values()) {
    onlyKeys(
      endpoint,
      ["aliases"],
      "Remove it: sandfleet gives out the addresses, and services find each other by name.",
    );
    const aliases = child(endpoint, "aliases");
    if (aliases) draft.add("aliases", aliases, texts(aliases));
  }
}

function networkMode(node: Node, draft: Draft): void {
  const mode = textOf(node);
  if (mode === "none") draft.set("networks", node, []);
  // These only ask for a network, and the profile decides where that leads.
  else if (!["", "bridge", "default"].includes(mode)) draft.set("networkMode", node, mode);
}

function gpuRequest(node: Node): unknown {
  onlyKeys(node, ["driver", "count", "device_ids", "capabilities"]);
  const count = optional(child(node, "count"), textOf) ?? "all";
  return {
    driver: optional(child(node, "driver"), textOf),
    count: ["all", "-1"].includes(count) ? undefined : optional(child(node, "count"), numberOf),
    deviceIds: optional(child(node, "device_ids"), texts),
    capabilities: optional(child(node, "capabilities"), texts),
  };
}

function gpus(node: Node, draft: Draft): void {
  draft.add("gpus", node, node.value === "all" ? [{}] : itemsOf(node).map(gpuRequest));
}

function deploy(node: Node, draft: Draft): void {
  onlyKeys(node, ["resources", "replicas", "labels"]);
  optional(child(node, "replicas"), (replicas) => onlyValue("1")(replicas, draft));
  onlyKeys(child(node, "resources"), ["limits", "reservations"]);
  onlyKeys(child(node, "resources", "reservations"), ["cpus", "memory", "devices"]);
  const devices = child(node, "resources", "reservations", "devices");
  if (devices) draft.add("gpus", devices, itemsOf(devices).map(gpuRequest));
  const limits = child(node, "resources", "limits");
  onlyKeys(limits, ["cpus", "memory", "pids"]);
  for (const [key, field] of settingsOf(limits)) draft.set(key, field, key === "memory" ? textOf(field) : limit(field));
}

function storageOptions(node: Node, draft: Draft): void {
  onlyKeys(node, ["size"]);
  optional(child(node, "size"), (size) => draft.set("disk", size, textOf(size)));
}

function environment(node: Node, draft: Draft): void {
  draft.set("environment", node, variables(node));
  const secret = [...fieldsOf(node)].filter(([, { from, value }]) => from?.secret.length && value);
  if (secret.length > 0)
    draft.set(
      "secretVariables",
      node,
      secret.map(([name]) => name),
    );
}

const CONVERTERS: Readonly<Record<string, Convert>> = {
  build: as("build", build),
  cap_add: as("capAdd", texts),
  cap_drop: as("capDrop", texts),
  cgroup: onlyValue("private"),
  command: as("command", wordsOf),
  // Every sandbox needs container names of its own; what others can observe of this one is that it resolves.
  container_name: (node, draft) => node.from?.blank.length || draft.add("aliases", node, [textOf(node)]),
  cpus: as("cpus", limit),
  cpuset: as("cpuset", textOf),
  depends_on: dependsOn,
  deploy,
  devices: as("devices", (node) =>
    itemsOf(node).map((device) =>
      ["source", "target", "permissions"].flatMap((key) => optional(child(device, key), textOf) ?? []).join(":"),
    ),
  ),
  dns: as("dns", texts),
  entrypoint: as("entrypoint", wordsOf),
  environment,
  extra_hosts: as("extraHosts", extraHosts),
  gpus,
  group_add: as("groupAdd", texts),
  healthcheck: as("healthcheck", healthcheck),
  hostname: as("hostname", textOf),
  image: as("image", textOf),
  init: as("init", flagOf),
  ipc: as("ipc", textOf),
  labels: as("labels", textMap),
  links,
  logging: (node) =>
    ["json-file", "local"].includes(optional(child(node, "driver"), textOf) ?? "local") || cannotHonour(node),
  mem_limit: as("memory", textOf),
  memswap_limit: as("memorySwap", textOf),
  network_mode: networkMode,
  networks,
  pid: as("pid", textOf),
  pids_limit: as("pids", limit),
  platform: as("platform", textOf),
  ports: as("ports", (node) => itemsOf(node).map(port)),
  privileged: as("privileged", flagOf),
  read_only: as("readOnly", flagOf),
  restart: as("restart", (node) => (node.value === false ? "no" : textOf(node))),
  runtime: (node) =>
    textOf(node) === "runc" || cannotHonour(node, "Remove it, and set `docker.runtime` in the environment file."),
  scale: onlyValue("1"),
  security_opt: as("securityOpt", texts),
  shm_size: as("shmSize", textOf),
  stdin_open: as("stdinOpen", flagOf),
  stop_signal: as("stopSignal", textOf),
  storage_opt: storageOptions,
  sysctls: as("sysctls", textMap),
  tmpfs: (node, draft) => draft.add("volumes", node, itemsOf(node).map(tmpfs)),
  tty: as("tty", flagOf),
  ulimits: as("ulimits", ulimits),
  user: as("user", textOf),
  volumes: (node, draft) => draft.add("volumes", node, itemsOf(node).map(mount)),
  working_dir: as("workingDir", textOf),
};

/** Keys that change nothing that runs in a sandbox. `profiles` has already decided which services start. */
const WITHOUT_EFFECT = [
  "attach",
  "develop",
  "expose",
  "mem_reservation",
  "profiles",
  "pull_policy",
  "pull_refresh_after",
  "stop_grace_period",
];
/** Where a blank for an unset variable is an ordinary value, as it is to Compose. */
const MAY_BE_BLANK = ["command", "container_name", "entrypoint", "environment", "healthcheck", "labels"];

function checkVariables(key: string, node: Node): void {
  const args = key === "build" ? [...fieldsOf(child(node, "args")).values()] : [];
  for (const part of descendants(node)) {
    const [blank, secret] = [part.from?.blank[0], part.from?.secret[0]];
    if (blank && !MAY_BE_BLANK.includes(key) && !args.includes(part)) {
      refuse(part, `needs the variable ${blank}, which is not set`, `Set it, or write a default: \${${blank}:-value}.`);
    }
    if (secret && key !== "environment") {
      refuse(
        part,
        `takes the secret ${secret}, which would be stored in the clear`,
        "Keep the secret outside the sandbox.",
      );
    }
  }
}

export function draftService(service: Node, problems: NodeError[]): Draft {
  const draft = new Draft();
  for (const [key, node] of settingsOf(service).filter(([name]) => !WITHOUT_EFFECT.includes(name))) {
    collecting(problems, () => {
      const convert = Object.hasOwn(CONVERTERS, key) ? CONVERTERS[key] : undefined;
      const guess = convert ? undefined : closest(key, Object.keys(CONVERTERS));
      if (!convert)
        cannotHonour(node, `Remove it${guess ? `, unless you meant \`${guess}\`` : ""}. See docs/compose.md.`);
      if (key === "network_mode" && textOf(node) !== "" && fieldsOf(child(service, "networks")).size > 0) {
        refuse(node, "cannot stand beside `networks`", "Keep one of the two.");
      }
      checkVariables(key, node);
      convert(node, draft);
    });
  }
  return draft;
}
