import { printable } from "../../core/printable.js";

/** Markup that is safe to put into a page. Only `html` makes it, so anything else is escaped. */
export class Markup {
  constructor(readonly source: string) {}
}

export type Content = Markup | string | number | false | undefined | readonly Content[];

function render(content: Content): string {
  if (content instanceof Markup) return content.source;
  if (Array.isArray(content)) return content.map(render).join("");
  if (content === undefined || content === false) return "";
  return printable(String(content)).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

export function html(parts: TemplateStringsArray, ...contents: Content[]): Markup {
  return new Markup(parts.map((part, index) => part + render(contents[index])).join(""));
}

/** A page stays readable however many names or files a sandbox made up. */
export const MOST_ROWS = 200;

export function table(headings: string[], rows: Content[][], restIsIn: string): Markup {
  const body = rows.slice(0, MOST_ROWS).map((row) => html`<tr>${row.map((cell) => html`<td>${cell}</td>`)}</tr>`);
  const rest =
    rows.length > MOST_ROWS && html`<p class="quiet">${rows.length - MOST_ROWS} more are in ${restIsIn}.</p>`;
  return html`<table><thead><tr>${headings.map((heading) => html`<th>${heading}</th>`)}</tr></thead><tbody>${body}</tbody></table>${rest}`;
}

export function list(items: readonly Content[]): Markup {
  return html`<ul>${items.map((item) => html`<li>${item}</li>`)}</ul>`;
}

/** `tone` is one of the probe statuses, which the style sheet gives colours. */
export function badge(tone: string, text: string = tone): Markup {
  return html`<span class="badge ${tone}">${text}</span>`;
}
