#!/usr/bin/env node
import "../policy-packs/lean-sdk.js";
import { CommanderError } from "commander";
import { PASS_STATUS_ON } from "./help.js";
import { reportFailure } from "./output.js";
import { createProgram } from "./program.js";

// `sandfleet run … | head` must still snapshot and destroy.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

const passesStatusOn = PASS_STATUS_ON.includes(process.argv[2] ?? "");

try {
  await createProgram().parseAsync();
} catch (error) {
  const status = error instanceof CommanderError ? error.exitCode && 2 : reportFailure(error);
  process.exitCode = passesStatusOn && status > 0 && status < 124 ? 125 : status;
}
// Output that nobody reads would keep the process alive after its time limit or a signal has ended the run.
if (passesStatusOn && Number(process.exitCode) >= 124) setTimeout(() => process.exit(), 5000).unref();
