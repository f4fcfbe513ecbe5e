/** Cilium reports names in lower case and drops with no name, so a probe's traffic is known by its target and its time. */
import { join } from "node:path";
import type { ProbeAim } from "../../contract/egress.js";
import { appendLines, readLines } from "../../system/json-lines.js";

/** For a difference between this machine's clock and the node's. With more, a probe's traffic counts as the sandbox's. */
const SKEW_MS = 2000;
/** The probe's own alarm ends it before this. */
const LONGEST_PROBE_MS = 30_000;

export interface ProbeTime {
  start: number;
  end: number;
  aims: ProbeAim[];
}

/** In the run's work folder, since another process may read the flows. */
export class ProbeTimes {
  constructor(private readonly workFolder: string) {}

  private fileOf(pod: string): string {
    return join(this.workFolder, "probe-times", `${pod}.jsonl`);
  }

  /** The first line covers the probe while it runs, and the second says when it ended. */
  async during<Result>(pod: string, aims: ProbeAim[], probe: () => Promise<Result>): Promise<Result> {
    const start = Date.now();
    appendLines(this.fileOf(pod), [{ start, end: start + LONGEST_PROBE_MS, aims }]);
    try {
      return await probe();
    } finally {
      appendLines(this.fileOf(pod), [{ start, end: Date.now(), aims }]);
    }
  }

  of(pod: string): ProbeTime[] {
    return [...new Map(readLines<ProbeTime>(this.fileOf(pod)).map((time) => [time.start, time])).values()];
  }
}

/** A lookup or HTTP request is matched by its name, and a dropped packet by its address and port. */
export function isProbeTraffic(times: ProbeTime[], time: string, seen: Partial<ProbeAim>): boolean {
  const moment = Date.parse(time);
  const isAimedAt = ({ name, address, port }: ProbeAim): boolean =>
    seen.name === undefined ? address === seen.address && port === seen.port : name?.toLowerCase() === seen.name;
  return times.some(
    ({ start, end, aims }) => moment >= start - SKEW_MS && moment <= end + SKEW_MS && aims.some(isAimedAt),
  );
}
