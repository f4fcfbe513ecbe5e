/** Finds a sandbox's latest snapshot in a run's folder. */
import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { InputError } from "../../../core/errors.js";
import { isRunId } from "../../../core/ownership.js";
import { RunFolder, type SnapshotEntry } from "../../evidence/run-folder.js";
import type { TargetChoice } from "../../runs/run.js";
import { type RunRecord, readRecord } from "../../runs/run-record.js";
import { SavedService } from "./saved-service.js";

export interface SavedSandbox {
  /** As the user named it. */
  run: string;
  folder: string;
  /** Where this machine has one. */
  record?: RunRecord;
  sandbox: string;
  /** Of all its snapshots, the latest last. */
  entries: SnapshotEntry[];
  /** How many of the run's sandboxes have one. */
  among: number;
}

function choose(kind: string, names: string[], wanted: string | undefined): string {
  const chosen = wanted === undefined ? names[0] : names.find((name, index) => [name, `${index}`].includes(wanted));
  if (chosen !== undefined) return chosen;
  throw new InputError({
    message: `no ${kind} "${wanted}" was saved`,
    fix: `Choose one of: ${names.slice(0, 10).join(", ")}.`,
  });
}

/** `run` is a run's id or its folder. */
export function findSaved(run: string, wanted?: string): SavedSandbox {
  const record = isRunId(run) ? readRecord(run) : undefined;
  const folder = record?.folder ?? run;
  if (!record && !existsSync(join(folder, "findings.json")))
    throw new InputError({
      message: `"${run}" is neither a run's id nor a run's folder`,
      fix: "See `sandfleet snapshot ls`.",
    });

  const all = new RunFolder(folder).snapshots();
  if (all.length === 0)
    throw new InputError({
      message: `${run} has no snapshot`,
      fix: "Take one with `sandfleet snapshot RUN`, while the run lives.",
    });
  const names = [...new Set(all.map(({ sandbox }) => sandbox))].sort((a, b) =>
    a.localeCompare(b, "en", { numeric: true }),
  );
  const sandbox = choose("sandbox", names, wanted);
  const entries = all.filter((entry) => entry.sandbox === sandbox);
  return { run, folder, record, sandbox, entries, among: names.length };
}

/** The services of its latest snapshot. Throws if the back end holds that, and not the run's folder. */
export function savedServices({ run, folder, record, sandbox, entries }: SavedSandbox): SavedService[] {
  const files = entries.flatMap(({ file }) => file ?? []);
  if (files.length === 0)
    throw new InputError({
      message: `${run}'s snapshot is whole disks, which its back end holds: ${entries.map(({ id }) => id).join(", ")}`,
      fix: "Attach them to a machine there. On Proxmox, `sandfleet restore` does that.",
    });
  const archives = files.filter((file) => dirname(file) === dirname(files.at(-1) ?? ""));
  const names = new Set(archives.flatMap((file) => /^(.*)\.(?:files|logs)\.tar$/.exec(basename(file))?.[1] ?? []));
  return [...names].map((service) => new SavedService(folder, sandbox, service, archives, record));
}

/** The latest snapshot of one service. */
export function openSaved(run: string, choice: TargetChoice = {}): SavedService {
  const saved = findSaved(run, choice.sandbox);
  const services = savedServices(saved);
  const names = services.map(({ service }) => service);
  const preferred = [saved.record?.environment.defaultService, "default", "main"].find(
    (name) => name && names.includes(name),
  );
  return services[names.indexOf(choose("service", names, choice.service ?? preferred))] as SavedService;
}
