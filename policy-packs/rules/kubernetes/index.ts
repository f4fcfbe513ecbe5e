import type { RuleSet } from "../../rule.js";
import { networkAdmission, podAdmission } from "./admission.js";
import { assumptions } from "./assumptions.js";
import { ciliumSettings, knownChart } from "./cilium-chart.js";
import { clusterObjects, validGuard } from "./cluster-objects.js";
import { nodePool, nodeRole, privateCluster } from "./eks.js";
import { internalServices, podNetwork } from "./exposure.js";
import { defaultDeny, podSecurity, resourceLimits } from "./guards.js";
import { noToken, rbac } from "./identity.js";
import { chartValues, inertMetadata, knownFields, knownValues } from "./known-fields.js";
import {
  capabilities,
  hostLevel,
  noDevices,
  noHostNamespaces,
  noPrivileged,
  placement,
  restrictedTooling,
  runtimeClass,
  securityOptions,
} from "./pod-boundary.js";
import { dns, egress, podsSelected, publicOnly, sandboxIsolation, validPolicy } from "./reach.js";
import { knownConfig, noSecrets } from "./secrets.js";
import { SHAPES } from "./shapes.js";
import { noHostMounts, noRuntimeSocket } from "./storage.js";
import { ASSUMPTION, STRAY_VALUE, UNREAD } from "./types.js";

export const ruleSet: RuleSet = {
  types: [...Object.keys(SHAPES), UNREAD, STRAY_VALUE, ASSUMPTION],
  rules: [
    podsSelected,
    egress,
    dns,
    publicOnly,
    sandboxIsolation,
    validPolicy,
    podNetwork,
    internalServices,
    defaultDeny,
    networkAdmission,
    ciliumSettings,
    privateCluster,
    hostLevel,
    runtimeClass,
    noPrivileged,
    noHostNamespaces,
    capabilities,
    securityOptions,
    noHostMounts,
    noRuntimeSocket,
    noDevices,
    placement,
    restrictedTooling,
    podSecurity,
    podAdmission,
    clusterObjects,
    validGuard,
    assumptions,
    nodePool,
    inertMetadata,
    knownFields,
    knownValues,
    knownChart,
    chartValues,
    noToken,
    rbac,
    nodeRole,
    resourceLimits,
    noSecrets,
    knownConfig,
  ],
};
