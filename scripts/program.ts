import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Command } from "commander";
import { PACKAGE_ROOT } from "../core/package-root.js";
import { addCompletionCommands } from "./commands/completion.js";
import { addHarnessCommands } from "./commands/harness.js";
import { addLiveCommands } from "./commands/live.js";
import { addOversightCommands } from "./commands/oversight.js";
import { addReviewCommands } from "./commands/review.js";
import { addRunCommands } from "./commands/runs.js";
import { arrangeHelp } from "./help.js";

/** The command line. `commands/` declares each command, and `actions/` has what each does. */
export function createProgram(): Command {
  const { version, description } = JSON.parse(readFileSync(join(PACKAGE_ROOT, "package.json"), "utf8"));
  const program = new Command("sandfleet").description(description).version(version).exitOverride();
  addReviewCommands(program);
  addHarnessCommands(program);
  addRunCommands(program);
  addLiveCommands(program);
  addOversightCommands(program);
  addCompletionCommands(program);
  arrangeHelp(program);
  return program;
}
