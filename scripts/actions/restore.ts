import { type RestoreOptions, restore } from "../api/index.js";
import { type FormatOption, print } from "../output.js";

export default async function (saved: string, options: FormatOption & RestoreOptions): Promise<void> {
  const run = await restore(saved, options);
  print(options, await run.summary(), () => run.id);
}
