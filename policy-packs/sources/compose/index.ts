/** A compose project as the Docker resources that `docker compose up` would create. */

import { COMPOSE_KEYS, isUnderstood } from "../../../core/compose/keys.js";
import { child, descendants, fieldsOf, itemsOf, type Node, settingsOf, textOf } from "../../../core/compose/node.js";
import type { Gap, Project } from "../../../core/compose/project.js";
import type { Finding } from "../../../core/findings.js";
import { Graph, type Resource, UNKNOWN, type Unknown } from "../../graph.js";
import { networkNoHost } from "../../rules/docker/network-reach.js";
import { CONTAINER, IMAGE, NETWORK, UNREAD, VOLUME } from "../../rules/docker/types.js";
import {
  describeContainer,
  describeImage,
  outsideHandle,
  type ProjectContext,
  serviceHandle,
  textMap,
} from "./container.js";
import { COMPOSE_FIXES } from "./fixes.js";
import { Inputs, type Origin, type Reading } from "./inputs.js";

const BUILT_IN_NETWORKS = ["host", "bridge"];
const PROJECT_NAME = "COMPOSE_PROJECT_NAME";

class Builder implements ProjectContext {
  readonly resources: Resource[] = [];
  private readonly handles = new Map<string, string | Unknown>();

  constructor(
    readonly project: Project,
    private readonly reading: Reading,
  ) {}

  service(name: string, node: Node): void {
    const container = new Inputs(this.reading, { node, path: "" });
    describeContainer(container, node, this);
    this.resources.push(container.resource(CONTAINER, name, serviceHandle(name)));
    const build = child(node, "build");
    if (!build) return;
    const image = new Inputs(this.reading, { node: build, path: "build" });
    describeImage(image, { node: build, path: "build" }, this.project.folder);
    this.resources.push(image.resource(IMAGE, name, `image ${name}`));
  }

  network(key: string, user: Origin): string | Unknown {
    return this.shared("network", key, key === "default" ? user : undefined, (inputs, node) => {
      const set = (input: string, path: string, read: (value: Node) => unknown): void => {
        const value = child(node, ...path.split("."));
        if (value) inputs.set(input, { node: value, path }, read(value));
      };
      set("internal", "internal", (value) => inputs.flag(value));
      set("ipv6", "enable_ipv6", (value) => inputs.flag(value));
      set("options", "driver_opts", (value) => textMap(inputs, value));
      set("ipamDriver", "ipam.driver", (value) => inputs.text(value));
      set("ipamOptions", "ipam.options", (value) => textMap(inputs, value));
      set("ipamConfigs", "ipam.config", (value) =>
        itemsOf(value).map((config) => ({ subnet: inputs.text(child(config, "subnet")) })),
      );
    });
  }

  volume(key: string): string | Unknown {
    return this.shared("volume", key, undefined, (inputs, node) => {
      const options = child(node, "driver_opts");
      if (options) inputs.set("driverOpts", { node: options, path: "driver_opts" }, textMap(inputs, options));
    });
  }

  /** Whether a `name` has the project's own in it, and is not what Compose calls another network or volume of the project. */
  private isPerProject(kind: "network" | "volume", key: string, name: Node): boolean {
    const { open = [], inserted = [] } = name.from ?? {};
    if (!inserted.includes(PROJECT_NAME) || open.some((variable) => variable !== PROJECT_NAME)) return false;
    // The engine reads `container:NAME` as a network mode.
    if (!/^[\w.-]+$/.test(textOf(name))) return false;
    const project = this.project.scope.lookup(PROJECT_NAME).value;
    const definitions = fieldsOf(child(this.project.root, `${kind}s`));
    const nameOf = (other: string): unknown => child(definitions.get(other), "name")?.value ?? `${project}_${other}`;
    return !["default", ...definitions.keys()].some((other) => other !== key && nameOf(other) === textOf(name));
  }

