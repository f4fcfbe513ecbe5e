import { always, type Rule, unproven } from "../rule.js";

export const KNOWN_RESOURCE_TYPE = "known-resource-type";

/** These create nothing. */
const INERT = /^pulumi:(providers:.+|pulumi:(Stack|StackReference))$/;

/** Every pack holds this rule, since a resource that nobody understands can break any axis. */
export function knownResourceType(types: readonly string[]): Rule {
  const understood = new Set(types);
  return {
    id: KNOWN_RESOURCE_TYPE,
    axis: "host",
    requirement: "Every resource is of a type that the rules understand.",
    fix: "Move the resource to another stack, or review it by hand and add an exception.",
    isLocal: true,
    undermines: true,
    appliesTo: always,

    *check(graph) {
      for (const resource of graph.resources) {
        // Any program can give a component this type, and the other rules would take it for a guard.
        if (resource.isComponent && understood.has(resource.type))
          yield unproven(resource, "", "has a provider's type, but is a component, so no provider creates it");
        if (resource.isComponent || understood.has(resource.type) || INERT.test(resource.type)) continue;
        yield { ...unproven(resource, "", `no rule understands the type ${resource.type}`), cause: resource.urn };
      }
    },
  };
}

export const createdByStack: Rule = {
  id: "created-by-stack",
  axis: "host",
  requirement:
    "Every resource is created by the stack. One that is imported or read may have users and parts that no file shows.",
  fix: "Create it in this stack, or review it by hand and add an exception.",
  isLocal: true,
  undermines: true,
  appliesTo: always,

  *check(graph) {
    for (const resource of graph.resources.filter(({ isAdopted, type }) => isAdopted && !INERT.test(type))) {
      const message = "was made outside this stack, so what else uses it or belongs to it cannot be seen";
      yield { ...unproven(resource, "", message), cause: resource.urn };
    }
  },
};
