import { printable } from "../core/printable.js";

/** Users' text as one line of Markdown that shows as it was written: no link, image, HTML, mention or table cell. */
export function plainMarkdown(text: string): string {
  return printable(text)
    .replace(/[\\`*_[\]<>|~&#$!]/g, "\\$&")
    .replace(/^(\s*\d*)([-+.)=])/, "$1\\$2")
    .replace(/:(?=\/\/)|(?<=\bwww)\./gi, "\\$&")
    .replaceAll("@", "@<!-- -->");
}
