/**
 * The commands of an in-memory sandbox: true, false, exit, echo, printf %s, cat, mkdir, sleep and `kill 1`. In `sh -c`
 * they are joined by `;` or `&&`, with `> FILE` and `>&2`. Any other returns 127.
 */
import { posix } from "node:path";
import type { Writable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import type { ExecOptions } from "../../runtime/contract/driver.js";
import { abortable } from "../../runtime/system/abortable.js";

/** Content by absolute path; null for a directory. */
export type Files = Map<string, Buffer | null>;

interface Process extends ExecOptions {
  files: Files;
  life: AbortController;
}

const KILLED = 137;

async function runOne([program, ...words]: string[], process: Process, print: (data: Buffer) => void): Promise<number> {
  const { files, stdin, stderr, life, signal } = process;
  switch (program) {
    case "true":
      return 0;
    case "false":
      return 1;
    case "exit":
      return Number(words[0] ?? 0);
    case "echo":
      print(Buffer.from(`${words.join(" ")}\n`));
      return 0;
    case "printf":
      print(Buffer.from(words.slice(1).join("")));
      return 0;
    case "mkdir":
      for (const word of words.filter((one) => one !== "-p"))
        for (let path = posix.resolve("/", word); !files.has(path); path = posix.dirname(path)) files.set(path, null);
      return 0;
    case "cat": {
      const contents = words.map((word) => files.get(posix.resolve("/", word)));
      if (words.length === 0 && stdin) print(await buffer(stdin));
      for (const content of contents) content ? print(content) : stderr.write("cat: no such file\n");
      return contents.every(Boolean) ? 0 : 1;
    }
    case "sleep": {
      const milliseconds = words[0] === "infinity" ? 2 ** 31 - 1 : Number(words[0]) * 1000;
      const end = AbortSignal.any([life.signal, ...(signal ? [signal] : [])]);
      await sleep(milliseconds, undefined, { signal: end }).catch(() => signal?.throwIfAborted());
      return 0;
    }
    case "kill":
      life.abort();
      return 0;
    default:
      stderr.write(`${program}: not found\n`);
      return 127;
  }
}

/** Like a real pipe, it waits for its reader. */
function written(stream: Writable, data: Buffer): Promise<unknown> {
  return new Promise((resolve) => stream.write(data, resolve));
}

async function runRedirected(words: string[], process: Process): Promise<number> {
  const redirection = words.findIndex((word) => word === ">" || word === ">&2");
  const output: Buffer[] = [];
  const status = await runOne(redirection < 0 ? words : words.slice(0, redirection), process, (data) =>
    output.push(data),
  );
  const data = Buffer.concat(output);
  if (words[redirection] === ">") process.files.set(posix.resolve("/", `${words[redirection + 1]}`), data);
  else if (data.length > 0) await written(redirection < 0 ? process.stdout : process.stderr, data);
  return status;
}

async function runScript(script: string, process: Process): Promise<number> {
  const tokens = [...script.matchAll(/'[^']*'|"[^"]*"|>&2|&&|[;>\n]|[^\s;>]+/g)].map(([token]) => token);
  let status = 0;
  let words: string[] = [];
  let isSkipped = false;
  for (const token of [...tokens, ";"]) {
    if (![";", "&&", "\n"].includes(token)) {
      words.push(token.replace(/^(['"])(.*)\1$/s, "$2"));
      continue;
    }
    if (words.length > 0 && !isSkipped) {
      status = await runRedirected(words, process);
      if (words[0] === "exit" || process.life.signal.aborted) break;
    }
    isSkipped = token === "&&" && status !== 0;
    words = [];
  }
  return status;
}

export async function runCommand(command: string[], process: Process): Promise<number> {
  const [program, flag, script = ""] = command;
  const work = program === "sh" && flag === "-c" ? runScript(script, process) : runRedirected(command, process);
  const status = await abortable(work, process.signal);
  return process.life.signal.aborted ? KILLED : status;
}
