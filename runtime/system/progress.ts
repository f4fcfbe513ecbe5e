import yoctoSpinner, { type Spinner } from "yocto-spinner";
import { printable, printableLines } from "../../core/printable.js";

/** Tells the user on stderr what is going on: live on a terminal, as plain lines in a pipe. */
export class Progress {
  /** Takes the lines in place of stderr, while something else draws on the terminal. */
  divert?: (text: string) => void;
  private spinner?: Spinner;
  private readonly isLive = Boolean(process.stderr.isTTY) && !process.env.NO_COLOR && process.env.TERM !== "dumb";

  /** Runs one step. `count` shows how far it is; in a pipe that is at most one line in five seconds. */
  async step<Result>(
    title: string,
    work: (count: (done: number, of: number) => void) => Promise<Result>,
  ): Promise<Result> {
    let said = Date.now();
    const count = (done: number, of: number): void => {
      const text = printable(`${title} (${done}/${of})`);
      if (this.spinner) this.spinner.text = text;
      else if (Date.now() - said > 5000) {
        said = Date.now();
        this.say(text);
      }
    };
    if (!this.isLive || this.spinner) {
      this.say(title);
      return work(count);
    }
    // The spinner's own signal handling would end the process before the snapshot.
    const spinner = yoctoSpinner({ text: printable(title), stream: process.stderr, handleSignals: false }).start();
    this.spinner = spinner;
    try {
      const result = await work(count);
      spinner.success(printable(title));
      return result;
    } catch (error) {
      spinner.error(printable(title));
      throw error;
    } finally {
      this.spinner = undefined;
    }
  }

  say(text: string): void {
    this.spinner?.clear();
    if (this.divert) this.divert(printableLines(text));
    else process.stderr.write(`${printableLines(text)}\n`);
  }
}

export const progress = new Progress();
