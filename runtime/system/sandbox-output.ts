import { Writable } from "node:stream";
import { StringDecoder } from "node:string_decoder";
import { printable } from "../../core/printable.js";

const LONGEST_LINE = 65_536;

/**
 * Where a sandbox's output goes. A pipe gets the bytes as they are. A terminal gets them as text, since escape
 * sequences could rewrite what sandfleet printed. With a prefix, lines of several sandboxes stay whole. End it after use.
 */
export function sandboxOutput(destination: NodeJS.WriteStream, prefix = ""): Writable {
  const decoder = new StringDecoder("utf8");
  let pending = "";
  const safe = (text: string): string =>
    destination.isTTY ? text.replace(/\r\n/g, "\n").replace(/[^\n\t]+/g, printable) : text;

  function render(chunk: Buffer): Buffer | string {
    if (prefix === "") return destination.isTTY ? safe(decoder.write(chunk)) : chunk;
    const lines = (pending + decoder.write(chunk)).split("\n");
    pending = (lines.at(-1)?.length ?? 0) > LONGEST_LINE ? "" : (lines.pop() ?? "");
    return safe(lines.map((line) => `${prefix}${line}\n`).join(""));
  }

  return new Writable({
    // A reader that has gone away must not fail the workload.
    write: (chunk, _encoding, done) => destination.write(render(chunk), () => done()),
    final: (done) => destination.write(safe(pending && `${prefix}${pending}\n`), () => done()),
  });
}
