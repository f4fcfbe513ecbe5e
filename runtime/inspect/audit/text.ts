import { basename } from "node:path";
import { printable } from "../../../core/printable.js";
import { counted } from "../../../core/quantities.js";
import { table } from "../../../core/table.js";
import type { Audit, AuditFinding } from "../../evidence/audit-result.js";

const MOST_NAMES = 5;

function some(names: string[]): string {
  const more = names.length - MOST_NAMES;
  return names.slice(0, MOST_NAMES).join(", ") + (more > 0 ? ` and ${more} more` : "");
}

function grouped<Item>(entries: [key: Item, name: string][]): [Item, string[]][] {
  const groups = new Map<string, [Item, string[]]>();
  for (const [item, name] of entries) {
    const group = groups.get(JSON.stringify(item)) ?? [item, []];
    groups.set(JSON.stringify(item), group);
    group[1].push(name);
  }
  return [...groups.values()];
}

/** Samples with the same result share a line. The JSON has each by itself. */
export function auditText({ run, declared, passed, logs, findings }: Audit): string {
  const samples = logs.flatMap(({ task = "", samples }) =>
    samples.map((sample) => ({
      ...sample,
      task,
      name: sample.epoch === 1 ? sample.id : `${sample.id}#${sample.epoch}`,
    })),
  );
  const rows = grouped(
    samples.map(({ task, name, observed: { tooling, host, network } }) => [
      [task, declared, tooling, host, network],
      name,
    ]),
  ).map(([cells, names]) => [...cells, some(names)]);
  const about = (list: AuditFinding[], name: string): [AuditFinding, string][] =>
    list.map((finding) => [finding, name]);
  const lines = grouped([
    ...about(findings, run),
    ...logs.flatMap((log) => about(log.findings, basename(log.file))),
    ...samples.flatMap((sample) => about(sample.findings, `${sample.task}/${sample.name}`)),
  ]).flatMap(([{ verdict, check, message, fix }, names]) => [
    `${verdict} [${check}] ${some(names)}: ${message}`,
    `  fix: ${fix}`,
  ]);
  return [
    ...(rows.length > 0 ? [table([["TASK", "DECLARED", "T", "H", "N", "SAMPLES"], ...rows])] : []),
    ...lines.map(printable),
    `The audit ${passed ? "passed" : "failed"}: ${counted(samples.length, "sample")} in ${counted(logs.length, "log")}.`,
  ].join("\n");
}
