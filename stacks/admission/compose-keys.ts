/**
 * Keys of a task's compose file that an environment's own would be refused for. Each is rewritten in the project, or
 * left out and listed as a change, so that the task need not be edited.
 */
import {
  child,
  derive,
  descendants,
  expand,
  fieldsOf,
  flagOf,
  itemsOf,
  type Node,
  numberOf,
  textOf,
} from "../../core/compose/node.js";
import type { Project } from "../../core/compose/project.js";
import type { Environment } from "../../core/environment/environment.js";
import type { Change, ChangeKind } from "../../core/task-changes.js";
import { dns, noPublishedPorts } from "../../policy-packs/rules/docker/network-leaks.js";
import { hasException, METADATA_PREFIX, type TaskRequest } from "./task.js";

/** They tune the host's scheduler, or name what sandfleet names itself. */
const LEFT_OUT = [
  ...["blkio_config", "cpu_count", "cpu_percent", "cpu_shares", "mem_swappiness", "oom_kill_disable", "oom_score_adj"],
  ...["dns_opt", "dns_search", "domainname", "mac_address", "logging"],
];
/** They decide how an image is fetched, cached or named, and not what is in it. */
const BUILD_KEYS_WITHOUT_EFFECT = ["labels", "no_cache", "provenance", "sbom", "tags"];
const PULLED_ONLY_IF_MISSING = ["missing", "if_not_present", "build", "never"];
const LIMITS = [
  ["cpus"],
  ["mem_limit"],
  ["memswap_limit"],
  ["pids_limit"],
  ["storage_opt", "size"],
  ...["cpus", "memory", "pids"].map((key) => ["deploy", "resources", "limits", key]),
];
/** No value of these can open a sandbox, so a preview need not know the sample's. */
const SET_BY_SAMPLES = [["hostname"], ["platform"], ["shm_size"], ["working_dir"]];
const DEFAULT_CPU_PERIOD = 100_000;

/** TEST-NET-1, to which no sandbox has a route. */
const NOWHERE = "192.0.2.1";

interface TaskService {
  name: string;
  node: Node;
  root: Node;
  environment: Environment;
}

/** A value that holds a secret is left for the reader to refuse, so that no change quotes it. */
function take(parent: Node | undefined, ...path: string[]): Node | undefined {
  const found = child(parent, ...path);
  if (!found || descendants(found).some(({ from }) => from?.secret.length)) return undefined;
  fieldsOf(child(parent, ...path.slice(0, -1))).delete(path.at(-1) ?? "");
  return found;
}

function change({ name }: TaskService, kind: ChangeKind, key: string, message: string, values?: string[]): Change {
  return { kind, service: name, key, values, message };
}

function* leaveOutTuning(service: TaskService): Generator<Change> {
  const { node } = service;
  for (const key of LEFT_OUT) if (take(node, key)) yield change(service, "setting", key, `\`${key}\` is left out`);
  const storage = [...fieldsOf(child(node, "storage_opt")).keys()];
  const isDiskLimit = service.environment.backend === "docker" && storage.join() === "size";
  if (!isDiskLimit && take(node, "storage_opt"))
    yield change(service, "setting", "storage_opt", "`storage_opt` is left out");
  for (const key of BUILD_KEYS_WITHOUT_EFFECT) take(node, "build", key);
  if (take(node, "build", "pull"))
    yield change(service, "setting", "build", "its base image is pulled only if missing");
  const policy = take(node, "pull_policy");
  if (policy && !PULLED_ONLY_IF_MISSING.includes(textOf(policy))) {
    yield change(service, "setting", "pull_policy", "its image is pulled only if missing");
  }
}

/** Zero, -1 and the blank of an unset variable are the same as naming no limit. */
function* settleLimits(service: TaskService): Generator<Change> {
  const { node } = service;
  const quota = take(node, "cpu_quota");
  const period = take(node, "cpu_period");
  if (quota && numberOf(quota) > 0) {
    const cpus = numberOf(quota) / ((period && numberOf(period)) || DEFAULT_CPU_PERIOD);
    fieldsOf(node).set("cpus", derive(quota, cpus));
  }
  if (String(child(node, "memswap_limit")?.value) === "-1") {
    yield change(service, "limits", "memswap_limit", "its swap is limited, where the task asks for no limit");
  }
  for (const path of LIMITS) if (["0", "-1", ""].includes(String(child(node, ...path)?.value))) take(node, ...path);
}

function* closeWaysToTheHost(service: TaskService): Generator<Change> {
  const { name, node, environment } = service;
  const published = hasException(environment, noPublishedPorts.id, name) ? [] : itemsOf(take(node, "ports"));
  const ports = published.map((port) => textOf(child(port, "target") ?? port));
  if (ports.length > 0) {
    const message = `its ports are not published on the host: ${ports.join(", ")}`;
    yield change(service, "network", "ports", message, ports);
  }

  for (const entry of itemsOf(child(node, "extra_hosts"))) {
    const address = child(entry, "ip");
    if (address?.value !== "host-gateway" || address.from?.secret.length) continue;
    address.value = NOWHERE;
    const host = textOf(child(entry, "host") ?? address);
    yield change(service, "network", "extra_hosts", `${host}, a name for the host, leads nowhere`, [host]);
  }

  const usesProfile = environment.samples?.network === "profile" && !hasException(environment, dns.id, name);
  if (usesProfile && take(node, "dns")) yield change(service, "network", "dns", "it uses the sandbox's name server");
}

