/**
 * The agent writes no object for an empty stream, and says nothing when an upload fails. So the script prints a line with
 * the status and both lengths, then both streams: there is always an object, and one that is cut short shows.
 */
import { once } from "node:events";
import type { Writable } from "node:stream";
import { InfrastructureError } from "../../../core/errors.js";

/** Ends a script that has `$status`, and the files `out` and `err` in the folder `$d`. Others may still be writing there. */
export const PRINT_OUTPUT = `out=$(wc -c <"$d/out") err=$(wc -c <"$d/err")
echo "sandfleet $status $out $err"
head -c "$out" "$d/out"
head -c "$err" "$d/err"`;

const HEADER = /^sandfleet (\d{1,3}) (\d{1,15}) (\d{1,15})\n/;
const LONGEST_HEADER = 64;

export function lostOutput(what: string): InfrastructureError {
  return new InfrastructureError({
    message: `the command ran, but its output ${what}`,
    fix: "Run `sandfleet verify` to check the S3 endpoint and the guest's role, and check the guest's free disk space.",
  });
}

/** Passes on both streams, and returns the command's status. */
export async function splitOutput(source: AsyncIterable<Buffer>, stdout: Writable, stderr: Writable): Promise<number> {
  let status: number | undefined;
  let start = Buffer.alloc(0);
  const sinks = [stdout, stderr].map((stream) => ({ stream, left: 0 }));
  for await (let chunk of source) {
    if (status === undefined) {
      start = Buffer.concat([start, chunk]);
      const header = HEADER.exec(start.toString("latin1", 0, LONGEST_HEADER));
      if (!header && start.length < LONGEST_HEADER) continue;
      if (!header) throw lostOutput("is not in the expected form");
      status = Number(header[1]);
      for (const [index, sink] of sinks.entries()) sink.left = Number(header[index + 2]);
      chunk = start.subarray(header[0].length);
    }
    for (const sink of sinks) {
      const own = chunk.subarray(0, sink.left);
      chunk = chunk.subarray(own.length);
      sink.left -= own.length;
      if (own.length > 0 && !sink.stream.write(own)) await once(sink.stream, "drain");
    }
  }
  if (status === undefined || sinks.some(({ left }) => left > 0)) throw lostOutput("was cut short");
  return status;
}
