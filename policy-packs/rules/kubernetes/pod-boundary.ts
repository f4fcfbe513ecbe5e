/** What stands between a pod and its node. */

import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import {
  advice,
  byDefault,
  exceeds,
  mustBeOff,
  type Observation,
  type Rule,
  unproven,
  whenIsolated,
} from "../../rule.js";
import { field, isUnset, items, number, record, text } from "../../values.js";
import { canonicalCapability, givesHost } from "../capabilities.js";
import { at, findBeside, isAbsent, nameOf } from "./objects.js";
import { LIMIT_RANGE, POD, POD_TEMPLATES, RUNTIME_CLASS } from "./types.js";
import { securityContexts, workloadsOf } from "./workloads.js";

export const hostLevel: Rule = {
  id: "kubernetes-host-level",
  axis: "host",
  requirement: "A pod is H2 at most.",
  fix: "Declare H2, or use the ec2 or proxmox back end.",
  isLocal: true,
  workloads: { types: Object.keys(POD_TEMPLATES), bestLevel: "H2" },
  appliesTo: (profile) => profile.host > "H2",

  *check(graph) {
    for (const { resource } of workloadsOf(graph)) yield exceeds(resource, "", "is H2 at most, and H3 is required");
  },
};

/** gVisor's own instructions name the handler runsc, and GKE names it gvisor. */
export const GVISOR_HANDLERS: readonly unknown[] = ["runsc", "gvisor"];

function* handlerFaults(graph: Graph, used: Set<unknown>): Generator<Observation> {
  for (const runtime of graph.ofType(RUNTIME_CLASS)) {
    const [name, handler] = [nameOf(runtime), text(runtime.props.handler)] as const;
    if ((name !== UNKNOWN && !used.has(name)) || GVISOR_HANDLERS.includes(handler)) continue;
    if (handler === UNKNOWN) yield unproven(runtime, "handler");
    else if (handler === "runc" || handler === "crun") yield exceeds(runtime, "handler", "shares the node's kernel");
    else yield unproven(runtime, "handler", `the handler "${handler}" is not known to be gVisor`);
  }
}

export const runtimeClass: Rule = {
  id: "kubernetes-runtime-class",
  axis: "host",
  requirement: "At H2 every pod names a RuntimeClass whose handler is gVisor's.",
  fix: "Set `runtimeClassName: gvisor`, and give that class the handler runsc.",
  appliesTo: (profile) => profile.host >= "H2",

  *check(graph) {
    const used = new Set<unknown>(["gvisor"]);
    let isAdvised = false;
    for (const { resource, spec, specPath } of workloadsOf(graph)) {
      const [path, name] = [`${specPath}.runtimeClassName`, text(field(spec, "runtimeClassName"))] as const;
      used.add(name);
      if (name === UNKNOWN) yield unproven(resource, path);
      else if (name === undefined) yield exceeds(resource, path, "runs on the node's default runtime, not gVisor");
      else if (name === "runc" || name === "crun") yield exceeds(resource, path, "shares the node's kernel");
      else if (findBeside(graph, resource, RUNTIME_CLASS, name).length > 0) continue;
      else if (name !== "gvisor") yield unproven(resource, path, `the RuntimeClass "${name}" is defined elsewhere`);
      else if (!isAdvised) {
        isAdvised = true;
        const message = "relies on the cluster's RuntimeClass gvisor and on Cilium, which are defined elsewhere";
        yield advice(resource, path, message, "`sandfleet doctor ENV`, `up` and `verify` read both from the cluster.");
      }
    }
    yield* handlerFaults(graph, used);
  },
};

export const noPrivileged: Rule = {
  id: "kubernetes-no-privileged",
  axis: "host",
  requirement: "No container is privileged.",
  fix: "Remove `privileged`. A task that needs it belongs in a VM (H3).",
  isLocal: true,
  undermines: true,
  appliesTo: whenIsolated,

  *check(graph) {
    for (const { resource, containers } of workloadsOf(graph)) {
      for (const [path, container] of containers) {
        const [key, message] = ["securityContext.privileged", "has every device and capability of the node"];
        yield* mustBeOff(resource, `${path}.${key}`, at(container, key), message);
      }
    }
  },
};

