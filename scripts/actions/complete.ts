import type { Command, Option } from "commander";
import { readRecords } from "../../runtime/runs/run-record.js";

interface Position {
  command: Command;
  /** How many of its arguments are already there. */
  given: number;
  /** The option whose value comes next. */
  option?: Option;
}

function positionAfter(words: string[], program: Command): Position {
  let position: Position = { command: program, given: 0 };
  for (const word of words) {
    const { command, given } = position;
    const inner = given === 0 ? command.commands.find((candidate) => candidate.name() === word) : undefined;
    const option = command.options.find(({ long }) => long === word);
    if (position.option) position = { command, given };
    else if (inner) position = { command: inner, given: 0 };
    else if (word.startsWith("-")) position = { command, given, option: option?.required ? option : undefined };
    else position = { command, given: given + 1 };
  }
  return position;
}

/** From this machine's records alone: pressing Tab must not wait for a daemon. */
function runIds(): string[] {
  return readRecords([]).map(({ ownership }) => ownership.run);
}

function offersAt({ command, given, option }: Position, typed: string): readonly string[] {
  if (option) return option.argChoices ?? [];
  const help = command.createHelp();
  if (typed.startsWith("-")) return help.visibleOptions(command).flatMap(({ long }) => long ?? []);
  const inner = given === 0 ? help.visibleCommands(command).map((one) => one.name()) : [];
  // A command's first subcommand, such as `snapshot take`, may be left out.
  const argument = (command.commands[0] ?? command).registeredArguments[given];
  const isRun = command.parent !== null && argument?.name() === "run";
  return [...inner, ...(isRun ? runIds() : command.commands.length > 0 ? [] : (argument?.argChoices ?? []))];
}

export default async function (words: string[], _options: object, command: Command): Promise<void> {
  const earlier = words.slice(0, -1);
  const typed = words.at(-1) ?? "";
  // What follows a -- is the sandbox's command.
  if (earlier.includes("--") || !command.parent) return;
  const offers = offersAt(positionAfter(earlier, command.parent), typed);
  for (const offer of offers.filter((candidate) => candidate.startsWith(typed))) process.stdout.write(`${offer}\n`);
}
