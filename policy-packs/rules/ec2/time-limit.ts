/** A time limit counts only if its whole chain works: the schedule, its time, its roles, and an instance that can be stopped. */
import type { Ceiling } from "../../../core/ceiling.js";
import { LABELS } from "../../../core/ownership.js";
import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { advice, always, exceeds, type Observation, type Rule, unproven } from "../../rule.js";
import { field, isUnset, record } from "../../values.js";
import { type Request, roleMay, roleTrusts } from "./iam/evaluate.js";
import { ownAccount, roleArns } from "./iam/own.js";
import { layoutOf, nearGuests } from "./layout.js";
import { candidates, nameOf } from "./links.js";
import { isInOwnAccount, regionOf } from "./providers.js";
import { launchTags, replacesStopped, scalingGroupsOf } from "./scaling-groups.js";
import { type AutomationCall, callOf, type DirectCall, isTimeLimitDocument, MINUTE_MS, timingOf } from "./schedules.js";
import { type Tags, tagOf, tagsOf } from "./tags.js";
import { DOCUMENT, ENDPOINT, INSTANCE, LAUNCH_TEMPLATE, ROLE, SCHEDULE } from "./types.js";

const MOST_MINUTES_LATE = 15;

/** An instance, or what stands for those that start later: a template, an Auto Scaling group or a VPC. */
interface Subject {
  resource: Resource;
  tags: Tags;
}

/** Why a schedule does not end a subject in time. */
interface Gap {
  reason: string;
  /** It may do so after all. */
  isUnseen?: boolean;
}

function subjectsOf(graph: Graph): Subject[] {
  const { guests, vpcs } = layoutOf(graph);
  const plain = (resource: Resource): Subject => ({ resource, tags: tagsOf(graph, resource) });
  const machines = guests.flatMap(({ resource }) => {
    const groups = resource.type === INSTANCE ? [] : scalingGroupsOf(graph, resource);
    const launched = groups.map((group): Subject => ({ resource: group, tags: launchTags(graph, group, resource) }));
    return launched.length > 0 ? launched : [plain(resource)];
  });
  const forSamples = vpcs.filter((vpc) => guests.length === 0 || tagOf(graph, vpc, LABELS.run));
  return [...machines, ...forSamples.map(plain)];
}

function timingGap(schedule: Resource, call: DirectCall | AutomationCall, { tags }: Subject): string | undefined {
  const timing = timingOf(schedule);
  if (typeof timing === "string") return timing;
  const expires = field(tags, LABELS.expires);
  const ttl = field(tags, LABELS.ttl);
  if (expires === undefined && ttl === undefined) return undefined;

  const { start, interval, window } = timing;
  if ((interval ?? 0) + window > MOST_MINUTES_LATE * MINUTE_MS) return `may act over ${MOST_MINUTES_LATE} minutes late`;
  const seconds = call.kind === "automation" ? call.seconds : 0;
  if (expires === undefined) {
    const isInTime = start === undefined && seconds <= Math.ceil(Number(String(ttl)));
    return isInTime ? undefined : `acts later than the tag ${LABELS.ttl} says`;
  }
  const deadline = Date.parse(String(expires));
  if (seconds > 0 || !((start ?? 0) <= deadline)) return `acts later than the tag ${LABELS.expires} says`;
  const isSpent = interval === undefined && (start ?? 0) < deadline - MOST_MINUTES_LATE * MINUTE_MS;
  return isSpent ? "is due only once, at a time that may pass before the instance starts" : undefined;
}

/** What a role must do for the chain to work. */
interface Duty {
  role: Resource | undefined;
  /** The service that assumes it. */
  service: string;
  requests: Request[];
}

