import { type Ceiling, ceilingOf } from "../../../core/ceiling.js";
import { parseSource } from "../../../core/document.js";
import { loadEnvironment } from "../../../core/environment/load.js";
import { rejects } from "../../../core/findings.js";
import { parseProfile } from "../../../core/profile.js";
import type { Graph } from "../../../policy-packs/graph.js";
import { judge } from "../../../policy-packs/judge.js";
import { graphOfHelmValues, graphOfManifests } from "../../../policy-packs/sources/kubernetes/index.js";
import { ALLOW } from "./widenings.js";

/** The ids of the rules that reject, without their prefix. */
export function rejecting(graph: Graph, profile = "T0.H2.N1", more: Partial<Ceiling> = {}) {
  const findings = judge(graph, ceilingOf({ profile: parseProfile(profile), allow: ALLOW, ...more })).filter(rejects);
  const crash = findings.find(({ message }) => message.startsWith("the rule could not run"));
  if (crash) throw new Error(`${crash.rule}: ${crash.message}`);
  return [...new Set(findings.map(({ rule }) => rule.replace("kubernetes-", "")))];
}

const source = (value: unknown) => parseSource(JSON.stringify(value), "file.yaml");
export const manifests = (...objects: unknown[]) => graphOfManifests(objects.map(source));
export const values = (value: unknown) => graphOfHelmValues(source(value));

export function environment(written: object) {
  const text = JSON.stringify(
    { version: 1, name: "test", profile: "T0.H2.N2", services: { default: { image: "x" } }, ...written },
    null,
    2,
  );
  return loadEnvironment("env.yaml", { read: () => text, variables: {} }).environment;
}

export const EKS = {
  cluster: "evals",
  region: "us-east-1",
  subnetIds: ["subnet-0a", "subnet-0b"],
  gvisor: { version: "20260803.0", sha512: "a".repeat(128) },
};
