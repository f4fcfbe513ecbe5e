/** Any file that a review takes, as resource graphs. */

import { basename, dirname, join } from "node:path";
import { dockerfileProject, dockerfilesOf } from "../core/compose/dockerfile.js";
import type { Project } from "../core/compose/project.js";
import { inDialect, parseSources, type SourceDocument, type Workspace } from "../core/document.js";
import type { LoadedEnvironment } from "../core/environment/environment.js";
import { InputError } from "../core/errors.js";
import type { Finding } from "../core/findings.js";
import { PACKAGE_ROOT } from "../core/package-root.js";
import type { Service } from "../core/service.js";
import type { ApprovalVerdict } from "../policy-packs/approval/index.js";
import type { Graph } from "../policy-packs/graph.js";
import type { Rule, RuleSet } from "../policy-packs/rule.js";
import { networkInternal } from "../policy-packs/rules/docker/network-reach.js";
import { knownResourceType } from "../policy-packs/rules/known-resource-type.js";
import { graphsOfCompose, inComposeTerms } from "../policy-packs/sources/compose/index.js";
import { parseJsonSource } from "../policy-packs/sources/json.js";
import { graphOfHelmValues, graphOfManifests } from "../policy-packs/sources/kubernetes/index.js";
import { withLastSeen, withoutRepeats } from "../policy-packs/sources/outputs.js";
import { graphOfExport, graphOfPreview } from "../policy-packs/sources/pulumi-file.js";
import { composeProjects } from "./compose-projects.js";
import { KINDS, type Kind, kindByName, kindOf, pulumiKind } from "./kinds.js";
import { isFolder } from "./walk.js";

export interface Subject {
  file: string;
  kind: Kind;
  /** Everything that the file may stand for. All of them must pass. */
  graphs: Graph[];
  /** Every rule that can speak of those graphs. */
  rules: readonly Rule[];
  loaded?: LoadedEnvironment;
  judgeApproval?(approvers: string): ApprovalVerdict;
  /** The Dockerfiles that its services are built from. */
  dockerfiles?: string[];
  /** Puts findings in the terms of the file's own format. */
  reword?(findings: Finding[]): Finding[];
}

type Content = Omit<Subject, "rules">;

/** The file is of no kind that sandfleet reads. */
export class ForeignFileError extends InputError {}

/** The file is not YAML or JSON, so its kind is not known. */
export class UnparsedFileError extends InputError {}

export function readDocuments(file: string, workspace: Workspace): SourceDocument[] {
  const text = workspace.read(file);
  if (text === undefined) throw new InputError({ file, message: "no such file or folder", fix: "Check the path." });
  try {
    const json = parseJsonSource(text, file);
    // Docker reads JSON as YAML, which refuses a repeated key where JSON takes the last.
    const isForYaml = json && !pulumiKind(json.value) && kindOf(file, [json]) !== undefined;
    return json && !isForYaml ? [json] : parseSources(text, file);
  } catch (error) {
    throw error instanceof InputError ? new UnparsedFileError(error.problems) : error;
  }
}

function composeSubject(file: string, documents: SourceDocument[], workspace: Workspace): Content {
  return projectsSubject(file, "compose", composeProjects(file, documents, workspace));
}

function projectsSubject(file: string, kind: Kind, projects: Project[]): Content {
  const reword = (findings: Finding[]): Finding[] => inComposeTerms(findings, projects);
  return {
    file,
    kind,
    graphs: projects.flatMap(graphsOfCompose),
    dockerfiles: projects.flatMap(dockerfilesOf),
    reword,
  };
}

async function harborSubject(file: string, workspace: Workspace): Promise<Content> {
  const [{ readHarborTask }, { graphsOfHarborSandbox }] = await Promise.all([
    import("../core/harbor/task.js"),
    import("../policy-packs/sources/compose/harbor.js"),
  ]);
  const sandboxes = readHarborTask(file, workspace, { isReview: true });
  const projects = sandboxes.map(({ project }) => project);
  const fix =
    'Write `network_mode = "no-network"` or `"allowlist"` in each table of task.toml that has or inherits "public".';
  const isOwnNetwork = (finding: Finding): boolean =>
    finding.rule === networkInternal.id && finding.path === "networks";
  const reword = (findings: Finding[]): Finding[] =>
    inComposeTerms(findings, projects).map((finding) => (isOwnNetwork(finding) ? { ...finding, fix } : finding));
  return { file, kind: "harbor-task", graphs: sandboxes.flatMap(graphsOfHarborSandbox), reword };
}

/** No rule reads a build's files, and a review often sees a change without them. `up` does need them. */
function withSomeContext(service: Service): Service {
  const { build } = service;
  if (!build || isFolder(build.context)) return service;
  return { ...service, build: { ...build, context: join(PACKAGE_ROOT, "stacks/examples") } };
}

