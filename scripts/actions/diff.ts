import { diff, diffMarkdown, diffText } from "../../review/diff.js";
import { type FormatOption, print } from "../output.js";

export default async function (oldFile: string, newFile: string, options: FormatOption): Promise<void> {
  const changes = await diff(oldFile, newFile);
  print(options, changes, () => (options.format === "markdown" ? diffMarkdown : diffText)(changes));
  process.exitCode = Number(changes.wider.length > 0);
}
