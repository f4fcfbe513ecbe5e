import { writeFileSync } from "node:fs";
import type { Command } from "commander";
import { InputError, messageOf } from "../../core/errors.js";
import { print } from "../output.js";

/** The commands that need no daemon, account or Pulumi CLI. Each loads its code only when it runs. */
export function addReviewCommands(program: Command): void {
  program
    .command("plan")
    .description("print the resources that an environment would create, as Pulumi preview JSON")
    .argument("<env>", "an environment file")
    .option("--platform", "include the platform stack")
    .option("--out <file>", "write to a file")
    .option("--format <format>", "always json")
    .action(async (file: string, options: { platform?: boolean; out?: string }) => {
      const { planFile } = await import("../../runtime/review/plan.js");
      const preview = await planFile(file, options);
      if (options.out === undefined) return print({ format: "json" }, preview, String);
      try {
        writeFileSync(options.out, `${JSON.stringify(preview, null, 2)}\n`);
      } catch (error) {
        throw new InputError({
          file: options.out,
          message: messageOf(error),
          fix: "Choose a file that can be written.",
        });
      }
    });
}
