/**
 * Commands through the QEMU guest agent, which has no streams: it takes at most 64 KiB of input, and gives a command's
 * output only at its end. So a command runs in the background with files as its streams, which are moved in chunks.
 *
 * Proxmox waits only a few seconds for each answer, and cannot say whether a request that timed out was carried out. So
 * every step is written to do no harm if it runs twice, and is repeated until the agent answers.
 */
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import type { Readable, Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { causeOf, InfrastructureError } from "../../../core/errors.js";
import type { ExecOptions } from "../../contract/driver.js";
import { poll } from "../../system/poll.js";
import { API_PACE, type Api, ApiError, type Fields } from "./api.js";

/** In base64, with the rest of the request, this stays below pveproxy's 64 KiB. */
const INPUT_CHUNK = 45_000;
const OUTPUT_CHUNK = 2 ** 21;
const STEP_SECONDS = 120;
const CLEAN_UP_MS = 15_000;
const LONGEST_PAUSE_MS = 1000;

/** Proxmox's words for what no waiting will mend. It has status 500 for these as for a slow agent. */
const LASTING_FAILURE = /VM \d+ (is )?not running|No QEMU guest agent configured|Configuration file .* does not exist/;
const NO_ANSWER = /agent is not running|got timeout/;

/**
 * systemd ends every process in the agent's control group when one of them runs out of memory, or the agent restarts.
 * The folders are those of cgroup version 2, and of systemd's hierarchies beside version 1.
 */
const LEAVE_THE_AGENT = `for root in /sys/fs/cgroup /sys/fs/cgroup/unified /sys/fs/cgroup/systemd; do
  [ -w $root/cgroup.procs ] && { [ -d $root/sandfleet ] || mkdir $root/sandfleet; echo $$ >$root/sandfleet/cgroup.procs; }
done`;

/**
 * Feeds numbered chunks to the command in order, until the mark of their end or the command's own. The command starts in
 * the root folder, since only root may enter this one and it is soon removed.
 */
const SUPERVISOR = `${LEAVE_THE_AGENT}
n=0
while [ -e job ] && [ ! -e status ]; do
  if [ -e in.$n ]; then cat in.$n || break; rm in.$n; n=$((n + 1))
  elif [ -e end.$n ]; then break
  else sleep 0.05; fi
done | { job=$PWD/job; (cd /; exec sh $job) >out 2>err; echo $? >status.new; mv status.new status; }`;

/** Prints the command's status, `running` or `lost`. */
const STATE = "if kill -0 $(cat pid) 2>/dev/null; then s=running; else s=lost; fi; cat status 2>/dev/null || echo $s";

/** A line of sh that stores its input, which is in base64, whole or not at all. */
const store = (file: string): string => `base64 -d >new.$$ && mv new.$$ ${file}`;

function chunksOf(data: Buffer): Buffer[] {
  const count = Math.ceil(data.length / INPUT_CHUNK);
  return Array.from({ length: count }, (_, index) => data.subarray(index * INPUT_CHUNK, (index + 1) * INPUT_CHUNK));
}

interface OutputStream {
  file: string;
  target: Writable;
  bytesRead: number;
}

export class Guest {
  /** `patienceSeconds` is how long the agent may go without answering. */
  constructor(
    private readonly api: Api,
    private readonly path: string,
    private readonly patienceSeconds = STEP_SECONDS,
  ) {}

  private fail(message: string): InfrastructureError {
    const fix = "Check that the VM runs Linux with qemu-guest-agent and coreutils, and that /var/tmp has room.";
    return new InfrastructureError({ message: `VM ${this.path.split("/").at(-1)}: ${message}`, fix });
  }

  /** The agent's report of the script's end. */
  private async runToEnd(script: string, input: Buffer | undefined, signal?: AbortSignal): Promise<Fields> {
    const request = { command: ["sh", "-c", script], "input-data": input?.toString("base64") };
    let obstacle: string | undefined;
    let pid: number | undefined;
    const result = await poll({ ...API_PACE, seconds: this.patienceSeconds, signal }, async () => {
      try {
        pid ??= (await this.api.call<{ pid: number }>("POST", `${this.path}/agent/exec`, request)).pid;
        obstacle = undefined;
        const state = await this.api.call<Fields>("GET", `${this.path}/agent/exec-status`, { pid });
        if (!state.exited) return undefined;
        if (state.signal === undefined) return state;
        obstacle = `it was ended by signal ${state.signal}`;
      } catch (error) {
        if (!(error instanceof ApiError) || error.status < 500 || LASTING_FAILURE.test(error.message)) throw error;
        obstacle = causeOf(error);
        if (error.status > 500 || NO_ANSWER.test(error.message)) return undefined;
      }
      // The agent reports an end only once, and forgets its processes when it restarts.
      pid = undefined;
      return undefined;
    });
    if (result) return result;
    const cause = obstacle ?? "it did not end";
    throw this.fail(`the guest agent did not carry out a command in ${this.patienceSeconds} s: ${cause}`);
  }

  /**
   * Runs a short ASCII script as root, once or more, and returns its output, which must be ASCII too. `input` arrives in
   * base64.
   */
  async step(script: string, input?: Buffer, signal?: AbortSignal): Promise<string> {
    const result = await this.runToEnd(script, input, signal);
    if (result.exitcode === 0 && !result["out-truncated"]) return `${result["out-data"] ?? ""}`;
    throw this.fail(`${result["err-data"] ?? "the guest agent's command failed"}`.trim().slice(0, 300));
  }

  private async feed(folder: string, stdin: Readable, signal: AbortSignal): Promise<void> {
    let count = 0;
    for await (const data of stdin) {
      for (const chunk of chunksOf(Buffer.from(data))) {
        await this.step(`cd ${folder} && ${store(`in.${count}`)}`, chunk, signal);
        count++;
      }
    }
    await this.step(`: >${folder}/end.${count}`, undefined, signal);
  }

  private async launch(folder: string, script: string, hasInput: boolean, signal: AbortSignal): Promise<void> {
    const chunks = chunksOf(Buffer.from(script));
    const start = [
      // Only one of two steps can make this folder, so the command starts once. The other waits for it.
      "if ! mkdir started 2>/dev/null; then until [ -s pid ]; do [ -d started ]; sleep 0.1; done; exit; fi",
      `cat ${chunks.map((_, index) => `job.${index}`).join(" ")} >job; : >out; : >err`,
      hasInput ? "" : ": >end.0",
      `setsid sh -c '${SUPERVISOR}' </dev/null >/dev/null 2>&1 & echo $! >pid`,
    ];
    for (const [index, chunk] of chunks.entries()) {
      const lines = ["set -e", `mkdir -p -m 700 ${folder}`, `cd ${folder}`, `${store(`job.${index}`)} || exit`];
      if (index === chunks.length - 1) lines.push(...start);
      await this.step(lines.join("\n"), chunk, signal);
    }
  }

  /** The state is read first, so that the output after it is complete once the command has ended. */
  private async look(folder: string, streams: OutputStream[], signal: AbortSignal): Promise<[string, Buffer[]]> {
    const reads = streams.map(
      ({ file, bytesRead }) => `tail -c +${bytesRead + 1} ${file} | head -c ${OUTPUT_CHUNK} | base64 -w0; echo`,
    );
    const answer = await this.step([`cd ${folder} || exit`, STATE, ...reads].join("\n"), undefined, signal);
    const [state = "", ...encoded] = answer.split("\n");
    return [state, streams.map((_, index) => Buffer.from(encoded[index] ?? "", "base64"))];
  }

  private async follow(folder: string, streams: OutputStream[], signal: AbortSignal): Promise<number> {
    for (let pauseMs = 10; ; ) {
      const [state, chunks] = await this.look(folder, streams, signal);
      for (const [index, stream] of streams.entries()) {
        const chunk = chunks[index] as Buffer;
        stream.bytesRead += chunk.length;
        if (chunk.length > 0 && !stream.target.write(chunk)) await once(stream.target, "drain", { signal });
      }
      if (chunks.some(({ length }) => length >= OUTPUT_CHUNK)) continue;
      if (/^\d{1,3}$/.test(state)) return Number(state);
      if (state !== "running") throw this.fail("the command's status was lost");
      pauseMs = chunks.some(({ length }) => length > 0) ? 50 : Math.min(2 * pauseMs, LONGEST_PAUSE_MS);
      await sleep(pauseMs, undefined, { signal });
    }
  }

  /** Runs a shell script of any size as root, once, with streams of any size, and returns its status. */
  async run(script: string, { stdin, stdout, stderr, signal: outer }: ExecOptions): Promise<number> {
    const folder = `/var/tmp/.sandfleet-${randomBytes(8).toString("hex")}`;
    const ended = new AbortController();
    const signal = AbortSignal.any([ended.signal, ...(outer ? [outer] : [])]);
    const streams = [
      { file: "out", target: stdout, bytesRead: 0 },
      { file: "err", target: stderr, bytesRead: 0 },
    ];
    await this.launch(folder, script, stdin !== undefined, signal);
    try {
      // A command must not take input that broke off for the whole of it.
      if (stdin) this.feed(folder, stdin, signal).catch((error: unknown) => ended.abort(error));
      return await this.follow(folder, streams, signal);
    } catch (error) {
      signal.throwIfAborted();
      throw error;
    } finally {
      ended.abort();
      if (!outer?.aborted)
        await this.step(`rm -rf ${folder}`, undefined, AbortSignal.timeout(CLEAN_UP_MS)).catch(() => {});
    }
  }
}
