import { chmodSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { createProgram } from "../../scripts/program.js";
import { CLI, ROOT, sandfleet, scratch } from "../support/cli.js";

function helpOf(command) {
  let text = "";
  command.configureOutput({ writeOut: (part: string) => (text += part) }).outputHelp();
  return text;
}

test("the help groups every command by job, and explains profiles and statuses", () => {
  const help = helpOf(createProgram());
  expect(help).not.toContain("Commands:");
  expect(help).toMatch(
    /Before a run.*check.*Start and end a run:\n +run .*While it lives.*N1 listed names.*Exit status/s,
  );
});

test("every example in the help names a command and flags that exist", () => {
  const program = createProgram();
  const lines = [program, ...program.commands].flatMap((command) => helpOf(command).match(/^ {2}sandfleet .*/gm) ?? []);
  expect(lines.length).toBeGreaterThan(20);
  const flagsOf = (command) => [...command.options.map(({ long }) => long), ...command.commands.flatMap(flagsOf)];
  for (const line of lines) {
    const [, name, ...words] = line
      .replace(/ -- .*/, "")
      .trim()
      .split(" ");
    const flags = flagsOf(program.commands.find((command) => command.name() === name));
    expect(flags, line).toEqual(expect.arrayContaining(words.filter((word) => word.startsWith("--"))));
  }
});

test("bash completes commands, options, their values and run ids, and leaves the rest to file names", async () => {
  const bin = scratch({ sandfleet: `#!/bin/sh\nexec "${process.execPath}" "${CLI}" "$@"\n` });
  chmodSync(join(bin, "sandfleet"), 0o755);
  const record = (await import(join(ROOT, "test/fixtures/stored-1/record.json"))).default;
  const env = {
    PATH: `${bin}:${process.env.PATH}`,
    SANDFLEET_HOME: scratch({ [`records/${record.ownership.run}.json`]: record }),
  };
  const script = `${(await sandfleet(["completion", "bash"])).stdout}
    offers() { COMP_WORDS=(sandfleet "$@"); COMP_CWORD=$#; _sandfleet; echo "\${COMPREPLY[*]}"; }
    offers ch; offers check --pro; offers check a --format s; offers platform d; offers exec --service db ""
    offers check ""; offers exec a -- --s; echo end`;
  const { stdout } = await execa("bash", ["-c", script], { env });
  expect(stdout.split("\n")).toEqual(["check", "--profile", "sarif", "destroy", record.ownership.run, "", "", "end"]);
});
