/** What of the host's file system a container can see. */
import { posix } from "node:path";
import { type Resource, UNKNOWN } from "../../graph.js";
import { exceeds, type Observation, type Rule, unproven, whenIsolated } from "../../rule.js";
import { field, isUnset, items, text } from "../../values.js";
import { REFER_BY_NAME, resolveName } from "./references.js";
import { CONTAINER, VOLUME } from "./types.js";

/** One entry of `mounts` or `volumes`, which say the same things in different words. */
export interface MountView {
  path: string;
  isWritable: boolean;
  /** Set for a bind. `UNKNOWN` also where the kind of mount cannot be seen. */
  hostPath?: unknown;
  volume?: unknown;
  fromContainer?: unknown;
  driver?: unknown;
  driverOptions?: unknown;
}

export function mountsOf({ props }: Resource): MountView[] {
  const mounts = items(props.mounts, "mounts").map(([path, mount]): MountView => {
    const [type, source, options] = ["type", "source", "volumeOptions"].map((key) => field(mount, key));
    const common = { path, isWritable: field(mount, "readOnly") !== true } as const;
    if (type === "tmpfs") return common;
    if (type !== "volume") return { ...common, hostPath: type === "bind" ? (text(source) ?? UNKNOWN) : UNKNOWN };
    return {
      ...common,
      volume: source,
      driver: field(options, "driverName"),
      driverOptions: field(options, "driverOptions"),
    };
  });
  const volumes = items(props.volumes, "volumes").map(([path, entry]): MountView => {
    const [hostPath, volume, fromContainer] = ["hostPath", "volumeName", "fromContainer"].map((key) =>
      text(field(entry, key)),
    );
    const common = { path, isWritable: field(entry, "readOnly") !== true, fromContainer } as const;
    // The provider joins the name into a `-v` string, where a path is a bind.
    return typeof volume === "string" && volume.includes("/")
      ? { ...common, hostPath: volume }
      : { ...common, hostPath, volume };
  });
  return [...mounts, ...volumes];
}

const RUNTIME_SOCKET = /(^|\/)(docker|containerd|crio|podman|buildkitd|cri-dockerd)[^/]*\.sock$/;
const HOLDS_A_SOCKET =
  /^\/(var|(var\/)?run(\/(docker|containerd|crio|podman|buildkit|k3s|user(\/\d+)?)(\/(containerd|podman))?)?)?$|(^|\/)\.docker(\/(run|desktop))?$|^\/proc(\/\w+(\/root(\/.*)?)?)?$/;
/** Folders in which a write, or a connection to a socket, makes the host run something. */
const SYSTEM_FOLDER =
  /^(\/(bin|boot|dev|etc|lib\w*|proc|root|run|sbin|sys|usr|var\/(lib|run|spool))(\/|$)|(~|\/home(\/[^/]+)?)(\/\.|$))/;
const SYSTEM_SOCKETS = /^\/(var\/)?run(\/|$)/;

const normalized = (path: string): string => posix.normalize(path).replace(/(.)\/$/, "$1");

function mayGiveHost(hostPath: unknown, isWritable: boolean): boolean {
  if (typeof hostPath !== "string") return true;
  return (isWritable ? SYSTEM_FOLDER : SYSTEM_SOCKETS).test(normalized(hostPath));
}

/** A socket behind a volume's options is reported once the mount itself has an exception. */
const optionsCause = ({ urn }: Resource, path: string): string => `${urn} ${path} options`;

/** The local driver's options are those of mount(8): they can bind a host path or mount a file server. */
function* driverFaults(resource: Resource, path: string, driver: unknown, options: unknown): Generator<Observation> {
  if ((text(driver) ?? "local") !== "local") {
    yield unproven(resource, path, "a volume plugin decides what the volume holds");
  } else if (options === UNKNOWN) yield unproven(resource, path);
  else if (!isUnset(options)) {
    const [type, device, flags] = ["type", "device", "o"].map((key) => text(field(options, key)) ?? "");
    const isMemory = type === "tmpfs" && device === "tmpfs" && flags !== UNKNOWN && !flags?.includes("bind");
    if (isMemory) return;
    const message = "the volume's options mount something of the host or its network";
    // A file server is a way off the host by itself.
    const isLocal = typeof device === "string" && /^[./~]/.test(device) && !device.startsWith("//");
    const undermines = !isLocal || mayGiveHost(device, true);
    yield { ...exceeds(resource, path, message), undermines, cause: optionsCause(resource, path) };
  }
}

export const noHostMounts: Rule = {
  id: "docker-no-host-mounts",
  axis: "host",
  requirement: "A container mounts only memory and plain volumes that are defined beside it.",
  fix: "Build the files into the image, copy them in with `sandfleet cp`, or use a named volume.",
  appliesTo: whenIsolated,

  *check(graph) {
    for (const volume of graph.ofType(VOLUME)) {
      const { driver, driverOpts } = volume.props;
      yield* driverFaults(volume, isUnset(driverOpts) ? "driver" : "driverOpts", driver, driverOpts);
    }
    for (const container of graph.ofType(CONTAINER)) {
      for (const mount of mountsOf(container)) {
        const { path, hostPath, isWritable } = mount;
        if (hostPath === UNKNOWN) yield unproven(container, path, "may mount any path of the host");
        else if (hostPath !== undefined) {
          const message = `mounts the host's ${hostPath}, ${isWritable ? "writable" : "read-only"}`;
          yield { ...exceeds(container, path, message), undermines: mayGiveHost(hostPath, isWritable) };
        }
        yield* driverFaults(container, path, mount.driver, mount.driverOptions);
        for (const [name, type] of [
          [mount.volume, VOLUME],
          [mount.fromContainer, CONTAINER],
        ] as const) {
          if (text(name) === undefined || hostPath === UNKNOWN) continue;
          const targets = resolveName(graph, container, name, type);
          if (targets === UNKNOWN) yield unproven(container, path, undefined, REFER_BY_NAME);
          else if (targets.length === 0)
            yield unproven(container, path, `"${name}" is defined elsewhere and may hold anything`);
        }
      }
      for (const [path, upload] of items(container.props.uploads, "uploads")) {
        if (text(field(upload, "source")) === undefined) continue;
        yield unproven(container, path, "copies in a host file that cannot be seen", "Pass the text as `content`.");
      }
    }
  },
};

function* socketFaults(resource: Resource, path: string, hostPath: unknown): Generator<Observation> {
  if (typeof hostPath !== "string") return;
  const source = normalized(hostPath);
  if (RUNTIME_SOCKET.test(source) || HOLDS_A_SOCKET.test(source)) {
    const message = `${source} gives control of the host's container runtime`;
    yield { ...exceeds(resource, path, message), cause: optionsCause(resource, path) };
  }
}

export const noRuntimeSocket: Rule = {
  id: "docker-no-runtime-socket",
  axis: "host",
  requirement:
    "No container runtime's socket is mounted, even read-only: whoever can connect to it is root on the host.",
  fix: "Remove the mount. A task that needs Docker belongs in a VM (H3).",
  isLocal: true,
  undermines: true,
  appliesTo: whenIsolated,

  *check(graph) {
    for (const volume of graph.ofType(VOLUME)) {
      yield* socketFaults(volume, "driverOpts", field(volume.props.driverOpts, "device"));
    }
    for (const container of graph.ofType(CONTAINER)) {
      for (const { path, hostPath, driverOptions } of mountsOf(container)) {
        yield* socketFaults(container, path, hostPath ?? field(driverOptions, "device"));
      }
    }
  },
};