function dutiesOf(
  graph: Graph,
  schedule: Resource,
  call: DirectCall | AutomationCall,
  { resource, tags }: Subject,
  arn: (service: string, resource: string) => string,
): Duty[] {
  const [role, another] =
    candidates(graph, schedule, "target.roleArn", field(schedule.props.target, "roleArn"), [ROLE]) ?? [];
  const scheduler = { role: another ? undefined : role, service: "scheduler" };
  const knownTags = Object.entries(tags === UNKNOWN ? {} : tags).filter(([, value]) => typeof value === "string");
  const onInstance = {
    resources: [arn("ec2", `instance/${(resource.type === INSTANCE && resource.id) || "*"}`)],
    context: Object.fromEntries(
      knownTags.flatMap(([key, value]) => ["aws", "ec2"].map((prefix) => [`${prefix}:ResourceTag/${key}`, `${value}`])),
    ),
  };
  if (call.kind === "direct") return [{ ...scheduler, requests: [{ action: call.action, ...onInstance }] }];

  const name = nameOf(call.document);
  const account = arn("ssm", "").split(":")[4] ?? "";
  const start = {
    action: "ssm:StartAutomationExecution",
    resources: [arn("ssm", `automation-definition/${name}:$DEFAULT`), arn("ssm", `document/${name}`)],
  };
  const pass = {
    action: "iam:PassRole",
    resources: [call.roleArn],
    context: { "iam:PassedToService": "ssm.amazonaws.com" },
  };
  return [
    { ...scheduler, requests: [start, pass] },
    {
      role: graph.ofType(ROLE).find((candidate) => roleArns(graph, account, [candidate]).includes(call.roleArn)),
      service: "ssm",
      requests: [
        { action: "ec2:DescribeInstances", resources: ["*"] },
        { action: "ec2:StopInstances", ...onInstance },
      ],
    },
  ];
}

/** Where the stack does not say, the account is taken to be the one that the chain names; `ec2-iam-trust` reports that. */
function accountFor(graph: Graph, ceiling: Ceiling, call: DirectCall | AutomationCall): string | undefined {
  return ownAccount(graph, ceiling) ?? (call.kind === "automation" ? call.roleArn.split(":")[4] : undefined);
}

/** An endpoint can be made only for a service of its own region. */
function regionOfEndpoints(graph: Graph): string | undefined {
  const serviceName = graph.ofType(ENDPOINT)[0]?.props.serviceName;
  return typeof serviceName === "string" ? serviceName.split(".").at(-2) : undefined;
}

function authorityGap(
  graph: Graph,
  ceiling: Ceiling,
  schedule: Resource,
  call: DirectCall | AutomationCall,
  subject: Subject,
): Gap | undefined {
  const account = accountFor(graph, ceiling, call);
  const written = regionOf(graph, schedule) ?? ceiling.settings.ec2?.region ?? regionOfEndpoints(graph);
  const region = typeof written === "string" ? written : undefined;
  const arn = (service: string, resource: string): string =>
    `arn:${call.partition}:${service}:${region ?? "*"}:${account ?? "*"}:${resource}`;
  const sources: Record<string, string> = {
    scheduler: arn("scheduler", "schedule-group/default"),
    ssm: arn("ssm", "automation-execution/*"),
  };
  const isPlaceUnseen = account === undefined || region === undefined;

  for (const { role, service, requests } of dutiesOf(graph, schedule, call, subject, arn)) {
    if (!role) return { reason: "uses a role that is not in this stack", isUnseen: true };
    const source = { "aws:SourceAccount": account ?? "*", "aws:SourceArn": `${sources[service]}` };
    const answers = [
      { answer: roleTrusts(role, service, source), what: `trust ${service}.amazonaws.com` },
      ...requests.map((request) => {
        const context = { ...request.context, "aws:RequestedRegion": region ?? "*" };
        return { answer: roleMay(graph, role, { ...request, context }), what: `allow ${request.action}` };
      }),
    ];
    const failed = answers.find(({ answer }) => answer !== true);
    if (!failed) continue;
    const reason = `uses ${role.name}, which is not seen to ${failed.what}`;
    return { reason, isUnseen: failed.answer === UNKNOWN || isPlaceUnseen };
  }
  return undefined;
}

function isAimedAt(graph: Graph, schedule: Resource, call: DirectCall | AutomationCall, subject: Subject): boolean {
  if (call.kind === "automation") return call.run === field(subject.tags, LABELS.run);
  // One id that does not exist fails the call for all.
  const targets = call.instanceIds.map((id) => candidates(graph, schedule, "target.input", id, [INSTANCE]));
  return !targets.includes(undefined) && targets.flat().includes(subject.resource);
}

