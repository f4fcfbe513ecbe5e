/** Files and probes for the back ends whose only way into a service is to run a command there. */
import { posix } from "node:path";
import { PassThrough, Readable } from "node:stream";
import { InfrastructureError, InputError } from "../../../core/errors.js";
import { formatBytes, MIB } from "../../../core/quantities.js";
import { shellWord } from "../../../core/shell.js";
import type { ExecOptions } from "../../contract/driver.js";
import { Collector } from "../../system/collector.js";
import { paced } from "../../system/tar-streams.js";

/** Runs a script of sh in one service, and returns its status. */
export type RunScript = (script: string, options: ExecOptions) => Promise<number>;

const MOST_OUTPUT_BYTES = 64 * MIB;
const PATIENCE_MS = 120_000;

/** The folders in which EC2's and Proxmox's drivers spool a command's streams. An archive must not take itself in. */
const SPOOL_FOLDERS = [".sandfleet.????????", ".sandfleet-????????????????"];

/** GNU tar's status 1 means that a file changed while it was read. BusyBox's means any error. */
const ONLY_CHANGES =
  /^(.*(file changed as we read it|File removed before we read it|socket ignored|File shrank.*)\n)+$/;

/** As Docker does, every back end takes a relative path from the root, whatever the service's working folder. */
const absolute = (path: string): string => posix.resolve("/", path);

export interface OutputOptions {
  stdin?: Readable;
  /** @default two minutes, or no limit with `stdin`, which may be a copy of any size */
  signal?: AbortSignal;
}

export class GuestFiles {
  constructor(
    private readonly service: string,
    private readonly run: RunScript,
  ) {}

  private failure(what: string, cause: string): InfrastructureError {
    return new InfrastructureError({
      message: `could not ${what} in ${this.service}: ${cause}`,
      fix: "The image needs sh, tar and perl, with free disk space, and its user must be able to use the path.",
    });
  }

  private failedWith(what: string, status: number, stderr: Collector): InfrastructureError {
    return this.failure(what, stderr.text.trim().slice(-500) || `status ${status}`);
  }

  /** What a script prints. Throws unless it succeeds. `what` completes "could not". */
  async outputOf(what: string, script: string, { stdin, signal }: OutputOptions = {}): Promise<string> {
    const stdout = new Collector(MOST_OUTPUT_BYTES);
    const stderr = new Collector(MIB);
    const deadline = signal ?? (stdin ? undefined : AbortSignal.timeout(PATIENCE_MS));
    const status = await this.run(script, { stdin, stdout, stderr, signal: deadline });
    if (stdout.isCut) throw this.failure(what, `it printed more than ${formatBytes(MOST_OUTPUT_BYTES)}`);
    if (status !== 0) throw this.failedWith(what, status, stderr);
    return stdout.text;
  }

  async isDirectory(path: string): Promise<boolean> {
    const script = `[ ! -d ${shellWord(absolute(path))} ] || printf yes`;
    return (await this.outputOf("look for a directory", script)) === "yes";
  }

  /** Those of the paths that are there, if only as a link to nowhere. */
  async existing(paths: string[]): Promise<string[]> {
    const words = paths.map((path) => shellWord(absolute(path))).join(" ");
    const script = `for path in ${words}; do if [ -e "$path" ] || [ -L "$path" ]; then echo y; else echo n; fi; done`;
    const answers = (await this.outputOf("look for files", script)).split("\n");
    return paths.filter((_, index) => answers[index] !== "n");
  }

  async requireExisting(path: string): Promise<void> {
    if ((await this.existing([path])).length > 0) return;
    throw new InputError({ message: `${this.service} has no ${path}`, fix: "Check the path." });
  }

  async upload(directory: string, tar: Readable): Promise<void> {
    await this.outputOf("unpack the files", unpackScript("-", directory), { stdin: tar });
  }

  /** A tar stream of some of a directory's entries. It fails if tar does, or if the sandbox stalls it. */
  archive(directory: string, names: string[], gnuOptions: string[] = []): Readable {
    const stdout = new PassThrough();
    const stderr = new Collector(4 * MIB);
    const reader = new AbortController();
    stdout.on("close", () => reader.abort());
    this.run(packScript(directory, names, gnuOptions), { stdout, stderr, signal: reader.signal }).then(
      (status) => {
        const isWhole = status === 0 || (status === 1 && !stderr.isCut && ONLY_CHANGES.test(stderr.text));
        return isWhole ? stdout.end() : stdout.destroy(this.failedWith("pack the files", status, stderr));
      },
      (error: Error) => stdout.destroy(error),
    );
    return paced(stdout);
  }

  async download(path: string): Promise<Readable> {
    await this.requireExisting(path);
    const { dir, base } = posix.parse(absolute(path));
    return this.archive(dir, [base || "."]);
  }

  /** The program goes in as input, since the sandbox could read arguments from its process list. */
  runProbe(perl: string, signal: AbortSignal): Promise<string> {
    return this.outputOf("run the probe", "exec perl", { stdin: Readable.from([Buffer.from(perl)]), signal });
  }
}

/** A line of sh that prints a tar file. `gnuOptions` go through a variable, so that BusyBox passes over them. */
export function packScript(directory: string, names: string[], gnuOptions: string[] = []): string {
  const options = ["--no-unquote", ...SPOOL_FOLDERS.map((name) => `--exclude=${name}`), ...gnuOptions].join(" ");
  const words = [shellWord(directory), "--", ...names.map(shellWord)].join(" ");
  return `LC_ALL=C TAR_OPTIONS=${shellWord(options)} tar -c -f - -C ${words}`;
}

/** A line of sh that unpacks `file`, which is a word of sh, as the user who runs it. */
export function unpackScript(file: string, directory: string): string {
  return `cd -- ${shellWord(absolute(directory))} && tar -x -o -f ${file}`;
}
