/** A command that is no known harness may start containers of its own. This says so while it runs. */
import { causeOf } from "../../core/errors.js";
import { counted } from "../../core/quantities.js";
import { someOf } from "../evidence/sample-note.js";
import type { Run } from "../runs/run.js";
import { progress } from "../system/progress.js";
import { hasContact } from "./presence.js";

/** Long enough for a script to start Python and load a harness. */
const PATIENCE_SECONDS = 10;

/** Returns the function that ends the watch and reports what it saw. */
export async function watchForUnguarded(run: Run): Promise<() => void> {
  const over = new AbortController();
  const containers: string[] = [];
  let hasWarned = false;
  const warn = (): void => {
    if (hasWarned || hasContact(run)) return;
    hasWarned = true;
    progress.say(
      "warning: the command has not contacted the guard. Nothing that it starts by itself is held to the profile.",
    );
  };
  const onContainer = (container: string): void => {
    warn();
    if (containers.push(container) === 1) progress.say(`warning: ${container} has appeared, and is not guarded.`);
  };
  const timer = setTimeout(warn, PATIENCE_SECONDS * 1000);
  try {
    if (run.hasDriver) await run.driver.watchOtherContainers?.(onContainer, over.signal);
  } catch (error) {
    progress.say(`warning: containers that the command starts will not be noticed: ${causeOf(error)}`);
  }
  return () => {
    clearTimeout(timer);
    over.abort();
    if (containers.length === 0) return;
    const count = counted(containers.length, "container");
    progress.say(
      `warning: ${count} appeared meanwhile, neither guarded nor removed by sandfleet: ${someOf(containers)}`,
    );
  };
}
