import { printable } from "../../core/printable.js";
import { approve } from "../../review/approve.js";
import { type Explanation, explanationText } from "../../review/explain.js";
import { type FormatOption, print } from "../output.js";

export default async function (file: string, options: FormatOption & { key: string; expires?: string }): Promise<void> {
  const show = (boundary: Explanation): void => {
    if (options.format !== "json") print(options, boundary, () => `${explanationText(boundary)}\n`);
  };
  const approved = await approve(file, { key: options.key, expires: options.expires, show });
  print(options, approved, () => printable(`Wrote ${approved.file}, which holds until ${approved.expires}.`));
}
