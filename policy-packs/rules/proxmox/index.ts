import type { RuleSet } from "../../rule.js";
import { identities, privileges } from "./access.js";
import { aclScope } from "./acl-scope.js";
import { apiTls, hostLevel, noPassthrough, noRawArguments, noSharedFolders, resourceLimits } from "./host-boundary.js";
import { KNOWN_TYPES, knownInputs } from "./known-inputs.js";
import {
  inheritedNics,
  inspectCleanup,
  nicBridge,
  nodeServices,
  sandboxIsolation,
  subnetRoute,
  zoneType,
} from "./networks.js";
import { datacenterFirewall, nodeClosed, nodeFirewall, noLockOut } from "./platform.js";
import { egress, gatewayReach, ingress } from "./reach.js";
import { noSecrets } from "./secrets.js";
import { firewallFirst, ipFilter, nicFirewall, vmFirewall } from "./vm-firewall.js";

export const ruleSet: RuleSet = {
  types: KNOWN_TYPES,
  rules: [
    nicBridge,
    inheritedNics,
    zoneType,
    subnetRoute,
    nodeServices,
    sandboxIsolation,
    nicFirewall,
    vmFirewall,
    ipFilter,
    firewallFirst,
    egress,
    ingress,
    gatewayReach,
    datacenterFirewall,
    nodeFirewall,
    nodeClosed,
    hostLevel,
    noPassthrough,
    noSharedFolders,
    noRawArguments,
    knownInputs,
    aclScope,
    privileges,
    identities,
    noSecrets,
    apiTls,
    resourceLimits,
    noLockOut,
    inspectCleanup,
  ],
};
