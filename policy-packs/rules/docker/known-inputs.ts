import { always, type Rule } from "../../rule.js";
import { fields, unknownInputs } from "../shape.js";
import { CONTAINER, IMAGE, NETWORK, VOLUME } from "./types.js";

const names = (list: string): string[] => list.trim().split(/\s+/);

/** For each type: the inputs that a rule judges, then those that cannot widen a sandbox. */
const INPUTS: Readonly<Record<string, { judged: string[]; harmless: string[] }>> = {
  [CONTAINER]: {
    judged: names(`capabilities cgroupParent cgroupnsMode command cpuQuota cpus deviceCgroupRules deviceRequests devices
      dns entrypoints envs gpus healthcheck hosts ipcMode logDriver memory memorySwap mounts networkMode
      networksAdvanced pidMode ports privileged publishAllPorts readOnly runtime securityOpts sysctls uploads user
      usernsMode utsMode volumes`),
    harmless: names(`attach containerReadRefreshTimeoutMilliseconds cpuPeriod cpuSet cpuShares destroyGraceSeconds
      deviceReadBps deviceReadIops deviceWriteBps deviceWriteIops dnsOpts dnsSearches domainname groupAdds hostname
      image init labels logOpts logs maxRetryCount memoryReservation mustRun name platform removeVolumes restart rm
      shmSize start stdinOpen stopSignal stopTimeout storageOpts tmpfs tty ulimits wait waitTimeout workingDir`),
  },
  [NETWORK]: {
    judged: names("driver ingress internal ipamDriver ipamOptions ipv6 options"),
    harmless: names("attachable checkDuplicate ipamConfigs labels name"),
  },
  [VOLUME]: { judged: names("driver driverOpts"), harmless: names("labels name") },
  [IMAGE]: { judged: names("build"), harmless: names("forceRemove keepLocally name platform pullTriggers triggers") },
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
    for (const [type, { judged, harmless }] of Object.entries(INPUTS)) {
      const shape = fields([...judged, ...harmless].join(" "));
      for (const resource of graph.ofType(type)) yield* unknownInputs(resource, shape);
    }
  },
};
