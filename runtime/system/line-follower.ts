import { closeSync, openSync, readSync, statSync } from "node:fs";
import { parseLines } from "./json-lines.js";

/** Reads a file of JSON Lines as it grows, each line once. */
export class LineFollower<Entry> {
  private offset = 0;

  constructor(private readonly file: string) {}

  /** The lines that have been added since the last call. One that is still being written is left for the next. */
  added(): Entry[] {
    const size = statSync(this.file, { throwIfNoEntry: false })?.size ?? 0;
    if (size <= this.offset) return [];
    const bytes = Buffer.alloc(size - this.offset);
    const descriptor = openSync(this.file, "r");
    try {
      readSync(descriptor, bytes, 0, bytes.length, this.offset);
    } finally {
      closeSync(descriptor);
    }
    const whole = bytes.subarray(0, bytes.lastIndexOf("\n") + 1);
    this.offset += whole.length;
    return parseLines(whole.toString());
  }
}
