/** Inspect's chart writes only Cilium's policies. On a cluster without them, the namespace's own hold a sample. */
import { OPEN_POD_LABELS } from "../../../components/kubernetes/names.js";
import { usesPlainPolicies } from "../../../core/backends/kubernetes/index.js";
import type { Environment } from "../../../core/environment/environment.js";
import { InputError } from "../../../core/errors.js";
import { listOf, servicesOf } from "../../../policy-packs/sources/kubernetes/chart.js";
import { field, isUnset } from "../../../policy-packs/values.js";
import { edited, valuesOf } from "./own-values.js";

/** The chart refuses these once its own policies are off. */
const REACH_KEYS = ["allowDomains", "allowDomainsPorts", "allowEntities", "allowCIDR", "networks"];
const SERVICE_REACH_KEYS = ["networks", "networkIsolated"];

/** The values that Helm is given, for values that have been judged as if the cluster had Cilium. */
export function valuesForCluster({ text, file }: { text: string; file: string }, environment: Environment): string {
  if (!usesPlainPolicies(environment)) return text;
  const values = valuesOf(text, file);
  const services = servicesOf(values);
  const refuse = (what: string): InputError =>
    new InputError({
      file,
      message: `the task ${what}, which plain network policies cannot give it`,
      fix: "Run it on a cluster with Cilium, without `kubernetes.networkPolicy: plain`.",
    });
  const asksForAll = listOf(values.allowEntities).includes("world") || listOf(values.allowDomains).includes("*");
  if (services.length > 1) throw refuse("has services that reach one another");
  if (!asksForAll && !(isUnset(values.allowDomains) && isUnset(values.allowCIDR)))
    throw refuse("lists the names or addresses that it reaches");
  if (listOf(values.additionalResources).some((resource) => String(field(resource, "kind")).endsWith("NetworkPolicy")))
    throw refuse("has a policy of its own");

  const isOpen = asksForAll && !services.some(([, service]) => service.networkIsolated);
  return edited(text, [
    ...REACH_KEYS.map((key) => ({ path: [key], value: undefined })),
    ...SERVICE_REACH_KEYS.map((key) => ({ path: ["services", "default", key], value: undefined })),
    { path: ["networkPolicy"], value: { enabled: "false" } },
    ...Object.entries(OPEN_POD_LABELS).map(([key, value]) => ({
      path: ["labels", key],
      value: isOpen ? value : undefined,
    })),
  ]);
}
