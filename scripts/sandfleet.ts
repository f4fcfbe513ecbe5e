#!/usr/bin/env node
import "../policy-packs/lean-sdk.js";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Command, CommanderError } from "commander";
import { PACKAGE_ROOT } from "../core/package-root.js";
import { addHarnessCommands } from "./commands/harness.js";
import { addLiveCommands } from "./commands/live.js";
import { addReviewCommands } from "./commands/review.js";
import { addRunCommands } from "./commands/runs.js";
import { reportFailure } from "./output.js";

const { version, description } = JSON.parse(readFileSync(join(PACKAGE_ROOT, "package.json"), "utf8"));
const program = new Command("sandfleet").description(description).version(version).exitOverride();
addReviewCommands(program);
addHarnessCommands(program);
addRunCommands(program);
addLiveCommands(program);

// `sandfleet run … | head` must still snapshot and destroy.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

/** These return their command's own status, so every failure of sandfleet's own is 125. */
const passesStatusOn = ["run", "exec"].includes(process.argv[2] ?? "");

try {
  await program.parseAsync();
} catch (error) {
  const status = error instanceof CommanderError ? error.exitCode && 2 : reportFailure(error);
  process.exitCode = passesStatusOn && status > 0 && status < 124 ? 125 : status;
}
// Output that nobody reads would keep the process alive after its time limit or a signal has ended the run.
if (passesStatusOn && Number(process.exitCode) >= 124) setTimeout(() => process.exit(), 5000).unref();
