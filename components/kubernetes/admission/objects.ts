import { INSTANCE, isOwnRelease, matching, only, type PolicySpec, policySpec } from "./cel.js";

const unless = (resource: string, test: string): string => `request.resource.resource != '${resource}' || (${test})`;

/** The rest of what a chart can create, and the kinds that would go round the other two policies. */
export function objectAdmission({ plainPolicies }: { plainPolicies: boolean }): PolicySpec {
  return policySpec(
    [
      matching("", "persistentvolumeclaims", ["CREATE"]),
      matching("", "pods/ephemeralcontainers secrets services"),
      // Where plain policies are the run's own, it is the runner's role that keeps a chart from making one.
      matching("networking.k8s.io", plainPolicies ? "ingresses" : "ingresses networkpolicies"),
      matching("cilium.io", "ciliumenvoyconfigs ciliumlocalredirectpolicies"),
    ],
    {
      spec: "dyn(object).?spec.orValue({})",
      instance: `variables.spec.?selector[?${INSTANCE}].orValue('')`,
    },
    {
      "this kind is not allowed in a run's namespace; write network policy as a CiliumNetworkPolicy":
        "request.resource.resource in ['persistentvolumeclaims', 'secrets', 'services']",
      "a Service must be internal, and select only the pods of its own release": unless(
        "services",
        `variables.spec.?type.orValue('ClusterIP') == 'ClusterIP' && !has(variables.spec.externalIPs)
          && !has(variables.spec.externalName) && ${isOwnRelease("variables.instance")}`,
      ),
      "a claim must ask for a new, empty volume": unless(
        "persistentvolumeclaims",
        `${only("variables.spec", "accessModes resources storageClassName volumeMode")}
          && variables.spec.?storageClassName.orValue('default') != ''`,
      ),
      "a Secret may not be a token": unless("secrets", "!dyn(object).?type.orValue('').endsWith('token')"),
    },
  );
}
