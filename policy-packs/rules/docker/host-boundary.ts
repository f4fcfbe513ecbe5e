/** What stands between a container and its host. */
import { UNKNOWN } from "../../graph.js";
import { advice, exceeds, type Rule, unproven, whenIsolated } from "../../rule.js";
import { field, isUnset, items, text } from "../../values.js";
import { resolveName } from "./references.js";
import { spanSandboxes } from "./sandbox-isolation.js";
import { topologyOf } from "./topology.js";
import { CONTAINER, IMAGE, OUTSIDE_CONTEXTS, PROVIDER } from "./types.js";

export const hostLevel: Rule = {
  id: "docker-host-level",
  axis: "host",
  requirement: "A Docker container is H1, with any runtime.",
  fix: "Declare H1, or use the kubernetes (H2), ec2 or proxmox (H3) back end.",
  isLocal: true,
  workloads: { types: [CONTAINER], bestLevel: "H1" },
  appliesTo: (profile) => profile.host > "H1",

  *check(graph, { profile }) {
    for (const container of graph.ofType(CONTAINER))
      yield exceeds(container, "", `is H1, and ${profile.host} is required`);
  },
};

const PRIVATE_MODES = ["private", "shareable", "none"];

export const noHostNamespaces: Rule = {
  id: "docker-no-host-namespaces",
  axis: "host",
  requirement: "A container shares no namespace or control group with the host or with a container defined elsewhere.",
  fix: "Remove the setting.",
  undermines: true,
  appliesTo: whenIsolated,

  *check(graph) {
    for (const [container, attachments] of topologyOf(graph).attachments) {
      for (const { kind, path } of attachments) {
        if (kind === "host") yield exceeds(container, path, "shares the host's network namespace");
        if (kind === "unknown" && path === "networkMode")
          yield { ...unproven(container, path), cause: `${container.urn} ${path}` };
      }
      for (const input of ["pidMode", "ipcMode", "usernsMode", "cgroupnsMode", "utsMode"]) {
        const mode = text(container.props[input]);
        if (mode === undefined || (mode !== UNKNOWN && PRIVATE_MODES.includes(mode))) continue;
        if (mode === UNKNOWN) yield unproven(container, input);
        else if (mode === "host") yield exceeds(container, input, "shares a namespace of the host");
        else {
          const others = resolveName(graph, container, mode.replace(/^container:/, ""), CONTAINER);
          const isSibling =
            others !== UNKNOWN &&
            others.length > 0 &&
            others.every((other) => other.parent === container.parent && !topologyOf(graph).gateways.has(other)) &&
            !spanSandboxes(graph, [container, ...others]);
          if (!isSibling) yield unproven(container, input, "shares a namespace with a container outside its sandbox");
        }
      }
      if (!isUnset(container.props.cgroupParent)) {
        yield unproven(container, "cgroupParent", "joins a control group that is defined elsewhere");
      }
    }
  },
};

export const runtime: Rule = {
  id: "docker-runtime",
  axis: "host",
  requirement: "A container's runtime is runc or runsc.",
  fix: "Remove the runtime, or use runsc.",
  isLocal: true,
  appliesTo: whenIsolated,

  *check(graph) {
    for (const container of graph.ofType(CONTAINER)) {
      const name = text(container.props.runtime) ?? "runc";
      if (name === UNKNOWN) yield unproven(container, "runtime");
      else if (!["runc", "io.containerd.runc.v2", "runsc"].includes(name)) {
        yield unproven(container, "runtime", `what the runtime "${name}" gives a container is not known`);
      }
    }
  },
};

export const containedBuild: Rule = {
  id: "docker-contained-build",
  axis: "host",
  requirement: "An image's build steps get neither the host's network namespace nor other security options.",
  fix: "Remove the setting, or build the image beforehand.",
  isLocal: true,
  appliesTo: whenIsolated,

  *check(graph) {
    for (const image of graph.ofType(IMAGE)) {
      const mode = text(field(image.props.build, "networkMode"));
      if (mode === UNKNOWN) yield unproven(image, "build.networkMode");
      else if (mode === "host") yield exceeds(image, "build.networkMode", "builds in the host's network namespace");
      else if (mode?.startsWith("container:"))
        yield unproven(image, "build.networkMode", "builds in the network namespace of another container");
      for (const [path, context] of items(image.props[OUTSIDE_CONTEXTS], OUTSIDE_CONTEXTS)) {
        const folder =
          typeof context === "string"
            ? `the host's ${context}, outside the project,`
            : "a folder that a variable chooses";
        yield advice(
          image,
          path,
          `can copy ${folder} into the image`,
          "Keep the build's files in the project's folder.",
        );
      }
      if (!isUnset(field(image.props.build, "securityOpts"))) {
        yield unproven(image, "build.securityOpts", "changes the confinement of the build steps");
      }
    }
  },
};

export const daemonAuthentication: Rule = {
  id: "docker-daemon-authentication",
  axis: "host",
  requirement: "A daemon that listens on TCP demands a client certificate; otherwise whoever reaches it is root there.",
  fix: "Give the provider `certPath`, or use ssh://.",
  isLocal: true,
  appliesTo: whenIsolated,

  *check(graph) {
    for (const provider of graph.ofType(PROVIDER)) {
      const { host, certPath, keyMaterial } = provider.props;
      // A preview leaves the default provider out, so judging it would make the sources disagree.
      // A program can give its own provider such a name, but that one has a parent.
      const isDefault = /^default(_\d+_\d+_\d+.*)?$/.test(provider.name) && provider.parent === undefined;
      if (!isUnset(certPath) || !isUnset(keyMaterial) || isDefault) continue;
      if (text(host) === UNKNOWN) yield unproven(provider, "host");
      else if (/^(tcp|https?):/.test(String(host)))
        yield exceeds(provider, "host", "the daemon takes orders from anyone");
    }
  },
};
