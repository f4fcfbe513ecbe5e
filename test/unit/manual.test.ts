/** The manual's links lead somewhere, and its examples use what exists. */
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Command } from "commander";
import { expect, test } from "vitest";
import { createProgram } from "../../scripts/program.js";
import { ROOT } from "../support/cli.js";

const PAGES = ["README.md", ...readdirSync(join(ROOT, "docs")).map((name) => `docs/${name}`)].filter((name) =>
  name.endsWith(".md"),
);
const read = (page: string) => readFileSync(join(ROOT, page), "utf8");
const anchorsOf = (page: string) =>
  [...read(page).matchAll(/^#+ (.*)/gm)].map(([, title = ""]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

test("every link leads to a file, and to a heading of it", () => {
  const links = PAGES.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g)].map(([, file, anchor]) => ({
      page,
      target: file ? join(dirname(page), file) : page,
      anchor,
    })),
  );
  expect(links.length).toBeGreaterThan(40);
  const isBroken = ({ target, anchor }) =>
    !existsSync(join(ROOT, target)) || (anchor && !anchorsOf(target).includes(anchor));
  expect(links.filter(isBroken)).toEqual([]);
});

test("every command and flag in an example exists", () => {
  const program = createProgram();
  const examples = PAGES.flatMap((page) => {
    const blocks = [...read(page).matchAll(/```sh\n([^`]*)```/g)].map(([, block]) => block).join("");
    return [...blocks.matchAll(/(?:^|\(|&& )sandfleet ([^#\n]*)/gm), ...read(page).matchAll(/`sandfleet ([^`]*)`/g)];
  }).map(([, words = ""]) => words.replace(/ -- .*/, ""));
  expect(examples.length).toBeGreaterThan(40);

  const flagsOf = (command: Command): (string | undefined)[] => [
    ...command.options.map(({ long }) => long),
    ...command.commands.flatMap(flagsOf),
  ];
  const isWrong = (example: string) => {
    const command = program.commands.find((candidate) => candidate.name() === example.split(" ")[0]);
    return !command || (example.match(/--[a-z-]+/g) ?? []).some((flag) => !flagsOf(command).includes(flag));
  };
  expect(examples.filter(isWrong)).toEqual([]);
});