/** For each schedule that is aimed at the subject, what keeps it from working, if anything does. */
function gapsOf(graph: Graph, ceiling: Ceiling, subject: Subject): (Gap | undefined)[] {
  return graph.ofType(SCHEDULE).flatMap((schedule): (Gap | undefined)[] => {
    const call = callOf(graph, schedule);
    if (!call && field(schedule.props.target, "input") === UNKNOWN)
      return [{ reason: `${schedule.name} has an input that cannot be seen`, isUnseen: true }];
    if (!call || !isAimedAt(graph, schedule, call, subject)) return [];
    const parts = call.kind === "automation" ? [schedule, call.document] : [schedule];
    const isBeside = (part: Resource): boolean =>
      isInOwnAccount(graph, part) && regionOf(graph, part) === regionOf(graph, subject.resource);
    const reason = parts.every(isBeside) ? timingGap(schedule, call, subject) : "works in another region or account";
    const gap = reason === undefined ? authorityGap(graph, ceiling, schedule, call, subject) : { reason };
    return [gap && { ...gap, reason: `${schedule.name} ${gap.reason}` }];
  });
}

function* judgeStopping(graph: Graph, resource: Resource): Generator<Observation> {
  const { props } = resource;
  for (const input of ["disableApiStop", "disableApiTermination"].filter((key) => !isUnset(props[key]))) {
    yield exceeds(resource, input, "the instance cannot be ended from outside", `Remove \`${input}\`.`);
  }
  const groups = scalingGroupsOf(graph, resource);
  const allTags: Tags[] = [tagsOf(graph, resource), ...groups.map((group) => launchTags(graph, group, resource))];
  const report = allTags.some(claimsLimit) ? exceeds : advice;
  const market = props.instanceMarketOptions;
  const isPersistent = field(field(market, "spotOptions"), "spotInstanceType") === "persistent";
  if (!isUnset(market) && field(market, "marketType") !== "capacity-block" && !isPersistent) {
    const message = "a one-time Spot instance cannot be stopped, so neither can the time limit save its disk";
    yield report(resource, "instanceMarketOptions", message, "Use an on-demand instance.");
  }
  if (!isUnset(props.instanceInitiatedShutdownBehavior) && props.instanceInitiatedShutdownBehavior !== "stop") {
    const message = "a guest that shuts itself down deletes its disk before any snapshot";
    yield report(resource, "instanceInitiatedShutdownBehavior", message, "Set it to `stop`.");
  }
  for (const group of groups.filter(replacesStopped)) {
    const message = "the group replaces each instance that the time limit stops";
    yield report(group, "suspendedProcesses", message, "Suspend HealthCheck or ReplaceUnhealthy.");
  }
}

function claimsLimit(tags: Tags): boolean {
  return [LABELS.expires, LABELS.ttl].some((key) => field(tags, key) !== undefined);
}

export const timeLimit: Rule = {
  id: "ec2-time-limit",
  axis: "limits",
  requirement: `A schedule in AWS, with roles that may do so, stops the guests within ${MOST_MINUTES_LATE} minutes of what their tags say, and nothing starts them again. For guests that claim no limit this is advice.`,
  fix: "Add the `TimeLimit` component, and tag the guests with its run.",
  appliesTo: always,

  *check(graph, ceiling) {
    for (const subject of subjectsOf(graph)) {
      const gaps = gapsOf(graph, ceiling, subject);
      if (gaps.includes(undefined)) continue;
      const gap = gaps.find((candidate) => candidate?.isUnseen) ?? gaps[0];
      const isUnseen = gap?.isUnseen || subject.tags === UNKNOWN;
      // A template's own tags do not reach its instances, but they are a claim all the same.
      const claims =
        claimsLimit(subject.tags) ||
        (subject.resource.type === LAUNCH_TEMPLATE && claimsLimit(record(subject.resource.props.tags)));
      const report = !claims ? advice : isUnseen ? unproven : exceeds;
      const message = `nothing in AWS stops its instances in time if the runner dies${gap ? `: ${gap.reason}` : ""}`;
      yield { ...report(subject.resource, "", message), cause: gap?.reason };
    }
    for (const { resource } of layoutOf(graph).guests) yield* judgeStopping(graph, resource);
  },
};

export const knownAutomation: Rule = {
  id: "ec2-iam-automation",
  axis: "iam",
  requirement: "Schedules and SSM documents do nothing but stop or terminate instances.",
  fix: "Move it to another stack, or review it by hand and add an exception.",
  appliesTo: always,

  *check(graph) {
    for (const document of nearGuests(graph, DOCUMENT)) {
      if (!isTimeLimitDocument(document)) yield unproven(document, "content", "this is not the reviewed time limit");
    }
    for (const schedule of nearGuests(graph, SCHEDULE)) {
      if (!callOf(graph, schedule))
        yield unproven(schedule, "target", "what it starts is not known to be a time limit");
    }
  },
};
