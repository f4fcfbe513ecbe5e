import { printable } from "../../core/printable.js";
import type { InitOptions } from "../../review/init/index.js";
import { init } from "../../review/init/index.js";
import { type FormatOption, print } from "../output.js";

export default async function (options: InitOptions & FormatOption): Promise<void> {
  const result = await init(options);
  const changes = result.changes.map(({ file, line, message }) => `  - ${file ? `${file}:${line}: ` : ""}${message}`);
  const lines = [`Wrote ${result.file} (${result.profile}).`, ...changes];
  print(options, result, () => lines.map(printable).join("\n"));
}
