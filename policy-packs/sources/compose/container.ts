/** A compose service as the inputs of a Docker container, and of its image if it is built. */
import { COMPOSE_KEYS } from "../../../core/compose/keys.js";
import { child, fieldsOf, itemsOf, type Node, settingsOf, textOf } from "../../../core/compose/node.js";
import { parseBytes } from "../../../core/quantities.js";
import { isSecretName } from "../../../core/secrets.js";
import { UNKNOWN, type Unknown } from "../../graph.js";
import type { Inputs, Origin } from "./inputs.js";

/** The rest of the project, as one service refers to it. */
export interface Surroundings {
  root: Node;
  /** The name by which the daemon knows a network or volume of the file. Using one adds it to the graph. */
  network(key: string, user: Origin): string | Unknown;
  volume(key: string): string | Unknown;
}

type Translate = (inputs: Inputs, origin: Origin, around: Surroundings) => void;

/** No container can have this name, so `container:web` is never taken for the service `web`. */
export const serviceHandle = (name: string): string => `service ${name}`;

const text =
  (input: string): Translate =>
  (inputs, origin) =>
    inputs.set(input, origin, inputs.text(origin.node));
const flag =
  (input: string): Translate =>
  (inputs, origin) =>
    inputs.set(input, origin, inputs.flag(origin.node));
const list =
  (input: string): Translate =>
  (inputs, origin) =>
    inputs.pushEach(input, origin);
const content =
  (input: string): Translate =>
  (inputs, origin) =>
    inputs.pushContent(input, origin);
const amount =
  (input: string): Translate =>
  (inputs, origin) => {
    const written = inputs.text(origin.node);
    inputs.set(input, origin, typeof written === "string" ? (parseBytes(written) ?? Number(written)) : written);
  };
const namespace =
  (input: string): Translate =>
  (inputs, origin) => {
    const mode = inputs.text(origin.node);
    const shared = typeof mode === "string" ? /^service:(.*)/s.exec(mode)?.[1] : undefined;
    inputs.set(input, origin, shared === undefined ? mode : `container:${serviceHandle(shared)}`);
  };
/** Whatever the value says, some device is given. */
const device =
  (input: string): Translate =>
  (inputs, origin) => {
    if (!Array.isArray(origin.node.value) || origin.node.value.length > 0) inputs.set(input, origin, true);
  };

function below({ node, path }: Origin, ...keys: string[]): Origin | undefined {
  const found = child(node, ...keys);
  return found && { node: found, path: [path, ...keys].join(".") };
}

function variables(inputs: Inputs, input: string, origin: Origin | undefined): void {
  for (const [name, node] of fieldsOf(origin?.node)) {
    const path = `${origin?.path}.${name}`;
    // A hook's variables are still as they were written, where a bare name takes the host's value.
    if (node.value === null && isSecretName(name)) inputs.pushSecret(input, { node, path });
    else inputs.pushContent(input, { node, path }, `${name}=`);
  }
}

const mounts: Translate = (inputs, origin, around) =>
  inputs.pushEach("mounts", origin, (mount) => {
    const [type, source] = [inputs.text(child(mount, "type")), inputs.text(child(mount, "source"))];
    const readOnly = inputs.flag(child(mount, "read_only"));
    // Like memory, an image holds nothing of the host.
    if (type === "image") return { type: "tmpfs" };
    const isNamed = type === "volume" && typeof source === "string" && source !== "";
    return { type: type ?? UNKNOWN, source: isNamed ? around.volume(source) : source, readOnly };
  });

const volumesFrom: Translate = (inputs, origin) =>
  inputs.pushEach("volumes", origin, (item) => {
    const written = inputs.text(item);
    if (typeof written !== "string") return { fromContainer: UNKNOWN };
    const name = written.replace(/:r[ow]$/, "");
    return { fromContainer: name.startsWith("container:") ? name : serviceHandle(name) };
  });

/** Outside a swarm, a secret or config that is a file is a read-only bind. */
const granted =
  (section: "secrets" | "configs"): Translate =>
  (inputs, origin, { root }) => {
    for (const [index, node] of itemsOf(origin.node).entries()) {
      const here = { node, path: `${section}.${index}` };
      const name = inputs.text(child(node, "source"));
      const definition = typeof name === "string" ? child(root, section, name) : undefined;
      const [file, inline, variable] = ["file", "content", "environment"].map((key) => child(definition, key));
      if (file || !(inline || variable)) {
        inputs.push("mounts", here, { type: "bind", source: inputs.text(file) ?? UNKNOWN, readOnly: true });
      }
      if (section === "secrets" || (variable && (inputs.isUnknown(variable) || isSecretName(textOf(variable))))) {
        inputs.pushSecret("envs", here);
      } else if (inline) inputs.pushContent("envs", { ...here, node: inline });
    }
  };

const hooks: Translate = (inputs, origin) => {
  for (const [index, node] of itemsOf(origin.node).entries()) {
    const hook = { node, path: `${origin.path}.${index}` };
    const [command, privileged] = [below(hook, "command"), below(hook, "privileged")];
    if (command) inputs.pushContent("command", command);
    if (privileged) privilege(inputs, privileged);
    variables(inputs, "envs", below(hook, "environment"));
  }
};

