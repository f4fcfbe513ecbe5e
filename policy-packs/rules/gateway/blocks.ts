import { isReviewed } from "../../reviewed/index.js";

export const NAME = "[a-z0-9_][a-z0-9_.-]*";
export const IPV4 = "[\\d.]+";

/** The pattern of a whole line that carries data, and what to do with its captures. */
export type Shape = [pattern: string, read?: (...captures: string[]) => unknown];

function lineReader(shapes: readonly Shape[]): (line: string) => boolean {
  const compiled = shapes.map(([pattern, read]) => ({ expression: new RegExp(`^ *${pattern}$`), read }));
  return (line) =>
    compiled.some(({ expression, read }) => {
      const match = expression.exec(line);
      if (match) read?.(...match.slice(1));
      return match !== null;
    });
}

/** Reads data lines wherever they stand, and says whether the other lines are a reviewed text of this name. */
export function readLines(text: string, name: string, shapes: readonly Shape[]): boolean {
  const isData = lineReader(shapes);
  const fixed = text.split("\n").filter((line) => !isData(line));
  return isReviewed(name, fixed.join("\n"));
}

/** As `readLines`, for a text whose order matters: a data line counts only directly under its `# heading`. */
export function readBlocks(text: string, name: string, shapesUnder: (heading: string) => readonly Shape[]): boolean {
  const fixed: string[] = [];
  let isData = lineReader([]);
  for (const line of text.split("\n")) {
    if (isData(line)) continue;
    fixed.push(line);
    const heading = /^ *# (.+)$/.exec(line)?.[1];
    isData = lineReader(heading === undefined ? [] : shapesUnder(heading));
  }
  return isReviewed(name, fixed.join("\n"));
}
