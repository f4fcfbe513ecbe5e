import { eventLine, LiveView, watchRuns } from "../../runtime/life-cycle/watch.js";
import { progress } from "../../runtime/system/progress.js";
import { asJson, type FormatOption } from "../output.js";

export default async function (id: string | undefined, { format }: FormatOption): Promise<void> {
  const { stdout } = process;
  const over = new AbortController();
  // Ending by a signal in the middle of a read of the egress log could store its lines twice.
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => over.abort());
  stdout.once("error", () => over.abort());

  const view = format === "text" && stdout.isTTY && process.env.TERM !== "dumb" ? new LiveView(stdout) : undefined;
  if (view && process.stderr.isTTY) progress.divert = (text) => view.say(text);
  for await (const update of watchRuns(id, over.signal)) {
    if (view) view.show(update);
    else for (const event of update.events) stdout.write(`${format === "json" ? asJson(event) : eventLine(event)}\n`);
  }
  progress.divert = undefined;
}
