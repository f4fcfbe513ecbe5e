/** `sandfleet guard`: the process that the plugin starts beside Inspect. It lasts until Inspect closes its input. */

import { createInterface } from "node:readline";
import { messageOf } from "../../core/errors.js";
import { printableLines } from "../../core/printable.js";
import { redact } from "../../core/secrets.js";
import { withMonitor } from "../life-cycle/tripwires/monitor.js";
import { notificationsDone } from "../life-cycle/tripwires/notify.js";
import { openLiveRun } from "../runs/find-runs.js";
import type { Run } from "../runs/run.js";
import { isOrphaned, redacted } from "../runs/run-record.js";
import { Guard } from "./guard.js";
import { addToJournal } from "./journal.js";
import { signOn } from "./presence.js";
import { type Reply, requestSchema, type SnapshotMode } from "./protocol.js";
import { endingOf } from "./sample-end.js";

const clean = (text: string): string => printableLines(redact(text));

/**
 * The harness is in a session of its own, so nothing else would stop it if the run's process were killed, or if a run that
 * no process holds were destroyed. A process that holds the run sees to that itself.
 */
function interruptIfAbandoned(run: Run, guard: Guard): void {
  const harness = process.ppid;
  const isHeld = run.record.ownership.holder !== undefined;
  const timer = setInterval(() => {
    const isAbandoned = isHeld ? isOrphaned(run.record) : guard.hasSamples && endingOf(run) !== undefined;
    if (!isAbandoned) return;
    clearInterval(timer);
    if (process.ppid === harness) process.kill(harness, "SIGINT");
  }, 500).unref();
}

export async function serveGuard(id: string, snapshots: SnapshotMode): Promise<void> {
  const opening = openLiveRun(id).then((run) => {
    const guard = new Guard(run, snapshots);
    interruptIfAbandoned(run, guard);
    // A process that holds the run watches it itself.
    if (run.record.ownership.holder === undefined) void withMonitor(run, () => new Promise(() => {}));
    return { run, guard };
  });
  // A run that cannot be opened is told as the answer to each request.
  const opened = opening.catch(() => {});
  let signOff: (() => void) | undefined;

  async function replyTo(request: unknown): Promise<Reply> {
    const { run, guard } = await opening;
    // Not before the first request: a harness that fails at once may be gone, and its run ended, before this has loaded.
    if (signOff === undefined && endingOf(run) === undefined) {
      signOff = signOn(run);
      addToJournal(run.record.folder, { kind: "plugin" });
    }
    return guard.answer(requestSchema.parse(request));
  }

  async function answer(line: string): Promise<void> {
    const { id, ...request } = JSON.parse(line);
    const reply: Reply = await replyTo(request).catch((error: unknown) => ({ error: messageOf(error) }));
    const { error, lost, warnings, note } = reply;
    const shown = { error: error && clean(error), lost: lost && clean(lost), warnings: warnings?.map(clean) };
    process.stdout.write(`${JSON.stringify({ id, ...reply, ...shown, note: note && redacted(note) })}\n`);
  }

  const pending = new Set<Promise<unknown>>([opened]);
  for await (const line of createInterface({ input: process.stdin })) {
    const work: Promise<unknown> = answer(line).finally(() => pending.delete(work));
    pending.add(work);
  }
  await Promise.all(pending);
  signOff?.();
  await opening.then(({ run }) => notificationsDone(run)).catch(() => {});
  // A build that nobody waits for any more ends with this process.
  process.exit();
}
