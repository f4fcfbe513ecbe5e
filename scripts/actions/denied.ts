import { currentEgress, denialText, summarizeDenials } from "../../runtime/evidence/egress.js";
import { openRun } from "../../runtime/runs/find-runs.js";
import { type FormatOption, print } from "../output.js";

export default async function (id: string, options: FormatOption): Promise<void> {
  const run = await openRun(id);
  const { network } = run.record.environment.profile;
  const summary = summarizeDenials(await currentEgress(run));
  const noList = `${id} is ${network}; only N1 has a list of names, and a log. No attempt on an address was recorded.`;
  const text = (): string => (network === "N1" || summary.denied.length > 0 ? denialText(summary) : noList);
  print(options, { run: id, network, ...summary }, text);
}
