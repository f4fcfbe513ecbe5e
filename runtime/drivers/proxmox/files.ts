/** Files and short outputs, on top of the guest agent's commands. */

import { posix } from "node:path";
import { PassThrough, type Readable } from "node:stream";
import { InfrastructureError, InputError } from "../../../core/errors.js";
import { MIB } from "../../../core/quantities.js";
import { shellWord } from "../../../core/shell.js";
import { Collector } from "../../system/collector.js";
import type { Guest } from "./agent.js";

const PATIENCE_MS = 120_000;

function failure(what: string, stderr: Collector): InfrastructureError {
  return new InfrastructureError({
    message: `${what} failed: ${stderr.text.trim().slice(0, 300)}`,
    fix: "Remove the cause in the VM.",
  });
}

export async function outputOf(
  guest: Guest,
  what: string,
  script: string,
  signal = AbortSignal.timeout(PATIENCE_MS),
): Promise<string> {
  const [stdout, stderr] = [new Collector(64 * MIB), new Collector(4 * MIB)];
  const status = await guest.run(script, { stdout, stderr, signal });
  if (stdout.isCut)
    throw new InfrastructureError({ message: `${what} gave more than 64 MiB`, fix: "Use `sandfleet cp`." });
  if (status !== 0) throw failure(what, stderr);
  return stdout.text;
}

/** A path goes in as input, since the agent takes only ASCII arguments. */
export async function passes(guest: Guest, test: string, path: string): Promise<boolean> {
  const script = `p=$(base64 -d); cd /; if ${test}; then echo yes; fi`;
  return (await guest.step(script, Buffer.from(path))).trim() === "yes";
}

export async function upload(guest: Guest, directory: string, tar: Readable): Promise<void> {
  const stderr = new Collector(4 * MIB);
  const script = `cd / && exec tar -x --no-same-owner -C ${shellWord(directory)}`;
  if ((await guest.run(script, { stdin: tar, stdout: stderr, stderr })) !== 0) throw failure("the copy", stderr);
}

export async function download(guest: Guest, service: string, path: string): Promise<Readable> {
  if (!(await passes(guest, '[ -e "$p" ] || [ -L "$p" ]', path))) {
    throw new InputError({ message: `${service} has no ${path}`, fix: "Check the path." });
  }
  const { dir, base } = posix.parse(posix.resolve("/", path));
  const [stdout, stderr, closed] = [new PassThrough(), new Collector(4 * MIB), new AbortController()];
  stdout.on("close", () => closed.abort());
  // The archive is spooled in the guest, and must not take itself in.
  const script = `exec tar -c --exclude='.sandfleet-????????????????' -C ${shellWord(dir)} -- ${shellWord(base || ".")}`;
  guest.run(script, { stdout, stderr, signal: closed.signal }).then(
    (status) => (status === 0 ? stdout.end() : stdout.destroy(failure("the copy", stderr))),
    (error: Error) => stdout.destroy(error),
  );
  return stdout;
}
