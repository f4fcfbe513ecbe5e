/** Trips the wire on what has been stored of a sandbox's refusals, whichever process stored it. */
import { actionOn } from "../../../core/tripwires.js";
import { blockedWorkFile } from "../../evidence/blocked-collector.js";
import { describeRefusal, summarizeDenials } from "../../evidence/egress.js";
import { egressWorkFile } from "../../evidence/egress-collector.js";
import { type EgressEvent, isFailureBeyondGateway } from "../../evidence/egress-events.js";
import type { Run } from "../../runs/run.js";
import { LineFollower } from "../../system/line-follower.js";
import { type Subject, trip } from "./trip.js";

/** More than `trip` keeps for one sandbox. */
const MOST_PER_READ = 25;

export class RefusalWire {
  private readonly logs: LineFollower<EgressEvent>[];

  constructor(
    private readonly run: Run,
    sandbox: string,
  ) {
    this.logs = [egressWorkFile(run, sandbox), blockedWorkFile(run, sandbox)].map((file) => new LineFollower(file));
  }

  /** Looks at what was stored since the last call. */
  async check(subject: Subject): Promise<void> {
    const { run } = this;
    if (actionOn(run.record.environment, "refused") === undefined) return;
    // A site that is down must not end a sample that did nothing wrong.
    const events = this.logs.flatMap((log) => log.added()).filter((event) => !isFailureBeyondGateway(event));
    for (const denial of summarizeDenials(events).denied.slice(0, MOST_PER_READ)) {
      const { name, reason } = denial;
      await trip(run, subject, { on: "refused", name: name || undefined, reason, message: describeRefusal(denial) });
    }
  }
}
