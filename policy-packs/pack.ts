/** The rules as a CrossGuard pack. */
import { appendFileSync } from "node:fs";
import {
  PolicyPack,
  type PolicyResource,
  type ReportViolation,
  type ResourceValidationArgs,
  type StackValidationArgs,
} from "@pulumi/policy";
import * as pulumi from "@pulumi/pulumi";
import type { Ceiling } from "../core/ceiling.js";
import { type Problem, SandfleetError } from "../core/errors.js";
import { type Axis, type Finding, rejects, summarizeFinding } from "../core/findings.js";
import { printable, printableLines } from "../core/printable.js";
import { judge } from "./judge.js";
import { POLICY_NAME, packCeiling, VIOLATIONS_VARIABLE } from "./pack-ceiling.js";
import { RULES } from "./rules/index.js";
import { KNOWN_RESOURCE_TYPE } from "./rules/known-resource-type.js";
import { plainProps } from "./sources/crossguard.js";
import { graphOfStates, type ResourceState } from "./sources/pulumi.js";

const describe = (finding: Finding): string => printable(`${summarizeFinding(finding)}. Fix: ${finding.fix}`);

function record(problems: Problem[]): void {
  const file = process.env[VIOLATIONS_VARIABLE];
  if (file && problems.length > 0)
    appendFileSync(file, problems.map((problem) => `${JSON.stringify(problem)}\n`).join(""), { mode: 0o600 });
}

function stateOf(
  { urn, type, provider }: PolicyResource | ResourceValidationArgs,
  inputs: ResourceState["inputs"],
): ResourceState {
  // CrossGuard does not say what is a component; every other resource has a provider or is one.
  const custom = provider !== undefined || type.startsWith("pulumi:providers:");
  return { urn, type, custom, inputs, provider: provider?.urn };
}

/**
 * Serves the rules of the given axes. CrossGuard shows a resource policy the inputs but no edges, and a stack policy
 * the edges but only outputs; so the first collects and the second judges the whole.
 */
export function servePack(name: string, axes: readonly Axis[]): PolicyPack {
  const rules = RULES.filter(({ id, axis }) => axes.includes(axis) || id === KNOWN_RESOURCE_TYPE);
  const localRules = rules.filter(({ isLocal }) => isLocal);
  const inputs = new Map<string, ResourceState["inputs"]>();
  let ceiling: Ceiling | undefined;
  let notes: Finding[] = [];

  async function enforce(
    config: object,
    report: ReportViolation,
    judgeAgainst: (limit: Ceiling) => Finding[],
  ): Promise<Finding[]> {
    try {
      ceiling ??= await packCeiling(config, pulumi.runtime.allConfig(), pulumi.getProject());
    } catch (error) {
      if (!(error instanceof SandfleetError)) throw error;
      record(error.problems);
      report(printableLines(error.message));
      return [];
    }
    const findings = judgeAgainst(ceiling);
    record(findings.filter(rejects).map((finding) => ({ message: summarizeFinding(finding), fix: finding.fix })));
    for (const finding of findings.filter(rejects)) report(describe(finding));
    return findings;
  }

  async function validateResource(args: ResourceValidationArgs, report: ReportViolation): Promise<void> {
    inputs.set(args.urn, plainProps(args.props));
    // In a preview the stack policy stops everything in time. In an update it comes too late, so stop what can be seen now.
    if (pulumi.runtime.isDryRun()) return;
    const graph = graphOfStates([stateOf(args, inputs.get(args.urn))]);
    await enforce(args.getConfig(), report, (limit) => judge(graph, limit, { rules: localRules }));
  }

  async function validateStack({ resources, getConfig }: StackValidationArgs, report: ReportViolation): Promise<void> {
    const urns = (list: PolicyResource[]): string[] => list.map(({ urn }) => urn);
    const states = resources.map((resource): ResourceState => {
      const outputs = plainProps(resource.props);
      const edges = Object.entries(resource.propertyDependencies).map(([input, list]) => [input, urns(list)]);
      return {
        // A resource that was read rather than declared has no inputs, so what it turned out to be is judged.
        ...stateOf(resource, inputs.get(resource.urn) ?? outputs),
        outputs,
        id: typeof outputs.id === "string" ? outputs.id : undefined,
        parent: resource.parent?.urn,
        dependencies: urns(resource.dependencies),
        propertyDependencies: Object.fromEntries(edges),
      };
    });
    const findings = await enforce(getConfig(), report, (limit) => judge(graphOfStates(states), limit, { rules }));
    notes = findings.filter((finding) => !rejects(finding));
  }

  const profilePolicy = {
    name: POLICY_NAME,
    description: "The stack stays within its sandfleet profile.",
    enforcementLevel: "mandatory",
    configSchema: {
      properties: {
        profile: { type: "string" },
        allow: { type: "array" },
        mirrors: { type: "array" },
        exceptions: { type: "array" },
        settings: { type: "object" },
        unhardened: { type: "array" },
      },
    },
    validateResource,
    validateStack,
  } satisfies ConstructorParameters<typeof PolicyPack>[1]["policies"][number] & { validateStack: unknown };

  return new PolicyPack(name, {
    policies: [
      profilePolicy,
      {
        name: `${POLICY_NAME}-notes`,
        description: "Advice, and findings that an exception covers.",
        enforcementLevel: "advisory",
        validateStack(_args, report) {
          for (const finding of notes) report(describe(finding));
        },
      },
    ],
  });
}
