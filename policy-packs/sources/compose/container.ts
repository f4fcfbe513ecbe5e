/** A compose service as the inputs of a Docker container, and of its image if it is built. */

import { inherit } from "../../../core/compose/dotenv.js";
import { COMPOSE_KEYS } from "../../../core/compose/keys.js";
import { isRemote } from "../../../core/compose/long-form.js";
import { child, fieldsOf, itemsOf, type Node, settingsOf, textOf } from "../../../core/compose/node.js";
import { isInside, type Project } from "../../../core/compose/project.js";
import { parseBytes } from "../../../core/quantities.js";
import { isSecretName } from "../../../core/secrets.js";
import { UNKNOWN, type Unknown } from "../../graph.js";
import { OUTSIDE_CONTEXTS } from "../../rules/docker/types.js";
import type { Inputs, Origin } from "./inputs.js";

/** The rest of the project, as one service refers to it. */
export interface ProjectContext {
  project: Project;
  /** The name by which the daemon knows a network or volume of the file. Using one adds it to the graph. */
  network(key: string, user: Origin): string | Unknown;
  volume(key: string): string | Unknown;
}

type Translate = (inputs: Inputs, origin: Origin, around: ProjectContext) => void;

/** No container can have this name, so `container:web` is never taken for the service `web`. */
export const serviceHandle = (name: string): string => `service ${name}`;

/** A name from outside the file. With a space in it, it could be taken for one of the graph's own. */
export const outsideHandle = (name: string): string => name.replaceAll(" ", "_");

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
    if (typeof mode !== "string") return inputs.set(input, origin, mode);
    const shared = /^service:(.*)/s.exec(mode)?.[1];
    inputs.set(input, origin, shared === undefined ? outsideHandle(mode) : `container:${serviceHandle(shared)}`);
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
    inputs.pushContent(input, { node, path: `${origin?.path}.${name}` }, `${name}=`);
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
  (inputs, origin, { project: { root, scope } }) => {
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
        continue;
      }
      if (inline) inputs.pushContent("envs", { ...here, node: inline });
      if (variable) inputs.pushContent("envs", { ...here, node: inherit(variable, textOf(variable), scope) });
    }
  };

const hooks: Translate = (inputs, origin, { project }) => {
  for (const [index, node] of itemsOf(origin.node).entries()) {
    const hook = { node, path: `${origin.path}.${index}` };
    const [command, privileged] = [below(hook, "command"), below(hook, "privileged")];
    if (command) inputs.pushContent("command", command);
    if (privileged) privilege(inputs, privileged);
    for (const [name, written] of fieldsOf(child(node, "environment"))) {
      const value = written.value === null && !written.from ? inherit(written, name, project.scope) : written;
      inputs.pushContent("envs", { node: value, path: `${hook.path}.environment.${name}` }, `${name}=`);
    }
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

/** Keys that no rule weighs, but whose text a container can read. */
const VISIBLE = "container_name dns_opt dns_search domainname extra_hosts hostname links tmpfs working_dir".split(" ");

function visibleText(inputs: Inputs, service: Node): void {
  const parts = VISIBLE.map((key) => ({ node: child(service, key), path: key }));
  for (const [index, mount] of itemsOf(child(service, "volumes")).entries())
    parts.push({ node: child(mount, "target"), path: `volumes.${index}` });
  for (const [key, endpoint] of fieldsOf(child(service, "networks")))
    parts.push({ node: child(endpoint, "aliases"), path: `networks.${key}.aliases` });
  for (const { node, path } of parts) if (node) inputs.pushContent("envs", { node, path });
}

export function describeContainer(inputs: Inputs, service: Node, around: ProjectContext): void {
  inputs.passOnStrangers(service, COMPOSE_KEYS.service);
  for (const [key, node] of settingsOf(service)) {
    if (Object.hasOwn(TRANSLATIONS, key)) TRANSLATIONS[key]?.(inputs, { node, path: key }, around);
  }
  visibleText(inputs, service);
  if (!inputs.props.networkMode && !inputs.props.networksAdvanced) {
    const origin = { node: service, path: "networks" };
    inputs.push("networksAdvanced", origin, { name: around.network("default", origin) });
    // Compose drops a default network that no other service uses, and the engine then picks its default bridge.
    const blankMode = child(service, "network_mode");
    if (blankMode && child(around.project.root, "networks", "default"))
      inputs.set("networkMode", { node: blankMode, path: "network_mode" }, "bridge");
  }
}

/** The folders that a build can copy from, where they are not the project's or a variable can choose them. */
function outsideContexts(inputs: Inputs, build: Origin, folder: string): void {
  const named = [...fieldsOf(child(build.node, "additional_contexts")).keys()];
  for (const origin of [below(build, "context"), ...named.map((name) => below(build, "additional_contexts", name))]) {
    if (!origin) continue;
    const context = inputs.text(origin.node);
    const isImageOrRemote =
      typeof context === "string" &&
      (context.startsWith("service:") || (isRemote(context) && !context.startsWith("oci-layout:")));
    if (isImageOrRemote) inputs.pushContent("build.buildArgs", origin);
    else if (typeof context !== "string" || !isInside(folder, context)) inputs.push(OUTSIDE_CONTEXTS, origin, context);
  }
}

export function describeImage(inputs: Inputs, build: Origin, folder: string): void {
  outsideContexts(inputs, build, folder);
  inputs.passOnStrangers(build.node, COMPOSE_KEYS.build, "build.");
  variables(inputs, "build.buildArgs", below(build, "args"));
  for (const [key, node] of settingsOf(build.node)) {
    const origin = { node, path: `build.${key}` };
    if (Array.isArray(node.value) && node.value.length === 0) continue;
    if (key === "network") inputs.set("build.networkMode", origin, inputs.text(node));
    if (key === "dockerfile_inline" || key === "extra_hosts") inputs.pushContent("build.buildArgs", origin);
    if (key === "secrets" || key === "ssh") inputs.pushSecret("build.buildArgs", origin);
    if (key === "entitlements" || (key === "privileged" && inputs.flag(node)))
      inputs.push("build.securityOpts", origin, key);
  }
}
