/** Each run's stack carries its record among its outputs, for whoever shares the state, and in case the record is lost. */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { causeOf } from "../../core/errors.js";
import { Engine, openWorkspace, outputsOf } from "../pulumi/engine.js";
import { isRecordOf, type RunRecord } from "./run-record.js";

/** What `prepareRun` names a run's stack. A platform stack, or anyone's own, is not opened. */
const RUN_STACK = /^[a-z][a-z0-9-]*-[0-9a-f]{8}$/;

export interface SharedState {
  /** The names of the runs' stacks. */
  stacks: string[];
  records: RunRecord[];
}

/** Reads the records of the stacks that `isKnown` does not know. One that cannot be read adds a warning. */
export async function sharedState(
  stateUrl: string,
  isKnown: (id: string) => boolean,
  warnings: string[],
): Promise<SharedState> {
  const folder = mkdtempSync(join(tmpdir(), "sandfleet-"));
  try {
    const listed = await (await openWorkspace({ folder, stateUrl })).listStacks();
    const stacks = listed.map(({ name }) => name.split("/").at(-1) ?? "").filter((name) => RUN_STACK.test(name));
    const records: RunRecord[] = [];
    for (const id of stacks.filter((name) => !isKnown(name))) {
      try {
        const { sandfleetRecord } = outputsOf(
          (await (await Engine.select(id, { folder, stateUrl }))?.resources()) ?? [],
        );
        // A stack has no outputs until its first update is over; until then only its labels tell of it.
        if (typeof sandfleetRecord !== "string") continue;
        const record: unknown = JSON.parse(sandfleetRecord);
        if (!isRecordOf(id, record)) throw new Error("its record is of another format");
        records.push({ ...record, stateUrl, stage: "live" });
      } catch (error) {
        warnings.push(`the stack ${id} cannot be read: ${causeOf(error)}`);
      }
    }
    return { stacks, records };
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
