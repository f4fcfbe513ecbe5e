import { basename } from "node:path";
import { printable } from "../../../core/printable.js";
import { counted } from "../../../core/quantities.js";
import { table } from "../../../core/table.js";
import type { Audit, AuditFinding } from "../../evidence/audit-result.js";
import { someOf } from "../../evidence/sample-note.js";
import { sampleName, touchedSamples } from "../../evidence/touched-samples.js";

const MOST_TOUCHED = 50;

function grouped<Item>(entries: [key: Item, name: string][]): [Item, string[]][] {
  const groups = new Map<string, [Item, string[]]>();
  for (const [item, name] of entries) {
    const group = groups.get(JSON.stringify(item)) ?? [item, []];
    groups.set(JSON.stringify(item), group);
    group[1].push(name);
  }
  return [...groups.values()];
}

/** A sample to which something happened gets a line. Samples share the line of a change. */
function touchedLines(audit: Pick<Audit, "logs">): string[] {
  const samples = touchedSamples(audit);
  const rows = samples
    .filter(({ events }) => events.length > 0)
    .map(({ name, score, events }) => [name, score, events.join("; ")]);
  const more = rows.length - MOST_TOUCHED;
  const changed = grouped(
    samples.flatMap(({ name, score, changes }) =>
      changes.map((change): [string, string] => [change, `${name} (${score})`]),
    ),
  );
  return [
    ...(rows.length > 0 ? [table([["SAMPLE", "SCORE", "AT THE BOUNDARY"], ...rows.slice(0, MOST_TOUCHED)])] : []),
    ...(more > 0 ? [`and ${more} more, in audit.json`] : []),
    ...changed.map(([change, names]) => printable(`changed for ${someOf(names)}: ${change}`)),
  ];
}

/** Samples with the same result share a line. The JSON has each by itself. */
export function auditText({ run, declared, passed, logs, findings }: Audit): string {
  const samples = logs.flatMap(({ task = "", samples }) =>
    samples.map((sample) => ({
      ...sample,
      task,
      name: sampleName(sample),
    })),
  );
  const rows = grouped(
    samples.map(({ task, name, observed: { tooling, host, network } }) => [
      [task, declared, tooling, host, network],
      name,
    ]),
  ).map(([cells, names]) => [...cells, someOf(names)]);
  const about = (list: AuditFinding[], name: string): [AuditFinding, string][] =>
    list.map((finding) => [finding, name]);
  const lines = grouped([
    ...about(findings, run),
    ...logs.flatMap((log) => about(log.findings, basename(log.file))),
    ...samples.flatMap((sample) => about(sample.findings, `${sample.task}/${sample.name}`)),
  ]).flatMap(([{ verdict, check, message, fix }, names]) => [
    `${verdict} [${check}] ${someOf(names)}: ${message}`,
    `  fix: ${fix}`,
  ]);
  return [
    ...(rows.length > 0 ? [table([["TASK", "DECLARED", "T", "H", "N", "SAMPLES"], ...rows])] : []),
    ...touchedLines({ logs }),
    ...lines.map(printable),
    `The audit ${passed ? "passed" : "failed"}: ${counted(samples.length, "sample")} in ${counted(logs.length, "log")}.`,
  ].join("\n");
}