export const noHostNamespaces: Rule = {
  id: "kubernetes-no-host-namespaces",
  axis: "host",
  requirement: "A pod shares no namespace with its node.",
  fix: "Remove the setting.",
  isLocal: true,
  undermines: true,
  appliesTo: whenIsolated,

  *check(graph) {
    for (const { resource, spec, specPath } of workloadsOf(graph)) {
      for (const key of ["hostNetwork", "hostPID", "hostIPC"]) {
        yield* mustBeOff(resource, `${specPath}.${key}`, field(spec, key), "shares a namespace of the node");
      }
    }
  },
};

/** What Pod Security's baseline level lets a container add. */
const BASELINE_CAPABILITIES =
  /^(AUDIT_WRITE|CHOWN|DAC_OVERRIDE|FOWNER|FSETID|KILL|MKNOD|NET_BIND_SERVICE|SETFCAP|SETGID|SETPCAP|SETUID|SYS_CHROOT)$/;

export const capabilities: Rule = {
  id: "kubernetes-capabilities",
  axis: "host",
  requirement: "A container adds no capability beyond Pod Security's baseline level.",
  fix: "Remove the capability.",
  isLocal: true,
  undermines: true,
  appliesTo: whenIsolated,

  *check(graph) {
    for (const { resource, containers } of workloadsOf(graph)) {
      for (const [owner, container] of containers) {
        const key = "securityContext.capabilities.add";
        for (const [path, name] of items(at(container, key), `${owner}.${key}`)) {
          if (typeof name !== "string") yield unproven(resource, path);
          else if (!BASELINE_CAPABILITIES.test(name))
            yield {
              ...exceeds(resource, path, `has the capability ${canonicalCapability(name)}`),
              undermines: givesHost(name),
            };
        }
      }
    }
  },
};

/** Each setting with the one value, besides none, that leaves the runtime's confinement as it is. */
const CONFINEMENT = {
  "seccompProfile.type": "RuntimeDefault",
  "appArmorProfile.type": "RuntimeDefault",
  procMount: "Default",
};
const NAMESPACED_SYSCTL =
  /^(kernel\.shm_rmid_forced|net\.ipv4\.(ip_local_port_range|ip_unprivileged_port_start|ping_group_range|tcp_syncookies))$/;

export const securityOptions: Rule = {
  id: "kubernetes-security-options",
  axis: "host",
  requirement: "A pod keeps the runtime's seccomp, AppArmor, SELinux and /proc settings, and sets only safe sysctls.",
  fix: "Remove the setting.",
  isLocal: true,
  appliesTo: whenIsolated,

  *check(graph) {
    for (const workload of workloadsOf(graph)) {
      const { resource } = workload;
      for (const [path, context] of securityContexts(workload)) {
        for (const [key, safe] of Object.entries(CONFINEMENT)) {
          const value = text(at(context, key)) ?? safe;
          if (value === UNKNOWN || value === "Localhost") yield unproven(resource, `${path}.${key}`);
          else if (value !== safe) yield exceeds(resource, `${path}.${key}`, "lifts the runtime's confinement");
        }
        if (!isUnset(field(context, "seLinuxOptions")))
          yield unproven(resource, `${path}.seLinuxOptions`, "what this label may do depends on the node");
        for (const [place, sysctl] of items(field(context, "sysctls"), `${path}.sysctls`)) {
          if (!NAMESPACED_SYSCTL.test(String(field(sysctl, "name"))))
            yield exceeds(resource, place, "sets a kernel parameter that is not known to be safe");
        }
      }
    }
  },
};

function* devicesAmong(resource: Resource, path: string, value: unknown): Generator<Observation> {
  const amounts = record(value);
  if (amounts === UNKNOWN) yield unproven(resource, path);
  for (const name of Object.keys(amounts).filter((one) => !/^(cpu|memory|ephemeral-storage)$/.test(one)))
    yield unproven(resource, `${path}.${name}`, "asks the node for a device");
}

export const noDevices: Rule = {
  id: "kubernetes-no-devices",
  axis: "host",
  requirement: "A container gets no device of the node: no block volume, claim or extended resource.",
  fix: "Remove it, or review the device's driver and add an exception.",
  isLocal: true,
  appliesTo: whenIsolated,

  *check(graph) {
    for (const { resource, containers } of workloadsOf(graph)) {
      for (const [path, container] of containers) {
        for (const key of ["volumeDevices", "resources.claims"]) {
          if (!isUnset(at(container, key))) yield exceeds(resource, `${path}.${key}`, "is given a device");
        }
        for (const key of ["resources.limits", "resources.requests"])
          yield* devicesAmong(resource, `${path}.${key}`, at(container, key));
      }
    }
    // A range gives its defaults to every container of the namespace, and its maximum is a default too.
    for (const range of graph.ofType(LIMIT_RANGE)) {
      for (const [path, limit] of items(at(range.props, "spec.limits"), "spec.limits")) {
        if (field(limit, "type") === "PersistentVolumeClaim") continue;
        for (const key of ["default", "defaultRequest", "max", "min"])
          yield* devicesAmong(range, `${path}.${key}`, field(limit, key));
      }
    }
  },
};