async function environmentSubject(file: string, workspace: Workspace): Promise<Content> {
  const { loadEnvironment } = await import("../core/environment/load.js");
  const loaded = loadEnvironment(file, workspace);
  const { environment } = loaded;
  const { judgeApproval } = await import("../policy-packs/approval/index.js");
  const unplanned: Content = {
    file,
    kind: "environment",
    graphs: [],
    loaded,
    judgeApproval: (approvers) => judgeApproval(loaded, { approvers, workspace }),
  };
  if (environment.backend === undefined) return unplanned;

  const { graphOfEnvironment } = await import("../policy-packs/sources/environment.js");
  const { planSample } = await import("../stacks/plan.js");
  // A harness makes its sandboxes from the same services, so one of them is judged even where Pulumi creates none.
  const hasTemplate = environment.count === 0 && Object.keys(environment.services).length > 0;
  const services = Object.fromEntries(
    Object.entries(environment.services).map(([name, service]) => [name, withSomeContext(service)]),
  );
  const graphs: Graph[] = [];
  for (const count of hasTemplate ? [0, 1] : [environment.count]) {
    graphs.push(graphOfEnvironment(loaded, await planSample({ ...environment, services, count })));
  }
  const reword = (findings: Finding[]): Finding[] => [
    ...new Map(findings.map((finding) => [JSON.stringify(finding), finding])).values(),
  ];
  return { ...unplanned, graphs, reword };
}

/** Inspect gives its chart any file of these names beside a task, whatever it holds. One beside a Chart.yaml is that chart's. */
function strayValues(file: string, [first]: SourceDocument[], workspace: Workspace): Kind | undefined {
  const isNamed = /^(helm-)?values\.ya?ml$/.test(basename(file)) && Object.keys(first?.value ?? {}).length > 0;
  return isNamed && workspace.read(join(dirname(file), "Chart.yaml")) === undefined ? "helm-values" : undefined;
}

/** kubectl and Kustomize, which Argo CD and Flux use, differ on a `<<` below a key, so both readings must pass. */
function manifestGraphs(documents: SourceDocument[]): Graph[] {
  const dialects = documents.some(({ readAs }) => readAs)
    ? (["kubectl", "kustomize"] as const)
    : (["kubectl"] as const);
  return dialects.map((dialect) => graphOfManifests(documents.map((document) => inDialect(document, dialect))));
}

async function readContent(file: string, workspace: Workspace, given?: Kind): Promise<Content> {
  const named = given ?? kindByName(file);
  if (named === "harbor-task") return harborSubject(file, workspace);
  if (named === "dockerfile") {
    return projectsSubject(file, "dockerfile", [dockerfileProject(file, workspace, { isReview: true })]);
  }
  const documents = readDocuments(file, workspace);
  const kind = given ?? kindOf(file, documents) ?? strayValues(file, documents, workspace);
  const [first, second] = documents;
  if (kind === undefined || kind === "dockerfile" || kind === "harbor-task") {
    const message = first ? "this is not a file that sandfleet can judge" : "the file is empty";
    throw new ForeignFileError({
      file,
      message,
      fix: `Give one of these kinds, or say which with --kind: ${KINDS.join(", ")}.`,
    });
  }
  if (first === undefined) throw new InputError({ file, message: "the file is empty", fix: "Write it again." });
  if (kind === "compose") return composeSubject(file, documents, workspace);
  if (kind === "manifest") return { file, kind, graphs: manifestGraphs(documents) };
  if (second)
    throw new InputError({ ...second.locate([]), message: "a second document starts here", fix: "Keep one a file." });
  if (kind === "environment") return environmentSubject(file, workspace);
  if (kind === "helm-values") return { file, kind, graphs: [graphOfHelmValues(first)] };
  const declared = kind === "preview" ? graphOfPreview(first) : graphOfExport(first);
  return { file, kind, graphs: withLastSeen(declared), reword: withoutRepeats };
}

export async function everyRule(): Promise<readonly Rule[]> {
  return (await import("../policy-packs/rules/index.js")).RULES;
}

/** These kinds hold one back end's types alone, and loading the other back ends' rules would take much of their check. */
async function onlyRuleSetOf(kind: Kind): Promise<RuleSet | undefined> {
  if (["compose", "dockerfile", "harbor-task"].includes(kind))
    return (await import("../policy-packs/rules/docker/index.js")).ruleSet;
  if (["manifest", "helm-values"].includes(kind))
    return (await import("../policy-packs/rules/kubernetes/index.js")).ruleSet;
  return undefined;
}

export async function readSubject(file: string, workspace: Workspace, given?: Kind): Promise<Subject> {
  const content = await readContent(file, workspace, given);
  const only = await onlyRuleSetOf(content.kind);
  return { ...content, rules: only ? [knownResourceType(only.types), ...only.rules] : await everyRule() };
}
