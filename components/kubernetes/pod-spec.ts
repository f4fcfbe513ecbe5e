/** A service as the parts of a pod. Inspect's chart takes the same parts, under the same names. */

import type { types } from "@pulumi/kubernetes";
import type { Unwrap } from "@pulumi/pulumi";
import type { Profile } from "../../core/profile.js";
import { parseBytes, parseDuration } from "../../core/quantities.js";
import { type Healthcheck, type Mount, SERVICE_DEFAULTS, type Service, T1_USER } from "../../core/service.js";

export type Container = Unwrap<types.input.core.v1.Container>;
export type Volume = Unwrap<types.input.core.v1.Volume>;

/** What root needs to install packages and to run a command as another user. */
const T0_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID"];
/** A sandbox mostly waits for the model, so it reserves its memory but only this much of its CPU. */
const RESERVED_MILLICORES = 100;

/** The kubelet would replace `$(NAME)` with that variable, and reads `$$` as one dollar. */
const verbatim = (text: string): string => text.replaceAll("$", () => "$$");

function securityOf(
  { user, capAdd = [], capDrop = [], readOnly }: Service,
  profile: Profile,
): Container["securityContext"] {
  const isRestricted = profile.tooling === "T1";
  const canonical = (names: string[]): string[] => names.map((name) => name.toUpperCase().replace(/^CAP_/, ""));
  const dropped = canonical(capDrop);
  const minimal =
    isRestricted || dropped.includes("ALL") ? [] : T0_CAPABILITIES.filter((name) => !dropped.includes(name));
  const [runAsUser, runAsGroup] = (user ?? (isRestricted ? T1_USER : undefined))?.split(":").map(Number) ?? [];
  return {
    allowPrivilegeEscalation: false,
    capabilities: { drop: ["ALL"], add: [...new Set([...minimal, ...canonical(capAdd)])].sort() },
    readOnlyRootFilesystem: readOnly ?? isRestricted,
    runAsUser,
    runAsGroup,
    seccompProfile: { type: "RuntimeDefault" },
  };
}

function readinessOf({ test = [], interval, timeout, retries }: Healthcheck): Container["readinessProbe"] {
  const [kind, ...words] = test;
  if (kind !== "CMD" && kind !== "CMD-SHELL") return undefined;
  const seconds = (duration = "30s"): number => Math.max(1, Math.ceil(parseDuration(duration) ?? 0));
  return {
    exec: { command: (kind === "CMD" ? words : ["/bin/sh", "-c", words.join(" ")]).map(verbatim) },
    periodSeconds: seconds(interval),
    timeoutSeconds: seconds(timeout),
    failureThreshold: retries,
  };
}

function mountsOf({ volumes = [], shmSize, readOnly }: Service, profile: Profile): Mount[] {
  const own: Mount[] = [
    ...(shmSize ? [{ type: "tmpfs", target: "/dev/shm", options: `size=${shmSize}` } as const] : []),
    ...((readOnly ?? profile.tooling === "T1") ? [{ type: "tmpfs", target: "/tmp" } as const] : []),
  ];
  return [...volumes, ...own.filter(({ target }) => !volumes.some((volume) => volume.target === target))];
}

export function podParts(
  service: Service,
  profile: Profile,
): { container: Omit<Container, "name">; volumes: Volume[] } {
  const millicores = Math.ceil((service.cpus ?? SERVICE_DEFAULTS.cpus) * 1000);
  const memory = String(parseBytes(service.memory ?? SERVICE_DEFAULTS.memory));
  const mounts = mountsOf(service, profile);
  // A named volume that is mounted twice is one volume.
  const nameOf = (mount: Mount): string =>
    `volume-${mounts.findIndex((other) => other === mount || (mount.source !== undefined && other.source === mount.source))}`;
  const volumeOf = (mount: Mount): Volume => {
    const sizeLimit = parseBytes(mount.options?.replace(/^size=/i, "") ?? "")?.toString();
    return { name: nameOf(mount), emptyDir: mount.type === "tmpfs" ? { medium: "Memory", sizeLimit } : {} };
  };
  return {
    container: {
      image: service.image,
      command: service.entrypoint?.map(verbatim),
      args: service.command?.map(verbatim),
      workingDir: service.workingDir,
      env: Object.entries(service.environment ?? {}).map(([name, value]) => ({ name, value: verbatim(value) })),
      resources: {
        limits: { cpu: `${millicores}m`, memory },
        requests: { cpu: `${Math.min(millicores, RESERVED_MILLICORES)}m`, memory },
      },
      securityContext: securityOf(service, profile),
      readinessProbe: service.healthcheck && readinessOf(service.healthcheck),
      volumeMounts: mounts.map((mount) => ({ name: nameOf(mount), mountPath: mount.target, readOnly: mount.readOnly })),
    },
    volumes: [...new Map(mounts.map((mount) => [nameOf(mount), volumeOf(mount)])).values()],
  };
}
