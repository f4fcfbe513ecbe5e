/** A runner creates objects that no graph shows, so admission has to hold those to the profile. */
import type { Ceiling } from "../../../core/ceiling.js";
import { allowsUninspected } from "../../../core/door.js";
import { type Graph, type Props, type Resource, UNKNOWN } from "../../graph.js";
import { isReviewed } from "../../reviewed/index.js";
import { exceeds, type Observation, type Rule, unproven, whenIsolated } from "../../rule.js";
import { field, isUnset, items, record, text } from "../../values.js";
import { at, comesAfter, nameOf, texts } from "./objects.js";
import { type Scope, scopesOf } from "./scopes.js";
import { pinned, readSelector } from "./selectors.js";
import { ADMISSION_BINDING, ADMISSION_POLICY } from "./types.js";
import { accepted } from "./validation/index.js";

/** The variables that carry the profile, each as a JSON literal. */
const PARAMETERS = ["tooling", "network", "allow", "mirrors"];

function literal(expression: unknown): unknown {
  try {
    // CEL reads some escapes differently, and no name needs one.
    return typeof expression === "string" && !expression.includes("\\") ? JSON.parse(expression) : UNKNOWN;
  } catch {
    return UNKNOWN;
  }
}

/** An admission policy's spec as its fixed text and its parameters. */
export function splitPolicy(spec: unknown): { program: unknown; parameters: Props } {
  const parameters: Record<string, unknown> = {};
  const variables = items(field(spec, "variables"), "").map(([, variable]) => {
    const name = String(field(variable, "name"));
    if (!PARAMETERS.includes(name)) return variable;
    parameters[name] = literal(field(variable, "expression"));
    return name;
  });
  const fields = record(spec);
  // The API server fills in empty selectors, which match everything.
  const constraints = record(field(spec, "matchConstraints"));
  const matchConstraints =
    constraints === UNKNOWN
      ? UNKNOWN
      : Object.entries(constraints)
          .filter(([, value]) => !isUnset(value))
          .sort(([a], [b]) => a.localeCompare(b));
  return { program: fields === UNKNOWN ? fields : { ...fields, matchConstraints, variables }, parameters };
}

/** Whether a binding refuses, for every object of the namespace. */
function covers(binding: Resource, { name, anchor }: Scope): boolean {
  const { spec } = binding.props;
  const [actions, match] = [texts(field(spec, "validationActions")), record(field(spec, "matchResources"))] as const;
  if (binding.provider !== anchor.provider || actions === UNKNOWN || match === UNKNOWN) return false;
  const { namespaceSelector, matchPolicy = "Equivalent", ...narrowing } = match;
  const selector = readSelector(namespaceSelector);
  return (
    actions.includes("Deny") &&
    isUnset(field(spec, "paramRef")) &&
    matchPolicy === "Equivalent" &&
    Object.values(narrowing).every(isUnset) &&
    selector !== UNKNOWN &&
    selector.every((requirement) => pinned([requirement], "kubernetes.io/metadata.name") === name)
  );
}

/** Texts that admit plain network policies, and so serve only where no runner may write one. */
const WITHOUT_POLICY_WRITER: Readonly<Record<string, string[]>> = {
  "kubernetes-object-admission": ["kubernetes-plain-object-admission"],
};

