/** What the guard knows of one sample, from its admission to its release. */
import { formatProfile } from "../../core/profile.js";
import type { Sandbox } from "../contract/driver.js";
import type { Admission, SampleRequest } from "../contract/harness.js";
import { emptyNote, type SampleNote } from "../evidence/sample-note.js";
import { endSetup } from "../life-cycle/setup.js";
import type { Run } from "../runs/run.js";
import { addToJournal, type JournalEntry } from "./journal.js";
import type { SampleIdentity } from "./protocol.js";
import { endingOf } from "./sample-end.js";

export interface Sample {
  request: SampleRequest;
  cancel: AbortController;
  /** Absent for a configuration that is admitted only to be built, and for a warm sandbox until it is claimed. */
  identity?: SampleIdentity;
  /** For a sandbox that was started ahead. `excepted` has the probes that only an exception let pass, once it is ready. */
  warm?: { fingerprint: string; excepted?: string[] };
  admission?: Admission;
  /** As it was adopted. */
  sandbox?: Sandbox;
  /** The door may be wider than the profile. */
  isInSetup?: boolean;
  /** Its boundary was verified, and the harness may use it. */
  isGuarded?: boolean;
  lost?: string;
}

/** The note as it stands before the sample runs. */
export function noteOf(run: Run, { request, admission }: Sample): SampleNote {
  const note = emptyNote(run.id, formatProfile(run.record.environment.profile));
  return { ...note, sandbox: request.name, changes: admission?.changes ?? [] };
}

/** Once another process has begun to end the run, its folder may be sealed at any moment. */
export function journalWhileLive(run: Run, entry: JournalEntry): void {
  if (endingOf(run) === undefined) addToJournal(run.record.folder, entry);
}

/** Narrows the door. A sandbox whose door cannot be narrowed is stopped. */
export async function leaveSetup(run: Run, sample: Sample): Promise<void> {
  const { sandbox, isInSetup } = sample;
  if (!sandbox || !isInSetup) return;
  try {
    await endSetup(run, sandbox);
    sample.isInSetup = false;
  } catch (error) {
    await run.driver.stop(sandbox).catch(() => {});
    throw error;
  }
}
