/**
 * A command's output never goes through the SSM agent as it is. The agent copies it one byte at a time, and drops a reply
 * whose JSON is above 120,000 bytes, which binary output soon is; SSM then never hears that the command ended. So the
 * script prints the status and both lengths, and then either a little base64 or where the streams wait to be fetched.
 */
import { once } from "node:events";
import type { Writable } from "node:stream";
import { InfrastructureError } from "../../../core/errors.js";
import { parseSpool, type Spool, spoolScript } from "./spool.js";

/** As base64 and with the header, this fits in the 24,000 characters that SSM returns. */
export const MOST_INLINE_BYTES = 16_000;

/** Ends a script that has `$status`, and the files `out` and `err` in the folder `$d`. Others may still be writing there. */
export const PRINT_REPORT = `out=$(wc -c <"$d/out") && err=$(wc -c <"$d/err") || exit
both() { head -c "$out" "$d/out" && head -c "$err" "$d/err"; }
echo "sandfleet $status $out $err"
if [ $((out + err)) -le ${MOST_INLINE_BYTES} ]; then both | base64 -w0; else ${spoolScript("both")}; fi`;

const HEADER = /^sandfleet (\d{1,3}) (\d{1,15}) (\d{1,15})$/;

export interface Report {
  status: number;
  stdoutBytes: number;
  stderrBytes: number;
  /** Both streams, one after the other. */
  content: Buffer | Spool;
}

function lostOutput(what: string): InfrastructureError {
  return new InfrastructureError({
    message: `the command ran, but its output ${what}`,
    fix: "Check the guest's free disk space in /var/tmp.",
  });
}

export function parseReport(printed: string): Report {
  const [header = "", body = ""] = printed.split("\n");
  const [status, stdoutBytes, stderrBytes] = HEADER.exec(header)?.slice(1).map(Number) ?? [];
  if (status === undefined || stdoutBytes === undefined || stderrBytes === undefined)
    throw lostOutput("is not in the expected form");
  const content = stdoutBytes + stderrBytes <= MOST_INLINE_BYTES ? Buffer.from(body, "base64") : parseSpool(body);
  if (!content) throw lostOutput("could not be kept");
  return { status, stdoutBytes, stderrBytes, content };
}

/** Gives each stream its part of the content. */
export async function splitOutput(
  content: Iterable<Buffer> | AsyncIterable<Buffer>,
  sinks: { stream: Writable; bytes: number }[],
): Promise<void> {
  const open = sinks.map(({ stream, bytes }) => ({ stream, bytesLeft: bytes }));
  for await (let chunk of content) {
    for (const sink of open) {
      const own = chunk.subarray(0, sink.bytesLeft);
      chunk = chunk.subarray(own.length);
      sink.bytesLeft -= own.length;
      if (own.length > 0 && !sink.stream.write(own)) await once(sink.stream, "drain");
    }
  }
  if (open.some(({ bytesLeft }) => bytesLeft > 0)) throw lostOutput("was cut short");
}
