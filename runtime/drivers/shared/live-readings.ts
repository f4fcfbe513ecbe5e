/** What the rules find in a back end's live configuration, as the readings of a survey. */
import { type Finding, summarizeFinding } from "../../../core/findings.js";
import type { Surroundings } from "../../contract/surroundings.js";

export function liveReadings(findings: Finding[]): Surroundings["readings"] {
  return findings.map((finding) => ({
    probe: "probe-platform",
    status: finding.verdict === "exceeds" ? "broken" : "unproven",
    detail: summarizeFinding(finding),
  }));
}

/** Lets the services of one round of probes share what is read for them all. A failure is not kept. */
export class SharedReading<Value> {
  private last?: { time: number; value: Promise<Value> };

  constructor(
    private readonly freshForMs: number,
    private readonly read: () => Promise<Value>,
  ) {}

  get(): Promise<Value> {
    if (this.last && Date.now() - this.last.time < this.freshForMs) return this.last.value;
    const reading = { time: Date.now(), value: this.read() };
    this.last = reading;
    reading.value.catch(() => {
      if (this.last === reading) this.forget();
    });
    return reading.value;
  }

  forget(): void {
    this.last = undefined;
  }
}
