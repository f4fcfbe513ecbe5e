/** Commands in one instance, with their input and output by way of S3. */

import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { shellWord } from "../../../core/shell.js";
import type { ExecOptions } from "../../contract/driver.js";
import { eventually } from "../../system/poll.js";
import { GuestFiles } from "../shared/guest-files.js";
import type { Bucket } from "./bucket.js";
import type { Cloud } from "./cloud.js";
import { lostOutput, PRINT_OUTPUT, splitOutput } from "./output.js";
import { invoke } from "./run-command.js";

/** SSM takes about 64 KB for a whole request, and the script is sent as base64. */
const LONGEST_INLINE = 32_000;
export const CURL = "curl --fail --silent --show-error --retry 5 --noproxy '*'";
/** /tmp may be held in memory. */
export const NEW_FOLDER = "mktemp -d /var/tmp/.sandfleet.XXXXXXXX";

/** Whether the stream ends at once with nothing in it, as /dev/null does. */
async function isEmpty(first: Promise<IteratorResult<Buffer>>): Promise<boolean> {
  return (await Promise.race([first, sleep(100, undefined)]))?.done === true;
}

export class Guest {
  readonly files: GuestFiles;

  constructor(
    readonly cloud: Cloud,
    readonly bucket: Bucket,
    readonly id: string,
  ) {
    this.files = new GuestFiles(id, (script, options) => this.run(script, options));
  }

  /**
   * Returns the lines that feed the pipe `$d/in`. The command starts without waiting, since a caller's input may never
   * end; it gets the input once that is whole.
   */
  private async feed(stdin: Readable | undefined, folder: string, fail: (error: unknown) => void): Promise<string> {
    const iterator: AsyncIterator<Buffer> | undefined = stdin?.[Symbol.asyncIterator]();
    const first = iterator?.next();
    if (!iterator || !first || (await isEmpty(first))) return ': >"$d/in"';
    async function* all(rest: AsyncIterator<Buffer>, head: Promise<IteratorResult<Buffer>>): AsyncGenerator<Buffer> {
      for (let next = await head; !next.done; next = await rest.next()) yield next.value;
    }
    const [data, state] = [`${folder}/input`, `${folder}/state`];
    await this.bucket.put(state, "waiting");
    this.bucket
      .putStream(data, all(iterator, first))
      .then(() => this.bucket.put(state, "whole"))
      .catch(fail);
    const [dataUrl, stateUrl] = [
      shellWord(await this.bucket.url("GET", data)),
      shellWord(await this.bucket.url("GET", state)),
    ];
    return `mkfifo "$d/in"
(
  while state=$(${CURL} ${stateUrl}) && [ "$state" = waiting ]; do sleep 0.5; done
  if [ "$state" = whole ] && ${CURL} --output "$d/input" ${dataUrl}; then cat "$d/input"; else touch "$d/lost"; fi
) >"$d/in" 2>"$d/feed" &
feeder=$!`;
  }

  /** Runs a line of sh as root. Its output arrives when it has ended. */
  async run(line: string, { stdin, stdout, stderr, signal }: ExecOptions): Promise<number> {
    const { bucket, cloud, id } = this;
    const [prefix, transfer] = [bucket.newFolder("exec"), bucket.newFolder("transfer")];
    const input = new AbortController();
    try {
      let start = line;
      if (Buffer.byteLength(line) > LONGEST_INLINE) {
        await bucket.put(`${transfer}/line`, line);
        start = '. "$d/line"';
      }
      const script = `d=$(${NEW_FOLDER}) || exit
trap 'rm -rf "$d"' EXIT
${start === line ? "" : `${CURL} --output "$d/line" ${shellWord(await bucket.url("GET", `${transfer}/line`))} || exit`}
${await this.feed(stdin, transfer, (error) => input.abort(error))}
(
${start}
) <"$d/in" >"$d/out" 2>"$d/err"
status=$?
if [ -e "$d/lost" ]; then echo "its input could not be fetched: $(cat "$d/feed")" >&2; exit 1; fi
[ -z "$feeder" ] || kill "$feeder" 2>/dev/null
${PRINT_OUTPUT}`;
      const either = AbortSignal.any([input.signal, ...(signal ? [signal] : [])]);
      const { commandId } = await invoke(cloud, id, script, {
        output: { bucket: bucket.name, prefix },
        signal: either,
      });
      const key = `${prefix}/${commandId}/${id}/awsrunShellScript/0.awsrunShellScript/stdout`;
      let tries = 0;
      const output = await eventually({ what: "its output", seconds: 60, signal }, async () => {
        if (++tries > 10) throw lostOutput("never reached the run's bucket");
        return bucket.get(key);
      });
      return await splitOutput(output, stdout, stderr);
    } finally {
      await bucket.discard(prefix, transfer);
    }
  }
}
