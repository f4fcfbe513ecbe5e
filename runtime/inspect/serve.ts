/** `sandfleet guard`: the process that the plugin starts beside Inspect. It lasts until Inspect closes its input. */
import { createInterface } from "node:readline";
import { messageOf } from "../../core/errors.js";
import { printableLines } from "../../core/printable.js";
import { redact } from "../../core/secrets.js";
import { openLiveRun } from "../runs/find-runs.js";
import type { Run } from "../runs/run.js";
import { isOrphaned } from "../runs/run-record.js";
import { Guard } from "./guard.js";
import { addToJournal } from "./journal.js";
import { signOn } from "./presence.js";
import { type Reply, requestSchema, type SnapshotMode } from "./protocol.js";

const clean = (text: string): string => printableLines(redact(text));

/** Inspect is in a session of its own, so nothing else would stop it if the run's process were killed. */
function interruptIfOrphaned(run: Run): void {
  const inspect = process.ppid;
  const timer = setInterval(() => {
    if (!isOrphaned(run.record)) return;
    clearInterval(timer);
    if (process.ppid === inspect) process.kill(inspect, "SIGINT");
  }, 1000).unref();
}

export async function serveGuard(id: string, snapshots: SnapshotMode): Promise<void> {
  let signOff = (): void => {};
  const opening = openLiveRun(id).then((run) => {
    signOff = signOn(run);
    addToJournal(run.record.folder, { kind: "plugin" });
    interruptIfOrphaned(run);
    return new Guard(run, snapshots);
  });
  // A run that cannot be opened is told as the answer to each request.
  const opened = opening.catch(() => {});

  async function answer(line: string): Promise<void> {
    const { id, ...request } = JSON.parse(line);
    const reply: Reply = await opening
      .then((guard) => guard.answer(requestSchema.parse(request)))
      .catch((error: unknown) => ({ error: clean(messageOf(error)) }));
    process.stdout.write(`${JSON.stringify({ id, ...reply, warnings: reply.warnings?.map(clean) })}\n`);
  }

  const pending = new Set<Promise<unknown>>([opened]);
  for await (const line of createInterface({ input: process.stdin })) {
    const work: Promise<unknown> = answer(line).finally(() => pending.delete(work));
    pending.add(work);
  }
  await Promise.all(pending);
  signOff();
  // A build that nobody waits for any more ends with this process.
  process.exit();
}
