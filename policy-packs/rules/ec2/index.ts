import type { RuleSet } from "../../rule.js";
import { noForwarding, noIpv6, noPublicAddress } from "./addresses.js";
import { dnsFirewall } from "./dns.js";
import { endpointAuthority, endpointReach, endpointServices } from "./endpoints.js";
import { gatewayReach } from "./gateway.js";
import { bucketAccess, privateBucket, sharedKeys } from "./iam/buckets.js";
import { keyAccess } from "./iam/keys.js";
import { oneOwner } from "./iam/ownership.js";
import { managedPolicies, noOtherIdentities, roleCeiling, roleTrust, tiedToVpc, wholeAuthority } from "./iam/roles.js";
import { defaultGroup, noIngress, sandboxIsolation } from "./ingress.js";
import { encryptedDisks, hostLevel, imdsV2, noKeyPair, noSecrets } from "./instances.js";
import { knownAuthorityInputs, knownMachineInputs, knownNetworkInputs, UNDERSTOOD_TYPES } from "./known-inputs.js";
import { networkLogs } from "./logs.js";
import { groupEgress, noInternetGateway, noPrivateRoutes, noRouteOut } from "./reach.js";
import { knownAutomation, timeLimit } from "./time-limit.js";
import { noLinks, wholeNetwork } from "./whole-network.js";

export const ruleSet: RuleSet = {
  types: UNDERSTOOD_TYPES,
  rules: [
    roleTrust,
    noRouteOut,
    noPrivateRoutes,
    noInternetGateway,
    groupEgress,
    noIngress,
    sandboxIsolation,
    defaultGroup,
    noPublicAddress,
    noIpv6,
    noForwarding,
    noLinks,
    endpointServices,
    endpointReach,
    dnsFirewall,
    gatewayReach,
    networkLogs,
    wholeNetwork,
    knownNetworkInputs,
    roleCeiling,
    managedPolicies,
    tiedToVpc,
    endpointAuthority,
    bucketAccess,
    privateBucket,
    sharedKeys,
    keyAccess,
    oneOwner,
    noOtherIdentities,
    knownAutomation,
    imdsV2,
    noKeyPair,
    wholeAuthority,
    knownAuthorityInputs,
    hostLevel,
    knownMachineInputs,
    encryptedDisks,
    noSecrets,
    timeLimit,
  ],
};
