import { up } from "../api/index.js";
import { type FormatOption, print } from "../output.js";

export default async function (file: string, options: FormatOption & { out?: string }): Promise<void> {
  const run = await up(file, { out: options.out });
  print(options, await run.summary(), () => run.id);
}
