/** What an EventBridge schedule calls, and when. */
import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { isReviewed } from "../../reviewed/index.js";
import { field, isRecord, isUnset, text } from "../../values.js";
import { nameOf } from "./links.js";
import { DOCUMENT } from "./types.js";

const TARGET = /^arn:([a-z-]+):scheduler:::aws-sdk:(ssm:startAutomationExecution|ec2:(?:stop|terminate)Instances)$/;
const RFC_3339 = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/;
export const MINUTE_MS = 60_000;
const UNIT_MS: Readonly<Record<string, number>> = { minute: MINUTE_MS, hour: 60 * MINUTE_MS, day: 1440 * MINUTE_MS };

/** A call that stops or terminates the instances that it lists. */
export interface DirectCall {
  kind: "direct";
  partition: string;
  action: "ec2:StopInstances" | "ec2:TerminateInstances";
  instanceIds: unknown[];
}

/** A start of the reviewed automation, which stops a run's instances once they have run for `seconds`. */
export interface AutomationCall {
  kind: "automation";
  partition: string;
  document: Resource;
  roleArn: string;
  run: string;
  seconds: number;
}

export function parseJson(json: unknown): unknown {
  try {
    return typeof json === "string" ? JSON.parse(json) : UNKNOWN;
  } catch {
    return UNKNOWN;
  }
}

export function isTimeLimitDocument({ props }: Resource): boolean {
  const content = parseJson(props.content);
  const isAutomation = props.documentType === "Automation" && (props.documentFormat ?? "JSON") === "JSON";
  return isAutomation && isRecord(content) && isReviewed("ec2-time-limit", content);
}

function hasOnly(value: unknown, keys: string[]): boolean {
  return isRecord(value) && Object.keys(value).every((key) => keys.includes(key));
}

/** Any other key may choose another version of the document, other targets, or a mode that waits for a person. */
function automationCall(graph: Graph, partition: string, input: unknown): AutomationCall | undefined {
  const parameters = field(input, "Parameters");
  const names = ["Role", "Run", "Seconds"];
  if (!hasOnly(input, ["DocumentName", "Parameters"]) || !hasOnly(parameters, names)) return undefined;
  const [roleArn, run, seconds] = names.map((name) => {
    const values = field(parameters, name);
    return Array.isArray(values) && values.length === 1 && typeof values[0] === "string" ? values[0] : undefined;
  });
  const document = graph
    .ofType(DOCUMENT)
    .find((candidate) => nameOf(candidate) === field(input, "DocumentName") && isTimeLimitDocument(candidate));
  if (!document || roleArn === undefined || run === undefined || !/^\d+$/.test(seconds ?? "")) return undefined;
  return { kind: "automation", partition, document, roleArn, run, seconds: Number(seconds) };
}

/** Undefined unless the schedule does nothing but stop or terminate instances. */
export function callOf(graph: Graph, { props: { target } }: Resource): DirectCall | AutomationCall | undefined {
  const arn = field(target, "arn");
  const [, partition, operation] = TARGET.exec(typeof arn === "string" ? arn : "") ?? [];
  if (partition === undefined) return undefined;
  const written = field(target, "input");
  const input = parseJson(written);
  if (operation === "ssm:startAutomationExecution") return automationCall(graph, partition, input);

  const isStop = operation === "ec2:stopInstances";
  const ids = field(input, "InstanceIds");
  // With `DryRun` the call stops nothing, and with `Hibernate` or an unknown key it may fail.
  const isPlain = hasOnly(input, ["InstanceIds", "SkipOsShutdown", ...(isStop ? ["Force"] : [])]) && Array.isArray(ids);
  const instanceIds = written === UNKNOWN ? [UNKNOWN] : isPlain ? ids : [];
  return { kind: "direct", partition, action: isStop ? "ec2:StopInstances" : "ec2:TerminateInstances", instanceIds };
}

/** Times in milliseconds. */
export interface Timing {
  /** When it is first due; undefined if that is as soon as it exists. */
  start?: number;
  /** Undefined for a schedule that is due once. */
  interval?: number;
  /** How long AWS may put off a call that is due. */
  window: number;
}

/** The moment at which the clocks of a time zone show this time. */
function momentIn(timeZone: string, localTime: string): number {
  const asUtc = Date.parse(`${localTime}Z`);
  try {
    const parts = new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" }).formatToParts(asUtc);
    const offset = parts.find(({ type }) => type === "timeZoneName")?.value.replace("GMT", "");
    return Date.parse(`${localTime}${offset || "Z"}`);
  } catch {
    return Number.NaN;
  }
}

function windowOf(window: unknown): number {
  const minutes = field(window, "maximumWindowInMinutes");
  if (field(window, "mode") === "OFF") return isUnset(minutes) ? 0 : Number.NaN;
  return field(window, "mode") === "FLEXIBLE" && typeof minutes === "number" ? minutes * MINUTE_MS : Number.NaN;
}

/** When a schedule is due; or why it cannot be counted on. */
export function timingOf({ props }: Resource): Timing | string {
  const { scheduleExpression, startDate } = props;
  if ((props.state ?? "ENABLED") !== "ENABLED") return "is not enabled";
  if (!isUnset(props.endDate)) return "has an end date";
  if ((text(props.groupName) ?? "default") !== "default") return "is in a schedule group that may not exist";
  const window = windowOf(props.flexibleTimeWindow);
  if (!(window >= 0)) return "has no valid `flexibleTimeWindow`";
  const expression = typeof scheduleExpression === "string" ? scheduleExpression : "";

  const once = /^at\((\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)\)$/.exec(expression)?.[1];
  if (once !== undefined) {
    const start = momentIn(String(text(props.scheduleExpressionTimezone) ?? "UTC"), once);
    return Number.isNaN(start) ? "has no valid time" : { start, window };
  }
  const [, count, unit = ""] = /^rate\(([1-9]\d*) (minute|hour|day)s?\)$/.exec(expression) ?? [];
  if (count === undefined) return "has neither an `at(…)` nor a `rate(…)` expression";
  const interval = Number(count) * Number(UNIT_MS[unit]);
  if (isUnset(startDate)) return { interval, window };
  const start = typeof startDate === "string" && RFC_3339.test(startDate) ? Date.parse(startDate) : Number.NaN;
  return Number.isNaN(start) ? "has no valid `startDate`" : { start, interval, window };
}