  /** Compose creates only the networks and volumes that a service uses. `implicit` is the user of one that needs no declaration. */
  private shared(
    kind: "network" | "volume",
    key: string,
    implicit: Origin | undefined,
    describe: (inputs: Inputs, node: Node | undefined) => void,
  ): string | Unknown {
    const id = `${kind} ${key}`;
    const known = this.handles.get(id);
    if (known !== undefined) return known;
    const node = fieldsOf(child(this.project.root, `${kind}s`)).get(key);
    const owner = node ? { node, path: "" } : implicit;
    if (!owner) return id;

    const inputs = new Inputs(this.reading, owner);
    const [external, driver] = [child(node, "external"), child(node, "driver")];
    const isLegacy = external?.value instanceof Map;
    const written = (isLegacy && child(external, "name")) || child(node, "name");
    const name = inputs.text(written);
    const isExternal = isLegacy || inputs.flag(external);
    let handle: string | Unknown = id;
    if (isExternal === UNKNOWN) handle = UNKNOWN;
    else if (isExternal || (kind === "network" && BUILT_IN_NETWORKS.includes(String(name)))) {
      const outside = name ?? key;
      handle = typeof outside === "string" ? outsideHandle(outside) : outside;
    } else {
      if (written && !this.isPerProject(kind, key, written))
        inputs.set("name", { node: written, path: "name" }, UNKNOWN);
      if (driver) inputs.set("driver", { node: driver, path: "driver" }, inputs.text(driver));
      inputs.passOnStrangers(node, COMPOSE_KEYS[kind]);
      describe(inputs, node);
      this.resources.push(inputs.resource(kind === "network" ? NETWORK : VOLUME, key, id));
    }
    this.handles.set(id, handle);
    return handle;
  }
}

function unread({ node, ...props }: Gap, index: number): Resource {
  const locate: Resource["locate"] = () => ({ ...node.at, path: "" });
  return { urn: `${UNREAD}::${index}`, type: UNREAD, name: node.path, props, locate };
}

/** The project's graph: two of them if it has variables that are still open. Every service counts, whatever its `profiles`. */
export function graphsOfCompose(project: Project): Graph[] {
  const { root, gaps } = project;
  const unknownKeys = settingsOf(root)
    .filter(([key]) => !isUnderstood(COMPOSE_KEYS.file, key))
    .map(([, node]) => ({ node, cause: "is not a key of a compose file" }));
  const isOpen = descendants(root).some(({ from }) => from?.open.length);
  const readings: Reading[] = isOpen ? ["defaults", "open"] : ["defaults"];
  return readings.map((reading) => {
    const builder = new Builder(project, reading);
    for (const [name, service] of fieldsOf(child(root, "services"))) builder.service(name, service);
    return new Graph([...builder.resources, ...[...gaps, ...unknownKeys].map(unread)], "compose");
  });
}

/** Findings in a compose author's terms: fixes with Compose's keys, and the variables behind what is unproven. */
export function inComposeTerms(findings: Finding[], projects: readonly Project[]): Finding[] {
  const variables = new Map<string, Set<string>>();
  const note = (node: Node, { from }: Node): void => {
    const place = `${node.at.file}:${node.at.line}`;
    for (const name of [...(from?.open ?? []), ...(from?.secret ?? [])]) {
      variables.set(place, (variables.get(place) ?? new Set<string>()).add(name));
    }
  };
  for (const { root } of projects) for (const node of descendants(root)) note(node, node);

  return findings.map((finding) => {
    const names = [...(variables.get(`${finding.file}:${finding.line}`) ?? [])].slice(0, 5).join(", ");
    if (finding.verdict !== "unproven" || names === "") {
      // The rule's words on `isolated` already fit a compose file.
      const isAboutEngine = finding.rule === networkNoHost.id && finding.verdict === "unproven";
      const fix = isAboutEngine ? undefined : COMPOSE_FIXES[`${finding.rule} ${finding.path.split(".")[0]}`];
      return { ...finding, fix: fix ?? finding.fix };
    }
    const settle =
      "Write the value itself, or set the variable in the .env file beside this one (not SAMPLE_METADATA_*).";
    const isAboutValue = finding.axis !== "secrets" && finding.path !== "name";
    return { ...finding, message: `${finding.message} (variable ${names})`, fix: isAboutValue ? settle : finding.fix };
  });
}
