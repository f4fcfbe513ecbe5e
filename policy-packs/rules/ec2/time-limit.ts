import { LABELS } from "../../../core/ownership.js";
import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { isReviewed } from "../../reviewed/index.js";
import { advice, always, exceeds, type Rule, unproven } from "../../rule.js";
import { field, isRecord, isUnset } from "../../values.js";
import { layoutOf, nearGuests } from "./layout.js";
import { candidates, nameOf, tagOf } from "./links.js";
import { DOCUMENT, INSTANCE, SCHEDULE } from "./types.js";

const TARGET = /^arn:[a-z-]+:scheduler:::aws-sdk:(ssm:startAutomationExecution|ec2:(?:stop|terminate)Instances)$/;
const LONGEST_INTERVAL_MINUTES = 15;

function parsed(json: unknown): unknown {
  try {
    return typeof json === "string" ? JSON.parse(json) : UNKNOWN;
  } catch {
    return UNKNOWN;
  }
}

function isTimeLimit({ props }: Resource): boolean {
  const content = parsed(props.content);
  return props.documentType === "Automation" && isRecord(content) && isReviewed("ec2-time-limit", content);
}

function actionOf({ props }: Resource): string | undefined {
  const arn = field(props.target, "arn");
  return typeof arn === "string" ? TARGET.exec(arn)?.[1] : undefined;
}

/** The reviewed automation's parameter, if that is what the schedule starts. */
function parameterOf(graph: Graph, schedule: Resource, key: string): unknown {
  const input = parsed(field(schedule.props.target, "input"));
  const isOurs = graph
    .ofType(DOCUMENT)
    .some((document) => isTimeLimit(document) && nameOf(document) === field(input, "DocumentName"));
  const values = field(field(input, "Parameters"), key);
  return isOurs && Array.isArray(values) ? values[0] : undefined;
}

/** Whether the schedule ends this instance, or those of this VPC's run, no later than its own tags say. */
function ends(graph: Graph, schedule: Resource, subject: Resource): boolean {
  const { state = "ENABLED", endDate, startDate, scheduleExpression, target } = schedule.props;
  if (state !== "ENABLED" || !isUnset(endDate)) return false;
  if (actionOf(schedule)?.startsWith("ec2:")) {
    const input = field(target, "input");
    const ids = input === UNKNOWN ? [UNKNOWN] : [field(parsed(input), "InstanceIds")].flat();
    return ids.some((id) => candidates(graph, schedule, "target.input", id, [INSTANCE])?.includes(subject));
  }
  const run = parameterOf(graph, schedule, "Run");
  const minutes = Number(/^rate\((\d+) minutes?\)$/.exec(String(scheduleExpression))?.[1]);
  if (typeof run !== "string" || run !== tagOf(subject, LABELS.run) || !(minutes <= LONGEST_INTERVAL_MINUTES))
    return false;
  const seconds = Number(String(parameterOf(graph, schedule, "Seconds")));
  const [expires, ttl] = [tagOf(subject, LABELS.expires), tagOf(subject, LABELS.ttl)];
  if (expires !== undefined)
    return seconds === 0 && (isUnset(startDate) || Date.parse(String(startDate)) <= Date.parse(String(expires)));
  return ttl === undefined ? seconds >= 0 : isUnset(startDate) && seconds <= Math.ceil(Number(String(ttl)));
}

export const timeLimit: Rule = {
  id: "ec2-time-limit",
  axis: "limits",
  requirement:
    "A schedule in AWS stops the guests, no later than their tags say. For guests that claim no limit this is advice.",
  fix: "Add the `TimeLimit` component, and tag the guests with its run.",
  appliesTo: always,

  *check(graph) {
    const { guests, vpcs } = layoutOf(graph);
    const schedules = graph.ofType(SCHEDULE);
    // A VPC stands for the instances that a harness starts in it.
    const subjects = [
      ...guests.map(({ resource }) => resource),
      ...vpcs.filter((vpc) => guests.length === 0 || tagOf(vpc, LABELS.run)),
    ];
    for (const subject of subjects) {
      const claims = [LABELS.expires, LABELS.ttl].some((key) => tagOf(subject, key) !== undefined);
      if (!schedules.some((schedule) => ends(graph, schedule, subject))) {
        yield (claims ? exceeds : advice)(subject, "", "nothing in AWS stops its instances in time if the runner dies");
      }
      for (const input of ["disableApiStop", "disableApiTermination"].filter((key) => !isUnset(subject.props[key]))) {
        yield exceeds(subject, input, "the instance cannot be ended from outside", `Remove \`${input}\`.`);
      }
    }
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
      if (!isTimeLimit(document)) yield unproven(document, "content", "this is not the reviewed time limit");
    }
    for (const schedule of nearGuests(graph, SCHEDULE)) {
      const isKnown =
        actionOf(schedule)?.startsWith("ec2:") ||
        (actionOf(schedule) && parameterOf(graph, schedule, "Run") !== undefined);
      if (!isKnown) yield unproven(schedule, "target", "what it starts is not known to be a time limit");
    }
  },
};
