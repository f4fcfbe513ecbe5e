import type { _InstanceType, Instance } from "@aws-sdk/client-ec2";
import { Scheduler } from "@aws-sdk/client-scheduler";
import { roleName } from "../../../core/backends/ec2/names.js";
import { ceilingOf } from "../../../core/ceiling.js";
import { InfrastructureError } from "../../../core/errors.js";
import { type Finding, rejects } from "../../../core/findings.js";
import { MIB } from "../../../core/quantities.js";
import { judge } from "../../../policy-packs/judge.js";
import { ruleSet } from "../../../policy-packs/rules/ec2/index.js";
import { graphOfStates, type ResourceState } from "../../../policy-packs/sources/pulumi.js";
import type { RunContext, Target } from "../../contract/driver.js";
import type { ProbeId, Surroundings } from "../../contract/surroundings.js";
import { liveReadings, SharedReading } from "../shared/live-readings.js";
import { type Cloud, ifMissing } from "./cloud.js";
import { filter, findInstances, isGateway, ofRun, sandboxesOf } from "./inventory.js";
import { boundaryStates, instanceName, instanceState, wholeInstanceState } from "./live-states.js";

/** The services of one round share a reading. */
const FRESH_MS = 10_000;
/** The time limit is read apart. */
const LIVE_RULES = ruleSet.rules.filter(({ axis }) => axis !== "limits");

interface RunResources {
  states: ResourceState[];
  instances: Instance[];
  hasTimeLimit: boolean;
}

/** Silence proves a filter only if the filter is whole. An exception permits a hole, and does not close it. */
export function filteredProbes(findings: Pick<Finding, "axis" | "verdict">[]): ProbeId[] {
  const hasHole = findings.some(({ axis, verdict }) => axis === "network" && verdict !== "advice");
  return hasHole ? [] : ["probe-outside", "probe-private", "probe-metadata", "probe-neighbour"];
}

/** Judges what AWS says is there now by the rules that judged the plan, so that a change by hand is found. */
export class Surveyor {
  private readonly account = new SharedReading(FRESH_MS, () => this.read());

  constructor(
    private readonly cloud: Cloud,
    private readonly context: RunContext,
  ) {}

  private async read(): Promise<RunResources> {
    const { cloud } = this;
    const { run } = this.context.ownership;
    const [instances, boundary, schedule] = await Promise.all([
      findInstances(cloud, ofRun(run)),
      boundaryStates(cloud, run),
      cloud
        .client(Scheduler)
        .getSchedule({ Name: roleName(run, "reaper") })
        .catch(ifMissing),
    ]);
    const machines = await Promise.all(
      instances.map((instance) =>
        isGateway(instance) ? wholeInstanceState(cloud, instance) : instanceState(instance),
      ),
    );
    return { states: [...boundary, ...machines], instances, hasTimeLimit: schedule?.State === "ENABLED" };
  }

  async survey({ sandbox, service }: Target): Promise<Surroundings> {
    const { cloud, context } = this;
    const [instance] = await findInstances(cloud, filter("instance-id", service.id));
    if (!instance) throw new InfrastructureError({ message: `${service.id} is gone`, fix: "Start a new run." });
    const [{ states, instances, hasTimeLimit }, own, { InstanceTypes: [size] = [] }] = await Promise.all([
      this.account.get(),
      wholeInstanceState(cloud, instance),
      cloud.ec2.describeInstanceTypes({ InstanceTypes: [instance.InstanceType as _InstanceType] }),
    ]);

    // Each other guest answers for itself, and one that a harness has just started is not yet adopted.
    const others = new Set(
      instances.filter((other) => other.InstanceId !== service.id && !isGateway(other)).map(instanceName),
    );
    const graph = graphOfStates([own, ...states.filter(({ id }) => id !== service.id)]);
    const findings = judge(graph, ceilingOf(context.environment), { rules: LIVE_RULES }).filter(
      ({ resource }) => !others.has(resource),
    );
    const addressOf = (id: string | undefined): string | undefined =>
      instances.find(({ InstanceId }) => InstanceId === id)?.PrivateIpAddress;
    const neighbours = sandboxesOf(instances)
      .filter(({ name }) => name !== sandbox.name)
      .flatMap((other) =>
        other.services
          .filter(({ isRunning }) => isRunning)
          .map((one) => ({ address: `${addressOf(one.id)}`, target: { sandbox: other, service: one } })),
      );
    const memory = size?.MemoryInfo?.SizeInMiB;

    return {
      isolation: "vm",
      hostAddresses: [],
      hostIsHere: false,
      neighbours: neighbours.slice(0, 2),
      gateway: addressOf(sandbox.gateway?.id),
      ownMounts: [],
      hostMounts: [],
      limits: { cpus: size?.VCpuInfo?.DefaultVCpus, memoryBytes: memory && memory * MIB, pids: null },
      doors: [
        {
          probe: "probe-metadata",
          name: "the metadata service, from which the SSM agent takes the guest role's credentials",
        },
      ],
      filtered: filteredProbes(findings),
      readings: [
        {
          probe: "probe-platform",
          status: "held",
          detail:
            "routes, groups, endpoints, DNS, the guest's role and the bucket, read from AWS, are within the profile",
        },
        ...liveReadings(findings.filter(rejects)),
        hasTimeLimit
          ? { probe: "probe-limits", status: "held", detail: "a time limit in AWS" }
          : { probe: "probe-limits", status: "broken", detail: "the time limit's schedule is gone or disabled" },
      ],
    };
  }
}