/** NVIDIA's runtime is an older way to ask for its GPUs. */
function* requestGpus(service: TaskService): Generator<Change> {
  const { node } = service;
  // inspect-harbor notes the wanted kinds of GPU here, and Docker does not read it.
  for (const request of itemsOf(child(node, "deploy", "resources", "reservations", "devices"))) {
    if (take(request, "options", "gpu_types") && fieldsOf(child(request, "options")).size === 0)
      take(request, "options");
  }
  const runtime = child(node, "runtime")?.value === "nvidia" ? take(node, "runtime") : undefined;
  if (!runtime || child(node, "gpus") || child(node, "deploy", "resources", "reservations", "devices")) return;
  fieldsOf(node).set("gpus", derive(runtime, "all"));
  yield change(service, "setting", "runtime", "it asks for every GPU, in place of the nvidia runtime");
}

/** Outside a swarm, a config that is a file is a read-only bind. SELinux labels do not apply to a copy. */
function settleMounts({ node, root }: TaskService): void {
  for (const mount of itemsOf(child(node, "volumes"))) {
    if (["z", "Z"].includes(String(child(mount, "options")?.value))) take(mount, "options");
  }
  const granted = itemsOf(child(node, "configs"));
  const binds = granted.flatMap((config) => {
    const name = textOf(child(config, "source") ?? config);
    const file = child(root, "configs", name, "file");
    const target = child(config, "target")?.value ?? `/${name}`;
    return file && !file.from?.secret.length
      ? [expand(config, { type: "bind", source: file.value, target, read_only: true })]
      : [];
  });
  const configs = binds.length > 0 && binds.length === granted.length ? take(node, "configs") : undefined;
  if (configs) fieldsOf(node).set("volumes", derive(configs, [...itemsOf(child(node, "volumes")), ...binds]));
}

/** Harbor's tasks name its log folders by these variables, and inspect-harbor fills both sides in with these paths. */
const HARBOR_LOG_VARIABLES = ["HOST_VERIFIER_LOGS_PATH", "HOST_AGENT_LOGS_PATH", "HOST_ARTIFACTS_PATH"];
const HARBOR_LOG_FOLDERS = ["/logs/verifier", "/logs/agent", "/logs/artifacts"];

function isHarborLogBind(mount: Node): boolean {
  const source = child(mount, "source");
  if (source?.from?.blank.some((name) => HARBOR_LOG_VARIABLES.includes(name))) return true;
  return HARBOR_LOG_FOLDERS.some((folder) => source?.value === folder && child(mount, "target")?.value === folder);
}

/** The logs are fetched from the sandbox when they are needed. */
function* leaveOutLogBinds(service: TaskService): Generator<Change> {
  const volumes = child(service.node, "volumes");
  if (!volumes || !itemsOf(volumes).some(isHarborLogBind)) return;
  const kept = itemsOf(volumes).filter((mount) => !isHarborLogBind(mount));
  fieldsOf(service.node).set("volumes", derive(volumes, kept));
  yield change(service, "files", "volumes", "Harbor's log folders are its own, and are not bound from the host");
}

function standInForMetadata({ node }: TaskService): void {
  const awaitsSample = (value: Node | undefined): value is Node =>
    Boolean(value?.from?.blank.length && value.from.blank.every((name) => name.startsWith(METADATA_PREFIX)));
  for (const path of SET_BY_SAMPLES) if (awaitsSample(child(node, ...path))) take(node, ...path);
  const image = child(node, "image");
  if (awaitsSample(image)) fieldsOf(node).set("image", { ...image, value: "image-of-the-sample", from: undefined });
}

function isExternal(node: Node): boolean {
  const external = child(node, "external");
  return external !== undefined && (external.value instanceof Map || flagOf(external));
}

/** A fixed name or subnet would be shared by every sample that runs at once. */
function* makePrivate(root: Node): Generator<Change> {
  for (const section of ["networks", "volumes"] as const) {
    for (const [name, node] of fieldsOf(child(root, section))) {
      const keys = section === "networks" ? ["name", "ipam"] : ["name"];
      for (const key of isExternal(node) ? [] : keys) {
        if (!take(node, key)) continue;
        const message = `\`${section}.${name}.${key}\` is left out, so that each sample has one of its own`;
        yield { kind: "setting", key: section, values: [name], message };
      }
    }
  }
  for (const network of fieldsOf(child(root, "networks")).values()) {
    take(network, "enable_ipv6");
    take(network, "driver_opts", "com.docker.network.driver.mtu");
  }
}

/** Rewrites the project in place, and returns what that changes. */
export function fitKeys({ root }: Project, environment: Environment, { isPreview }: TaskRequest): Change[] {
  const changes = [...makePrivate(root)];
  for (const [name, node] of fieldsOf(child(root, "services"))) {
    const service = { name, node, root, environment };
    if (isPreview) standInForMetadata(service);
    settleMounts(service);
    for (const step of [leaveOutTuning, leaveOutLogBinds, settleLimits, closeWaysToTheHost, requestGpus])
      changes.push(...step(service));
  }
  return changes;
}