/** The service and its hooks each have this flag, and the worst counts. */
function privilege(inputs: Inputs, origin: Origin): void {
  const value = inputs.flag(origin.node);
  if (value && inputs.props.privileged !== true) inputs.set("privileged", origin, value);
}

const deploy: Translate = (inputs, origin, around) => {
  inputs.passOnStrangers(origin.node, COMPOSE_KEYS.deploy, "deploy.");
  const parts: [Translate, ...string[]][] = [
    [text("cpus"), "limits", "cpus"],
    [amount("memory"), "limits", "memory"],
    [device("deviceRequests"), "reservations", "devices"],
    [device("deviceRequests"), "reservations", "generic_resources"],
  ];
  for (const [translate, ...keys] of parts) {
    const part = below(origin, "resources", ...keys);
    if (part) translate(inputs, part, around);
  }
};

const networks: Translate = (inputs, origin, around) => {
  for (const [key, node] of fieldsOf(origin.node)) {
    const here = { node, path: `networks.${key}` };
    inputs.passOnStrangers(node, COMPOSE_KEYS.endpoint, `networks.${key}.`);
    const name = inputs.isUnknown(node) ? UNKNOWN : around.network(key, here);
    inputs.push("networksAdvanced", here, { name, driverOpts: [...fieldsOf(child(node, "driver_opts")).keys()] });
  }
};

/** A mapping of text. It is unknown as a whole if a variable can choose one of its keys. */
export function textMap(inputs: Inputs, node: Node | undefined): unknown {
  const entries = [...fieldsOf(node)].map(([key, value]) => [key, inputs.text(value)] as const);
  return entries.some(([key]) => key.includes("${")) ? UNKNOWN : Object.fromEntries(entries);
}

const TRANSLATIONS: Readonly<Record<string, Translate>> = {
  cap_add: list("capabilities.adds"),
  cap_drop: list("capabilities.drops"),
  cgroup: text("cgroupnsMode"),
  cgroup_parent: text("cgroupParent"),
  command: content("command"),
  configs: granted("configs"),
  cpu_quota: amount("cpuQuota"),
  cpus: text("cpus"),
  deploy,
  device_cgroup_rules: device("deviceCgroupRules"),
  devices: device("devices"),
  dns: list("dns"),
  entrypoint: content("entrypoints"),
  environment: (inputs, origin) => variables(inputs, "envs", origin),
  extra_hosts: (inputs, origin) =>
    inputs.pushEach("hosts", origin, (entry) => ({ ip: inputs.text(child(entry, "ip")) })),
  gpus: device("gpus"),
  healthcheck: content("healthcheck"),
  ipc: namespace("ipcMode"),
  logging: (inputs, origin) => inputs.set("logDriver", origin, inputs.text(child(origin.node, "driver"))),
  mem_limit: amount("memory"),
  memswap_limit: amount("memorySwap"),
  network_mode: namespace("networkMode"),
  networks,
  pid: namespace("pidMode"),
  ports: (inputs, origin) => inputs.pushEach("ports", origin, (port) => ({ ip: inputs.text(child(port, "host_ip")) })),
  post_start: hooks,
  pre_stop: hooks,
  privileged: privilege,
  read_only: flag("readOnly"),
  runtime: text("runtime"),
  secrets: granted("secrets"),
  security_opt: list("securityOpts"),
  sysctls: (inputs, origin) => inputs.set("sysctls", origin, textMap(inputs, origin.node)),
  use_api_socket(inputs, origin) {
    const isOn = inputs.flag(origin.node);
    if (isOn) inputs.push("mounts", origin, { type: "bind", source: isOn === true ? "/var/run/docker.sock" : UNKNOWN });
  },
  user: text("user"),
  userns_mode: text("usernsMode"),
  uts: text("utsMode"),
  volumes: mounts,
  volumes_from: volumesFrom,
};

export function describeContainer(inputs: Inputs, service: Node, around: Surroundings): void {
  inputs.passOnStrangers(service, COMPOSE_KEYS.service);
  for (const [key, node] of settingsOf(service)) {
    if (Object.hasOwn(TRANSLATIONS, key)) TRANSLATIONS[key]?.(inputs, { node, path: key }, around);
  }
  if (!inputs.props.networkMode && !inputs.props.networksAdvanced) {
    const origin = { node: service, path: "networks" };
    inputs.push("networksAdvanced", origin, { name: around.network("default", origin) });
  }
}

export function describeImage(inputs: Inputs, build: Origin): void {
  inputs.passOnStrangers(build.node, COMPOSE_KEYS.build, "build.");
  variables(inputs, "build.buildArgs", below(build, "args"));
  for (const [key, node] of settingsOf(build.node)) {
    const origin = { node, path: `build.${key}` };
    if (Array.isArray(node.value) && node.value.length === 0) continue;
    if (key === "network") inputs.set("build.networkMode", origin, inputs.text(node));
    if (key === "dockerfile_inline") inputs.pushContent("build.buildArgs", origin);
    if (key === "secrets" || key === "ssh") inputs.pushSecret("build.buildArgs", origin);
    if (key === "entitlements" || (key === "privileged" && inputs.flag(node)))
      inputs.push("build.securityOpts", origin, key);
  }
}
