import { itemsOf, type Node, refuse, textOf } from "./node.js";

/** A command's words. Compose splits a string at white space, minding quotes, and runs no shell. */
export function wordsOf(node: Node): string[] {
  if (typeof node.value === "object") return itemsOf(node).map(textOf);
  const text = textOf(node);
  const words: string[] = [];
  let word: string | undefined;
  let quote: string | undefined;
  for (let index = 0; index < text.length; index++) {
    const character = text.charAt(index);
    if (character === "\\" && quote !== "'") word = (word ?? "") + text.charAt(++index);
    else if (character === quote) quote = undefined;
    else if (quote) word += character;
    else if (character === '"' || character === "'") [quote, word] = [character, word ?? ""];
    else if (/[;&|<>()`]/.test(character)) {
      const cause = `has \`${character}\` outside quotes, but Compose runs no shell and would cut or refuse the command`;
      refuse(node, cause, 'Write [sh, -c, "…"].');
    } else if (!/[ \t\r\n]/.test(character)) word = (word ?? "") + character;
    else if (word !== undefined) {
      words.push(word);
      word = undefined;
    }
  }
  if (quote) refuse(node, "has a quote that does not end", "Close the quote, or write the command as a list.");
  return word === undefined ? words : [...words, word];
}
