import type { RuleSet } from "../../rule.js";
import { gatewayReach } from "./gateway-reach.js";
import { harborHosts } from "./harbor-hosts.js";
import { containedBuild, daemonAuthentication, hostLevel, noHostNamespaces, runtime } from "./host-boundary.js";
import { knownInputs } from "./known-inputs.js";
import { resourceLimits } from "./limits.js";
import { dns, localLogs, noIpv6, noPublishedPorts } from "./network-leaks.js";
import { networkDriver, networkInternal, networkMode, networkNoHost, publicOnly } from "./network-reach.js";
import { capabilities, noDevices, noPrivileged, restrictedTooling, securityOptions } from "./privileges.js";
import { rawSockets } from "./raw-sockets.js";
import { sandboxIsolation } from "./sandbox-isolation.js";
import { noSecrets } from "./secrets.js";
import { noHostMounts, noRuntimeSocket } from "./storage.js";
import { CONTAINER, HARBOR_NETWORK, IMAGE, NETWORK, UNREAD, VOLUME } from "./types.js";
import { composeIsWhole } from "./unread.js";

export const ruleSet: RuleSet = {
  types: [CONTAINER, NETWORK, VOLUME, IMAGE, UNREAD, HARBOR_NETWORK],
  rules: [
    networkMode,
    networkInternal,
    networkNoHost,
    networkDriver,
    noIpv6,
    rawSockets,
    dns,
    noPublishedPorts,
    localLogs,
    gatewayReach,
    harborHosts,
    publicOnly,
    sandboxIsolation,
    hostLevel,
    noPrivileged,
    capabilities,
    securityOptions,
    noHostNamespaces,
    noHostMounts,
    noRuntimeSocket,
    noDevices,
    runtime,
    restrictedTooling,
    containedBuild,
    daemonAuthentication,
    knownInputs,
    composeIsWhole,
    resourceLimits,
    noSecrets,
  ],
};
