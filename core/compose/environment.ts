import type { Path, SourceDocument, Workspace } from "../document.js";
import { InputError, type Position } from "../errors.js";
import { child, fieldsOf, flagOf, itemsOf, type Node, type NodeError, refuse, settingsOf, textOf } from "./node.js";
import { type Project, projectOf, readProject } from "./project.js";
import { cannotHonour, collecting, onlyKeys } from "./refusals.js";
import { type Draft, draftService } from "./service.js";

/** Those with no `profiles`, and those that COMPOSE_PROFILES turns on. */
function startedServices({ root, scope }: Project): [string, Node][] {
  const active = (scope.lookup("COMPOSE_PROFILES").value ?? "").split(",").map((name) => name.trim());
  return [...fieldsOf(child(root, "services"))].filter(([, service]) => {
    const profiles = itemsOf(child(service, "profiles")).map(textOf);
    return profiles.length === 0 || active.includes("*") || profiles.some((profile) => active.includes(profile));
  });
}

/** Each sandbox gets networks and volumes of its own, so nothing that names or configures a shared one can hold. */
function requirePrivate(node: Node, driver: string, keys: string[]): void {
  const fix = "Remove it: sandfleet makes a private one for each sandbox.";
  onlyKeys(node, ["driver", "labels", "external", "name", ...keys], fix);
  const [given, external, name] = ["driver", "external", "name"].map((key) => child(node, key));
  if (given && textOf(given) !== driver) cannotHonour(given, fix);
  if (external && (external.value instanceof Map || flagOf(external))) cannotHonour(external, fix);
  if (name) cannotHonour(name, fix);
}

function networkOf(node: Node): { internal?: boolean } {
  requirePrivate(node, "bridge", ["internal", "attachable", "enable_ipv6", "driver_opts"]);
  const [internal, ipv6] = [child(node, "internal"), child(node, "enable_ipv6")];
  if (ipv6 && flagOf(ipv6)) cannotHonour(ipv6, "Remove it: sandboxes have no IPv6.");
  for (const [option, value] of settingsOf(child(node, "driver_opts"))) {
    const isBuiltIn = /\.(inhibit_ipv4=true|gateway_mode_ipv[46]=isolated)$/.test(`${option}=${textOf(value)}`);
    if (!isBuiltIn) cannotHonour(value, "Remove it: the profile decides the network's options.");
  }
  return internal ? { internal: flagOf(internal) } : {};
}

/** A project in the environment file's syntax, with what could not be carried over. */
export function draftEnvironment(project: Project): { document: SourceDocument; problems: NodeError[] } {
  const { root } = project;
  const problems: NodeError[] = [];
  const services = startedServices(project);
  const drafts = new Map<string, Draft>(services.map(([name, service]) => [name, draftService(service, problems)]));
  const networks = new Map<string, object>();
  let defaultService: string | undefined;

  // Secrets, configs and models do nothing until a service names them, and that is refused.
  collecting(problems, () =>
    onlyKeys(root, ["version", "name", "services", "networks", "volumes", "secrets", "configs", "models"]),
  );
  for (const [name, node] of fieldsOf(child(root, "networks"))) {
    networks.set(name, {});
    collecting(problems, () => networks.set(name, networkOf(node)));
  }
  const volumes = fieldsOf(child(root, "volumes"));
  for (const node of volumes.values()) collecting(problems, () => requirePrivate(node, "local", []));
  for (const [name, service] of services) {
    collecting(problems, () => {
      const mark = child(service, "x-default");
      if (mark && flagOf(mark)) defaultService ??= name;
      for (const mount of itemsOf(child(service, "volumes"))) {
        const source = child(mount, "type")?.value === "volume" ? child(mount, "source") : undefined;
        if (!source?.value || source.from?.blank.length || volumes.has(textOf(source))) continue;
        refuse(mount, "names a volume that is not declared", "Add it under the top-level `volumes`.");
      }
    });
  }

  function locate([section, name, key, entry]: Path): Position {
    const top = child(root, section === "networks" ? "networks" : "services");
    const owner = fieldsOf(top).get(String(name));
    const origin = section === "services" ? drafts.get(String(name))?.origins.get(String(key)) : undefined;
    const below = origin?.value instanceof Map ? origin.value.get(String(entry)) : undefined;
    const item = Array.isArray(origin?.value) ? origin.value[Number(entry)] : undefined;
    return (below ?? item ?? origin ?? owner ?? top ?? root).at;
  }
  const value = {
    services: Object.fromEntries([...drafts].map(([name, { values }]) => [name, values])),
    networks: Object.fromEntries(networks),
    defaultService,
  };
  // The round trip drops the keys that have no value.
  return { document: { value: JSON.parse(JSON.stringify(value)), locate }, problems };
}

function requireWhole(project: Project): SourceDocument {
  const { document, problems } = draftEnvironment(project);
  if (problems.length > 0) throw new InputError(problems.flatMap((error) => error.problems));
  return document;
}

/**
 * A compose file as the `services`, `networks` and `defaultService` of an environment file, with absolute paths.
 * `locate` takes paths in that form and answers with the compose file's lines.
 */
export function composeEnvironment(file: string, workspace: Workspace): SourceDocument {
  return requireWhole(readProject(file, workspace));
}

/** As `composeEnvironment`, for a document that is already parsed. Its paths and `.env` start at `file`'s folder. */
export function composeEnvironmentOf(document: SourceDocument, file: string, workspace: Workspace): SourceDocument {
  return requireWhole(projectOf([document], file, workspace));
}
