import { InputError } from "../../../../core/errors.js";
import type { RunContext } from "../../../driver.js";
import type { Harness } from "../../../harness/harness.js";
import type { Daemon } from "../daemon.js";

export function openHarness(_options: { context: RunContext; daemons: Daemon[] }): Harness {
  throw new InputError({ message: "this release cannot run a harness on Docker", fix: "Leave out --harness." });
}