const SANDBOX_TAINT = /^(sandfleet\.gvisor|sandbox\.gke\.io\/runtime|node\.kubernetes\.io\/(not-ready|unreachable))$/;
const GUARD_TAINT = /^$|cilium|^node-role\.kubernetes\.io\/|^CriticalAddonsOnly$/;

function* tolerationFaults(resource: Resource, owner: unknown, ownerPath: string): Generator<Observation> {
  for (const [path, toleration] of items(field(owner, "tolerations"), `${ownerPath}.tolerations`)) {
    const key = text(field(toleration, "key")) ?? "";
    if (key === UNKNOWN) yield unproven(resource, path);
    else if (GUARD_TAINT.test(key))
      yield exceeds(resource, path, "may run on a system node, or before Cilium is ready");
    else if (!SANDBOX_TAINT.test(key) && resource.type !== RUNTIME_CLASS)
      yield unproven(resource, path, "may run on nodes that are set aside for something else");
  }
}

export const placement: Rule = {
  id: "kubernetes-placement",
  axis: "host",
  requirement: "The scheduler places a pod, at normal priority, and it tolerates no taint but the sandbox pool's.",
  fix: "Remove the setting. The RuntimeClass's `scheduling` sends pods to the right nodes.",
  isLocal: true,
  appliesTo: whenIsolated,

  *check(graph) {
    for (const { resource, spec, specPath } of workloadsOf(graph)) {
      for (const key of ["nodeName", "priorityClassName", "priority", "schedulerName"]) {
        const value = field(spec, key);
        if (isUnset(value) || (key === "schedulerName" && value === "default-scheduler")) continue;
        // A pod that has been scheduled has its node's name.
        if (key === "nodeName" && resource.type === POD && resource.isFromOutputs?.(specPath)) continue;
        yield exceeds(resource, `${specPath}.${key}`, "overrides the scheduler's choice");
      }
      yield* tolerationFaults(resource, spec, specPath);
    }
    for (const runtime of graph.ofType(RUNTIME_CLASS))
      yield* tolerationFaults(runtime, runtime.props.scheduling, "scheduling");
  },
};

export const restrictedTooling: Rule = {
  id: "kubernetes-t1-hardening",
  axis: "host",
  requirement:
    "At T1 a container runs as a non-root user on a read-only root, and a setuid program cannot make it root.",
  fix: "Set `runAsUser` to a number such as 65532, `readOnlyRootFilesystem: true` and `allowPrivilegeEscalation: false`.",
  isLocal: true,
  appliesTo: (profile) => profile.tooling === "T1" && whenIsolated(profile),

  *check(graph) {
    for (const { resource, spec, containers } of workloadsOf(graph)) {
      for (const [owner, container] of containers) {
        const path = `${owner}.securityContext`;
        const read = (key: string): unknown =>
          at(container, `securityContext.${key}`) ?? at(spec, `securityContext.${key}`);
        const user = number(read("runAsUser"));
        if (user === UNKNOWN) yield unproven(resource, `${path}.runAsUser`);
        else if (user === 0) yield exceeds(resource, `${path}.runAsUser`, "runs as root");
        else if (isAbsent(user) && read("runAsNonRoot") !== true)
          yield byDefault(graph, resource, `${path}.runAsUser`, "runs as the image's user, which may be root");
        if (read("readOnlyRootFilesystem") !== true)
          yield byDefault(graph, resource, `${path}.readOnlyRootFilesystem`, "can write to its root file system");
        const [escalation, way] = [at(container, "securityContext.allowPrivilegeEscalation"), "can become root"];
        if (isAbsent(escalation)) yield byDefault(graph, resource, `${path}.allowPrivilegeEscalation`, way);
        else yield* mustBeOff(resource, `${path}.allowPrivilegeEscalation`, escalation, way);
      }
    }
  },
};
