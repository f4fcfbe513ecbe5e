import { DOMAINS_EXTENSION } from "../../core/compose/asked-reach.js";
import { draftEnvironment } from "../../core/compose/environment.js";
import { child, descendants, fieldsOf, itemsOf, type Node, type NodeError } from "../../core/compose/node.js";
import type { Project } from "../../core/compose/project.js";
import type { SourceDocument } from "../../core/document.js";
import { domainPattern } from "../../core/environment/fields.js";
import { networksSchema, servicesSchema } from "../../core/environment/schema.js";
import { validate } from "../../core/environment/validate.js";
import { InputError } from "../../core/errors.js";
import type { Change, Draft } from "./draft.js";

/** Takes a value out of the tree, with the whole of the short form or list item that it is a part of. */
function remove(parent: Node, target: Node): boolean {
  const { path, at } = target;
  const isTarget = (node: Node): boolean => node.path === path && node.at.file === at.file;
  const { value } = parent;
  if (typeof value !== "object" || value === null) return false;
  let isRemoved = false;
  for (const [key, node] of [...value.entries()].reverse()) {
    const isPartOfMount =
      /\.volumes\.\d+$/.test(node.path) && [`${node.path}.source`, `${node.path}.target`].includes(path);
    if (!isTarget(node) && !isPartOfMount) isRemoved = remove(node, target) || isRemoved;
    else isRemoved = Boolean(Array.isArray(value) ? value.splice(Number(key), 1) : value.delete(String(key)));
  }
  return isRemoved;
}

/** Leaving one of these out would run something else, so the author must mend it. */
const isEssential = ({ node }: NodeError): boolean => /\.(command|entrypoint|context)(\.\d+)?$/.test(node.path);

/** The names that the file lists for Inspect's Kubernetes provider, less those that an environment cannot hold. */
function allowedNames({ root }: Project, changes: Change[]): string[] {
  const listed = (key: string): Node[] => itemsOf(child(root, DOMAINS_EXTENSION, key));
  const leaveOut = ({ at, path }: Node): void => {
    changes.push({ ...at, message: `left out \`${path}\`, which an environment cannot hold` });
  };
  listed("allow_entities").forEach(leaveOut);
  return listed("allow_domains").flatMap((node) => {
    const pattern = node.from?.secret.length ? undefined : domainPattern.safeParse(node.value).data;
    if (pattern === undefined) leaveOut(node);
    return pattern ?? [];
  });
}

export function draftOfProject(project: Project): Draft {
  const { root, gaps } = project;
  const changes: Change[] = gaps.map(({ node, cause, onlyVariables }) => {
    if (onlyVariables) return { ...node.at, message: `\`${node.path}\` ${cause}; check that no variable is missing` };
    throw new InputError({
      ...node.at,
      message: `\`${node.path}\` ${cause}`,
      fix: "Write the path out, and put the file there.",
    });
  });

  let draft = draftEnvironment(project);
  while (draft.problems.length > 0) {
    const stuck = draft.problems.filter(isEssential);
    const removed = stuck.length > 0 ? [] : draft.problems.filter(({ node }) => remove(root, node));
    if (removed.length === 0)
      throw new InputError((stuck.length > 0 ? stuck : draft.problems).flatMap(({ problems }) => problems));
    changes.push(
      ...removed.map(({ node, reason }) => ({ ...node.at, message: `left out \`${node.path}\`, which ${reason}` })),
    );
    draft = draftEnvironment(project);
  }

  const { value, locate } = draft.document;
  const written = value as { services: object; networks: object; defaultService?: string };
  for (const [name, service] of fieldsOf(child(root, "services"))) {
    if (!Object.hasOwn(written.services, name)) {
      changes.push({
        ...service.at,
        message: `left out the service ${name}, which starts only with a Compose profile`,
      });
      continue;
    }
    for (const { from, at, path } of descendants(service)) {
      if (!from?.open.length || path.endsWith(".container_name")) continue;
      const how = from.blank.length > 0 ? "has no value, so it is left blank" : "is now fixed at its default";
      changes.push({ ...at, message: `\`${path}\` took the variable ${from.blank[0] ?? from.open[0]}, which ${how}` });
    }
  }
  const section = (key: "services" | "networks"): SourceDocument => ({
    value: written[key],
    locate: (path) => locate([key, ...path]),
  });
  return {
    services: validate(servicesSchema, section("services")),
    networks: validate(networksSchema, section("networks")),
    defaultService: written.defaultService,
    allow: allowedNames(project, changes),
    changes,
    locate: (service, key) => locate(["services", service, key]),
  };
}
