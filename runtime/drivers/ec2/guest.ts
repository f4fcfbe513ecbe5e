/** Commands in one instance. Their input, and output that is not short, go by way of S3. */
import { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { shellWord } from "../../../core/shell.js";
import type { ExecOptions } from "../../contract/driver.js";
import { GuestFiles } from "../shared/guest-files.js";
import type { Bucket } from "./bucket.js";
import type { Cloud } from "./cloud.js";
import { PRINT_REPORT, parseReport, splitOutput } from "./output.js";
import { invoke } from "./run-command.js";
import { CURL, fetchSpool, NEW_FOLDER } from "./spool.js";

/** SSM takes about 64 KB for a whole request, and the script is sent as base64. */
const LONGEST_INLINE_SCRIPT = 32_000;
/** An input that ends within this time with nothing in it is taken for /dev/null. */
const EMPTY_INPUT_MS = 100;

/** The same bytes, unless there are none. */
async function unlessEmpty(stdin: Readable): Promise<Readable | undefined> {
  const rest: AsyncIterator<Buffer> = stdin[Symbol.asyncIterator]();
  const first = rest.next();
  if ((await Promise.race([first, sleep(EMPTY_INPUT_MS, undefined)]))?.done) return undefined;
  async function* all(): AsyncGenerator<Buffer> {
    for (let next = await first; !next.done; next = await rest.next()) yield next.value;
  }
  return Readable.from(all(), { objectMode: false });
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
  private async feed(input: Readable, folder: string, fail: (error: unknown) => void): Promise<string> {
    const { bucket } = this;
    const dataKey = `${folder}/input`;
    const stateKey = `${folder}/state`;
    await bucket.put(stateKey, "waiting");
    bucket
      .putStream(dataKey, input)
      .then(() => bucket.put(stateKey, "whole"))
      .catch(fail);
    const dataUrl = shellWord(await bucket.urlToGet(dataKey));
    const stateUrl = shellWord(await bucket.urlToGet(stateKey));
    return `mkfifo "$d/in"
(
  while state=$(${CURL} ${stateUrl}) && [ "$state" = waiting ]; do sleep 0.5; done
  if [ "$state" = whole ] && ${CURL} --output "$d/input" ${dataUrl}; then cat "$d/input"; else touch "$d/lost"; fi
) >"$d/in" 2>"$d/feed" &
feeder=$!`;
  }

  /** Returns the line that fetches the script into `$d/script`. */
  private async deliver(script: string, folder: string): Promise<string> {
    await this.bucket.put(`${folder}/script`, script);
    return `${CURL} --output "$d/script" ${shellWord(await this.bucket.urlToGet(`${folder}/script`))} || exit`;
  }

  /** Runs a script of sh as root, with a folder of its own in `$d`. Its output arrives when it has ended. */
  async run(script: string, { stdin, stdout, stderr, signal }: ExecOptions): Promise<number> {
    const folder = this.bucket.newFolder();
    const input = stdin && (await unlessEmpty(stdin));
    const isLong = Buffer.byteLength(script) > LONGEST_INLINE_SCRIPT;
    const feeding = new AbortController();
    try {
      const whole = `d=$(${NEW_FOLDER}) || exit
trap 'rm -rf "$d"' EXIT
${isLong ? await this.deliver(script, folder) : ""}
${input ? await this.feed(input, folder, (error) => feeding.abort(error)) : ': >"$d/in"'}
(
${isLong ? '. "$d/script"' : script}
) <"$d/in" >"$d/out" 2>"$d/err"
status=$?
if [ -e "$d/lost" ]; then echo "its input could not be fetched: $(cat "$d/feed")" >&2; exit 1; fi
[ -z "$feeder" ] || kill "$feeder" 2>/dev/null
${PRINT_REPORT}`;
      const either = AbortSignal.any([feeding.signal, ...(signal ? [signal] : [])]);
      const printed = await invoke(this.cloud, this.id, whole, { signal: either });
      const { status, stdoutBytes, stderrBytes, content } = parseReport(printed);
      await splitOutput(Buffer.isBuffer(content) ? [content] : fetchSpool(this, content, signal), [
        { stream: stdout, bytes: stdoutBytes },
        { stream: stderr, bytes: stderrBytes },
      ]);
      return status;
    } finally {
      if (input || isLong) await this.bucket.discard(folder);
    }
  }
}
