/** What a container's processes may ask of the kernel. */

import type { Ceiling } from "../../../core/ceiling.js";
import { partName } from "../../../core/exceptions.js";
import { type Resource, UNKNOWN } from "../../graph.js";
import { byDefault, exceeds, mustBeOff, type Rule, unproven, whenIsolated } from "../../rule.js";
import { field, flag, isUnset, items, text } from "../../values.js";
import { canonicalCapability, givesHost } from "../capabilities.js";
import { topologyOf } from "./topology.js";
import { CONTAINER } from "./types.js";

export const noPrivileged: Rule = {
  id: "docker-no-privileged",
  axis: "host",
  requirement: "No container is privileged.",
  fix: "Remove `privileged`. A task that needs it belongs in a VM (H3).",
  isLocal: true,
  undermines: true,
  appliesTo: whenIsolated,

  *check(graph) {
    for (const container of graph.ofType(CONTAINER)) {
      yield* mustBeOff(
        container,
        "privileged",
        container.props.privileged,
        "has every device and capability of the host",
      );
    }
  },
};

/** Those of Docker's defaults that act only within the container. */
const CONTAINED = new Set(
  "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID SYS_CHROOT".split(
    " ",
  ),
);
/** The rest of Docker's defaults. docker-raw-sockets judges NET_RAW on a network. */
const RISKY_DEFAULTS = ["MKNOD", "NET_RAW"];

const canonical = (name: unknown): string | undefined =>
  typeof name === "string" ? canonicalCapability(name) : undefined;

export function isContainedCapability(name: string): boolean {
  return CONTAINED.has(canonical(name) ?? "");
}

/** Whether the ceiling lets a container keep what Docker gives by default. */
function mayKeepDefaults({ profile, unhardened = [] }: Ceiling, { name }: Resource): boolean {
  return profile.tooling === "T0" && unhardened.includes(partName(name));
}

export const capabilities: Rule = {
  id: "docker-capabilities",
  axis: "host",
  requirement:
    "A container has only capabilities that act within it: Docker's defaults, less NET_RAW and MKNOD unless the ceiling lists it as `unhardened`.",
  fix: "Drop ALL, and add back only what is needed, such as CHOWN, DAC_OVERRIDE, SETUID and SETGID.",
  appliesTo: whenIsolated,

  *check(graph, ceiling) {
    for (const container of graph.ofType(CONTAINER)) {
      const isUnhardened = mayKeepDefaults(ceiling, container);
      const sets = container.props.capabilities;
      const loadsFilter = topologyOf(graph).gateways.get(container)?.startsAsRoot;
      for (const [path, added] of items(field(sets, "adds"), "capabilities.adds")) {
        const name = canonical(added);
        if (isUnhardened && RISKY_DEFAULTS.includes(name ?? "")) continue;
        if (name === undefined) yield { ...unproven(container, path), undermines: true };
        else if (RISKY_DEFAULTS.includes(name)) yield byDefault(graph, container, path, `has ${name}`);
        else if (!CONTAINED.has(name) && !(loadsFilter && name === "NET_ADMIN"))
          yield { ...exceeds(container, path, `has ${name}`), undermines: givesHost(name) };
      }
      const dropped = items(field(sets, "drops"), "").map(([, name]) => canonical(name));
      const kept = dropped.includes("ALL") ? [] : RISKY_DEFAULTS.filter((name) => !dropped.includes(name));
      if (kept.length > 0 && sets !== UNKNOWN && !isUnhardened) {
        yield byDefault(graph, container, "capabilities.drops", `keeps Docker's default ${kept.join(" and ")}`);
      }
    }
  },
};

const NO_NEW_PRIVILEGES = /^no-new-privileges([:=]true)?$/;
const DEFAULT_PROFILE = /^(seccomp[:=]builtin|apparmor[:=]docker-default|no-new-privileges[:=]false)$/;

export const securityOptions: Rule = {
  id: "docker-security-options",
  axis: "host",
  requirement:
    "A container keeps Docker's seccomp, AppArmor and SELinux confinement, and cannot gain privileges unless the ceiling lists it as `unhardened`.",
  fix: "Set the security options to `no-new-privileges:true` alone.",
  isLocal: true,
  appliesTo: whenIsolated,

  *check(graph, ceiling) {
    for (const container of graph.ofType(CONTAINER)) {
      const options = items(container.props.securityOpts, "securityOpts");
      for (const [path, option] of options) {
        if (typeof option !== "string") yield unproven(container, path);
        else if (/unconfined|disable$|spc_t/.test(option))
          yield exceeds(container, path, "turns a layer of confinement off");
        else if (!NO_NEW_PRIVILEGES.test(option) && !DEFAULT_PROFILE.test(option)) {
          yield unproven(container, path, "a custom profile may allow anything");
        }
      }
      if (mayKeepDefaults(ceiling, container)) continue;
      const said = options
        .map(([, option]) => String(option))
        .filter((option) => option.startsWith("no-new-privileges"));
      if (said.length === 0 || !said.every((option) => NO_NEW_PRIVILEGES.test(option))) {
        yield byDefault(graph, container, "securityOpts", "can gain privileges through setuid programs");
      }
    }
  },
};

export const noDevices: Rule = {
  id: "docker-no-devices",
  axis: "host",
  requirement: "A container has none of the host's devices.",
  fix: "Remove it, or add an exception once the device's driver has been weighed as a way out.",
  isLocal: true,
  appliesTo: whenIsolated,

  *check(graph) {
    for (const container of graph.ofType(CONTAINER)) {
      for (const input of ["devices", "deviceRequests", "deviceCgroupRules", "gpus"]) {
        const value = container.props[input];
        if (value === UNKNOWN) yield unproven(container, input);
        else if (!isUnset(value)) yield exceeds(container, input, "has a device of the host");
      }
    }
  },
};

export const restrictedTooling: Rule = {
  id: "docker-t1-hardening",
  axis: "host",
  requirement: "At T1 a container runs as a numeric non-root user on a read-only root.",
  fix: "Set the user to a number such as 65532, and make the root read-only.",
  appliesTo: (profile) => profile.tooling === "T1" && whenIsolated(profile),

  *check(graph) {
    for (const container of graph.ofType(CONTAINER)) {
      // A gateway starts as root to load its filter, and runs nothing of the model's.
      if (topologyOf(graph).gateways.get(container)?.startsAsRoot) continue;
      const user = text(container.props.user);
      if (user === UNKNOWN) yield unproven(container, "user");
      else if (user === undefined)
        yield byDefault(graph, container, "user", "runs as the image's user, which may be root");
      else if (/^(root|[+-]?0+)?(:|$)/.test(user)) yield byDefault(graph, container, "user", "runs as root");
      else if (!/^\d+(:|$)/.test(user) && graph.kind === "pulumi") {
        yield unproven(container, "user", "the image decides which id this name has");
      }
      const readOnly = flag(container.props.readOnly);
      if (readOnly === UNKNOWN) yield unproven(container, "readOnly");
      else if (!readOnly) yield byDefault(graph, container, "readOnly", "can write to its root file system");
    }
  },
};
