import { always, type Rule } from "../../rule.js";
import { type Fields, fields, MAY_BE_UNKNOWN, unknownInputs } from "../shape.js";
import { CONTAINER, IMAGE, NETWORK, OUTSIDE_CONTEXTS, VOLUME } from "./types.js";

/** The inputs that a rule judges, then those that cannot widen a sandbox. */
const inputs = (judged: string, harmless: string, nested?: Fields): Fields => fields(`${judged} ${harmless}`, nested);

/** What another rule judges field by field, and so reports itself if it cannot be seen. */
const block = (judged: string, harmless: string, nested?: Fields): Fields => ({
  ...inputs(judged, harmless, nested),
  [MAY_BE_UNKNOWN]: true,
});

const SHAPES: Readonly<Record<string, Fields>> = {
  [CONTAINER]: inputs(
    `cgroupParent cgroupnsMode command cpuQuota cpus deviceCgroupRules deviceRequests devices dns dnsOpts dnsSearches
    domainname entrypoints envs gpus healthcheck hostname hosts ipcMode logDriver memory memorySwap networkMode pidMode ports
    privileged publishAllPorts readOnly runtime securityOpts sysctls tmpfs uploads user usernsMode utsMode workingDir`,
    `attach containerReadRefreshTimeoutMilliseconds cpuPeriod cpuSet cpuShares destroyGraceSeconds deviceReadBps
    deviceReadIops deviceWriteBps deviceWriteIops groupAdds image init labels logOpts logs maxRetryCount memoryReservation
    mustRun name platform removeVolumes restart rm shmSize start stdinOpen stopSignal stopTimeout storageOpts tty ulimits
    wait waitTimeout`,
    {
      capabilities: block("adds drops", ""),
      mounts: block("readOnly source type", "bindOptions target tmpfsOptions", {
        volumeOptions: block("driverName driverOptions", "labels noCopy subpath"),
      }),
      networksAdvanced: block("driverOpts ipv4Address name", "aliases gwPriority ipv6Address macAddress", {
        linkLocalIps: () => "an address of its own choosing may be one that the host or a peer trusts",
      }),
      volumes: block("fromContainer hostPath readOnly volumeName", "containerPath selinuxRelabel"),
    },
  ),
  [NETWORK]: inputs(
    "driver ingress internal ipamDriver ipamOptions ipv6 options",
    "attachable checkDuplicate ipamConfigs labels name",
  ),
  [VOLUME]: inputs("driver driverOpts", "labels name"),
  [IMAGE]: inputs(OUTSIDE_CONTEXTS, "forceRemove keepLocally name platform pullTriggers triggers", {
    build: block(
      "buildArgs networkMode remoteContext secrets securityOpts",
      `additionalContexts authConfigs buildId buildLogFile builder cacheFroms cacheTos context cpuPeriod cpuQuota cpuSetCpus
      cpuSetMems cpuShares dockerfile extraHosts forceRemove isolation label labels memory memorySwap noCache platform
      provenance pullParent remove sbom sessionId shmSize squash suppressOutput tags target ulimits useLegacyBuilder version`,
    ),
  }),
};

export const knownInputs: Rule = {
  id: "docker-known-inputs",
  axis: "host",
  requirement: "Every setting of a Docker resource is one that the rules judge or know to be harmless.",
  fix: "Remove the setting, or review it by hand and add an exception.",
  isLocal: true,
  undermines: true,
  appliesTo: always,

  *check(graph) {
    for (const [type, shape] of Object.entries(SHAPES)) {
      for (const resource of graph.ofType(type)) yield* unknownInputs(resource, shape);
    }
  },
};
