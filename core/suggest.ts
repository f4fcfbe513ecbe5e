const fold = (word: string): string => word.toLowerCase().replace(/[_-]/g, "");

function editDistance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, index) => index);
  for (const [i, left] of [...a].entries()) {
    const next = [i + 1];
    for (const [j, right] of [...b].entries()) {
      next.push(Math.min((row[j] ?? 0) + Number(left !== right), (row[j + 1] ?? 0) + 1, (next[j] ?? 0) + 1));
    }
    row = next;
  }
  return row.at(-1) ?? 0;
}

/** The choice that a misspelt word most likely stands for. */
export function closest(word: string, choices: readonly string[]): string | undefined {
  if (word.length > 100) return undefined;
  return choices
    .map((choice) => ({ choice, distance: editDistance(fold(word), fold(choice)) }))
    .filter(({ distance }) => distance <= Math.min(2, word.length / 2))
    .sort((a, b) => a.distance - b.distance)[0]?.choice;
}