function* heldBy(
  graph: Graph,
  kind: `kubernetes-${string}-admission`,
  what: string,
  excess: (parameters: Props) => string | undefined,
): Generator<Observation> {
  for (const scope of scopesOf(graph).filter(({ runners }) => runners.length > 0)) {
    const names = [kind, ...(scope.hasPolicyWriter ? [] : (WITHOUT_POLICY_WRITER[kind] ?? []))];
    const reviewed = accepted(graph, ADMISSION_POLICY).filter(({ props }) => {
      const { program } = splitPolicy(props.spec);
      return names.some((name) => isReviewed(name, program));
    });
    const bindings = accepted(graph, ADMISSION_BINDING).filter((binding) => covers(binding, scope));
    const bindingsOf = (policy: Resource): Resource[] =>
      bindings.filter(
        ({ props, provider }) =>
          provider === policy.provider &&
          typeof nameOf(policy) === "string" &&
          at(props, "spec.policyName") === nameOf(policy),
      );
    const bound = reviewed.filter((policy) => bindingsOf(policy).length > 0);
    const faults = bound.map((policy) => excess(splitPolicy(policy.props.spec).parameters));
    const holding = bound.filter((_, index) => faults[index] === undefined);
    if (bound[0] === undefined) {
      const message = `no admission policy that the rules know holds the runner's ${what} to the profile`;
      yield (bindings.length > 0 ? unproven : exceeds)(scope.anchor, "", message);
    } else if (holding.length === 0) yield exceeds(bound[0], "spec.variables", String(faults[0]));
    else if (graph.kind === "pulumi") {
      for (const runner of scope.runners.filter((one) => !comesAfter(graph, one, holding.flatMap(bindingsOf))))
        yield exceeds(
          runner,
          "",
          `may exist before admission holds its ${what}`,
          "Add the binding to its `dependsOn`.",
        );
    }
  }
}

const FIX = "Use the admission policies of sandfleet's RunNamespace unchanged, bound to the namespace with Deny.";

/** Any other JSON would not compile where the policy uses it, and the API server would refuse the policy. */
const isTextList = (value: unknown): value is string[] => Array.isArray(value) && texts(value) !== UNKNOWN;

function networkExcess(parameters: Props, ceiling: Ceiling): string | undefined {
  const { profile, mirrors } = ceiling;
  const { network: level, allow: names, mirrors: ports } = parameters;
  if (typeof level !== "string" || !/^N[012]$/.test(level) || !isTextList(names) || !isTextList(ports))
    return "has a profile that cannot be read";
  if (level < profile.network) return `admits policies up to ${level}`;
  if (level !== "N1" || profile.network === "N0") return undefined;
  const extra = [
    ...names.filter((name) => !allowsUninspected(ceiling, name)),
    ...ports.filter((entry) => !mirrors.some(({ name, port }) => entry === `${name}:${port}`)),
  ];
  return extra.length > 0 ? `admits policies that allow ${extra.join(", ")}` : undefined;
}

export const networkAdmission: Rule = {
  id: "kubernetes-network-admission",
  axis: "network",
  requirement: "Where a runner can create network policies, admission refuses any that exceeds the profile.",
  fix: FIX,
  appliesTo: whenIsolated,
  check: (graph, ceiling) =>
    heldBy(graph, "kubernetes-network-admission", "network policies", (parameters) =>
      networkExcess(parameters, ceiling),
    ),
};

export const podAdmission: Rule = {
  id: "kubernetes-pod-admission",
  axis: "host",
  requirement:
    "Where a runner can create workloads, admission refuses any that exceeds the profile. No admission policy fails open.",
  fix: FIX,
  appliesTo: whenIsolated,

  *check(graph, { profile }) {
    yield* heldBy(graph, "kubernetes-pod-admission", "pods", ({ tooling }) =>
      tooling === "T1" || (tooling === "T0" && profile.tooling !== "T1") ? undefined : "admits pods that run as root",
    );
    yield* heldBy(graph, "kubernetes-object-admission", "services and claims", () => undefined);
    for (const policy of graph.ofType(ADMISSION_POLICY)) {
      if ((text(at(policy.props, "spec.failurePolicy")) ?? "Fail") !== "Fail")
        yield exceeds(policy, "spec.failurePolicy", "admits whatever makes it fail", "Set it to Fail.");
    }
    for (const binding of graph.ofType(ADMISSION_BINDING)) {
      const actions = texts(at(binding.props, "spec.validationActions"));
      if (actions === UNKNOWN) yield unproven(binding, "spec.validationActions");
      else if (!actions.includes("Deny"))
        yield exceeds(binding, "spec.validationActions", "does not deny", "Add Deny.");
    }
  },
};
