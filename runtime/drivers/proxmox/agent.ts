/**
 * Commands through the QEMU guest agent, which has no streams: it takes at most 64 KiB of input, and gives a command's
 * output only at its end. So a command runs in the background with files as its streams, which are moved in chunks.
 */
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import type { Readable, Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { InfrastructureError } from "../../../core/errors.js";
import type { ExecOptions } from "../../contract/driver.js";
import { poll } from "../../system/poll.js";
import { API_PACE, type Api } from "./api.js";

/** In base64, with the rest of the request, this stays below pveproxy's 64 KiB. */
const INPUT_CHUNK = 45_000;
const OUTPUT_CHUNK = 2 ** 21;
const STEP_SECONDS = 120;

/** Feeds numbered chunks to the command in order, until the mark of their end or the command's own. */
const SUPERVISOR = `
n=0
while [ -e job ] && [ ! -e status ]; do
  if [ -e in.$n ]; then cat in.$n || break; rm in.$n; n=$((n + 1))
  elif [ -e end.$n ]; then break
  else sleep 0.05; fi
done | { sh job >out 2>err; echo $? >status.new; mv status.new status; }`;

export class Guest {
  constructor(
    private readonly api: Api,
    private readonly path: string,
  ) {}

  private fail(message: string): InfrastructureError {
    const fix = "Check that the VM runs Linux with qemu-guest-agent and coreutils, and that /var/tmp has room.";
    return new InfrastructureError({ message: `VM ${this.path.split("/").at(-1)}: ${message}`, fix });
  }

  /** Runs a short ASCII script as root, and returns its output, which must be ASCII too. `input` arrives in base64. */
  async step(script: string, input?: Buffer, signal?: AbortSignal): Promise<string> {
    const request = { command: ["sh", "-c", script], "input-data": input?.toString("base64") };
    const { pid } = await this.api.call<{ pid: number }>("POST", `${this.path}/agent/exec`, request);
    const result = await poll({ ...API_PACE, seconds: STEP_SECONDS, signal }, async () => {
      const state = await this.api.get(`${this.path}/agent/exec-status`, { pid });
      return state.exited ? state : undefined;
    });
    if (!result) throw this.fail("the guest agent's command did not end");
    if (result.exitcode === 0 && !result["out-truncated"]) return `${result["out-data"] ?? ""}`;
    throw this.fail(`${result["err-data"] ?? "the guest agent's command failed"}`.trim().slice(0, 300));
  }

  private async feed(folder: string, stdin: Readable, signal: AbortSignal): Promise<void> {
    let count = 0;
    for await (const data of stdin) {
      for (const chunk of chunksOf(Buffer.from(data))) {
        const script = `cd ${folder} && base64 -d >in.new && mv in.new in.${count++}`;
        await this.step(script, chunk, signal);
      }
    }
    await this.step(`: >${folder}/end.${count}`, undefined, signal);
  }

  private async launch(folder: string, script: string, hasInput: boolean, signal: AbortSignal): Promise<void> {
    const chunks = chunksOf(Buffer.from(script));
    const start = `: >out; : >err; ${hasInput ? "" : ": >end.0;"} setsid sh -c '${SUPERVISOR}' </dev/null >/dev/null 2>&1 & echo $! >pid`;
    for (const [index, chunk] of chunks.entries()) {
      const last = index === chunks.length - 1 ? start : "";
      await this.step(`set -e; mkdir -p -m 700 ${folder}; cd ${folder}; base64 -d >>job; ${last}`, chunk, signal);
    }
  }

  private async follow(folder: string, outputs: Writable[], signal: AbortSignal): Promise<number> {
    const offsets = [0, 0];
    for (let pause = 10; ; ) {
      // The state is read first, so that the output after it is complete once the command has ended.
      const state =
        "if kill -0 $(cat pid) 2>/dev/null; then s=running; else s=lost; fi; cat status 2>/dev/null || echo $s";
      const reads = ["out", "err"].map(
        (file, index) => `tail -c +${Number(offsets[index]) + 1} ${file} | head -c ${OUTPUT_CHUNK} | base64 -w0; echo`,
      );
      const [status = "", ...encoded] = (
        await this.step(`cd ${folder} || exit; ${state}; ${reads.join("; ")}`, undefined, signal)
      ).split("\n");
      const chunks = outputs.map((_, index) => Buffer.from(encoded[index] ?? "", "base64"));
      for (const [index, output] of outputs.entries()) {
        const chunk = chunks[index] as Buffer;
        offsets[index] = Number(offsets[index]) + chunk.length;
        if (chunk.length > 0 && !output.write(chunk)) await once(output, "drain", { signal });
      }
      if (chunks.some(({ length }) => length >= OUTPUT_CHUNK)) continue;
      if (/^\d{1,3}$/.test(status)) return Number(status);
      if (status !== "running") throw this.fail("the command's status was lost");
      pause = chunks.some(({ length }) => length > 0) ? 50 : Math.min(2 * pause, 1000);
      await sleep(pause, undefined, { signal });
    }
  }

  /** Runs a shell script of any size as root, with streams of any size, and returns its status. */
  async run(script: string, { stdin, stdout, stderr, signal: outer }: ExecOptions): Promise<number> {
    const folder = `/var/tmp/.sandfleet-${randomBytes(8).toString("hex")}`;
    const ended = new AbortController();
    const signal = AbortSignal.any([ended.signal, ...(outer ? [outer] : [])]);
    await this.launch(folder, script, stdin !== undefined, signal);
    try {
      // A command must not take input that broke off for the whole of it.
      if (stdin) this.feed(folder, stdin, signal).catch((error: unknown) => ended.abort(error));
      return await this.follow(folder, [stdout, stderr], signal);
    } catch (error) {
      signal.throwIfAborted();
      throw error;
    } finally {
      ended.abort();
      if (!outer?.aborted) await this.step(`rm -rf ${folder}`).catch(() => {});
    }
  }
}

function chunksOf(data: Buffer): Buffer[] {
  const count = Math.ceil(data.length / INPUT_CHUNK);
  return Array.from({ length: count }, (_, index) => data.subarray(index * INPUT_CHUNK, (index + 1) * INPUT_CHUNK));
}
