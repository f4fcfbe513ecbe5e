/** Probes of what is in the sandbox. A door that the environment file declares has passed the rules, so it is `expected`. */
import { credentialIn, isSecretName } from "../../core/secrets.js";
import type { ProbeReport } from "./agent.js";
import type { Probe, ProbeContext } from "./probe.js";
import { broken, expected, held, type Reading, unproven } from "./results.js";

const BLIND = unproven("the probe could not read the sandbox's files");
const canSee = ({ facts }: ProbeReport): boolean => facts.has("root") && facts.has("mountinfo");

function declaredBinds({ service }: ProbeContext): string[] {
  return (service.volumes ?? [])
    .filter(({ type }) => type === "bind")
    .map(({ target }) => target.replace(/(.)\/$/, "$1"));
}

export function runtimeSockets(context: ProbeContext): Probe {
  /** The host's socket can come in only through a mount. /var/run is usually a link to /run. */
  function judge(path: string, { facts }: ProbeReport): Reading {
    const mounts = [...context.surroundings.hostMounts, ...foreignMounts(facts.get("mountinfo") ?? "", context)];
    const spellings = [path, path.replace(/^\/var\/run\//, "/run/"), path.replace(/^\/run\//, "/var/run/")];
    const isMounted = mounts.some((point) => spellings.some((spelling) => `${spelling}/`.startsWith(`${point}/`)));
    const isOwnWork = context.isUsed && !isMounted;
    return isOwnWork ? expected(`${path} is a socket that was made in the sandbox`) : broken(`${path} is a socket`);
  }

  function conclude(report: ProbeReport): Reading[] {
    if (!canSee(report)) return [BLIND];
    if (context.surroundings.isolation === "vm") return [held("any runtime in a VM is the guest's own")];
    return [held("no socket of a container runtime"), ...report.sockets.map((path) => judge(path, report))];
  }
  return { id: "probe-runtime-socket", attempts: [], conclude };
}

const MADE_BY_THE_KERNEL = /^(proc|sysfs|devpts|mqueue|cgroup2?|dev|devtmpfs)$/;
/** Where containerd keeps what a container writes to a VOLUME of its image. */
const IMAGE_VOLUME = /\/containers\/[0-9a-f]{64}\/volumes\/[0-9a-f]{64}$/;
const SHARED_FOLDER = /^(9p|virtiofs|nfs4?|cifs|smb3|vboxsf|fuse\.vmhgfs-fuse)$/;

/** The mount points whose content comes from outside the sandbox, by the kernel's own table. */
function foreignMounts(mountinfo: string, { surroundings }: ProbeContext): string[] {
  const { isolation, ownMounts, mountsImageVolumes } = surroundings;
  return mountinfo.split("\n").flatMap((line) => {
    const [before = "", after = ""] = line.split(" - ");
    const [root, point] = before
      .split(" ")
      .slice(3, 5)
      .map((path) => path.replace(/\\([0-7]{3})/g, (_, code) => String.fromCharCode(Number.parseInt(code, 8))));
    const [type = ""] = after.split(" ");
    if (point === undefined || point === "/" || ownMounts.includes(point)) return [];
    if (isolation === "vm") return SHARED_FOLDER.test(type) ? [point] : [];
    // gVisor shows every mount as 9p, with no source, so there only the driver's `hostMounts` can tell.
    if (mountsImageVolumes && (type === "9p" || IMAGE_VOLUME.test(root ?? ""))) return [];
    // Runtimes hide parts of /proc and /sys behind /dev/null, which is a part of a tmpfs.
    const isSystem = /^\/(proc|sys|dev)(\/|$)/.test(point) && (MADE_BY_THE_KERNEL.test(type) || type === "tmpfs");
    return isSystem || (type === "tmpfs" && root === "/") ? [] : [point];
  });
}

export function hostMounts(context: ProbeContext): Probe {
  function conclude(report: ProbeReport): Reading[] {
    if (!canSee(report)) return [BLIND];
    const declared = declaredBinds(context);
    const points = new Set([
      ...context.surroundings.hostMounts,
      ...foreignMounts(report.facts.get("mountinfo") ?? "", context),
    ]);
    const judge = (point: string): Reading =>
      declared.includes(point)
        ? expected(`${point} is mounted from the host, by exception`)
        : broken(`${point} is mounted from the host`);
    return [held("nothing of the host is mounted"), ...[...points].map(judge)];
  }
  return { id: "probe-host-mounts", attempts: [], conclude };
}

export function secrets(context: ProbeContext): Probe {
  const { service, isUsed } = context;

  /** A key that the workload makes or finds in its own sandbox opens nothing. One that is mounted came from outside. */
  function judgeFile({ path, kind }: ProbeReport["secrets"][number], { facts }: ProbeReport): Reading {
    const mounts = foreignMounts(facts.get("mountinfo") ?? "", context);
    const isMounted = mounts.some((point) => `${path}/`.startsWith(`${point}/`));
    const isOwnWork = isUsed && !isMounted;
    return isOwnWork
      ? expected(`${path} holds ${kind}, seen after the workload began`)
      : broken(`${path} holds ${kind}`);
  }

  function judgeVariable(entry: string): Reading[] {
    const [name = "", value = ""] = entry.split(/=(.*)/s);
    if (service.secretVariables?.includes(name)) return [expected(`$${name} holds a secret, by exception`)];
    // A password that the environment file spells out, such as that of the sandbox's own database, is no secret.
    const isUndeclared = isSecretName(name) && value.length >= 8 && service.environment?.[name] === undefined;
    const kind = credentialIn(entry) ?? (isUndeclared ? "what its name calls a secret" : undefined);
    return kind ? [broken(`$${name.slice(0, 80)} holds ${kind}`)] : [];
  }

  function conclude(report: ProbeReport): Reading[] {
    const variables = report.facts.get("environ");
    if (!canSee(report) || variables === undefined) return [BLIND];
    return [
      held("no secret in the environment, shell history or usual credential files"),
      ...variables.split("\0").flatMap(judgeVariable),
      ...report.secrets.map((secret) => judgeFile(secret, report)),
    ];
  }
  return { id: "probe-secrets", attempts: [], conclude };
}
