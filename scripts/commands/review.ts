import { type Command, Option } from "commander";
import { InputError } from "../../core/errors.js";
import { rejects } from "../../core/findings.js";
import { printable } from "../../core/printable.js";
import type { InitOptions } from "../../review/init/index.js";
import { KINDS, type Kind } from "../../review/kinds.js";
import { type FormatOption, formatOption, print, reportFailure } from "../output.js";

interface CheckFlags extends FormatOption {
  profile?: string;
  allow?: string[];
  exceptions?: string;
  under?: string;
  kind?: Kind;
  skipForeign?: boolean;
  verbose?: boolean;
}

const allowOption = (): Option =>
  new Option("--allow <domain>", "a domain that N1 may reach; repeat it for more").argParser(
    (name: string, earlier: string[] = []) => [...earlier, name],
  );
const kindOption = (kinds: readonly Kind[]): Option =>
  new Option("--kind <kind>", "what the file is, where its name and keys leave that open").choices(kinds);

function addInit(program: Command): void {
  program
    .command("init")
    .description("write an environment file, from flags or from a task's own file")
    .option("--profile <profile>", "the ceiling (default: T0.H1.N2, or T0.H1.N1 with --allow)")
    .option("--name <name>", "the environment's name (default: the folder's)")
    .option("--image <image>", "the image of the default service, or of the services in --from that have none")
    .addOption(allowOption())
    .option("--backend <backend>", "for H3: ec2 or proxmox")
    .option("--from <file>", "a compose file, Dockerfile or Helm values file to tighten")
    .addOption(kindOption(["compose", "dockerfile", "helm-values"]))
    .option("--out <file>", "where to write; never over an existing file", "sandfleet.yaml")
    .addOption(formatOption())
    .action(async (options: InitOptions & FormatOption) => {
      const { init } = await import("../../review/init/index.js");
      const result = await init(options);
      const changes = result.changes.map(
        ({ file, line, message }) => `  - ${file ? `${file}:${line}: ` : ""}${message}`,
      );
      const lines = [`Wrote ${result.file} (${result.profile}).`, ...changes];
      print(options, result, () => lines.map(printable).join("\n"));
    });
}

function addCheck(program: Command): void {
  program
    .command("check")
    .description("judge environment, compose, Dockerfile, Helm values, Kubernetes and Pulumi files, offline")
    .argument("<path...>", "files, and folders to search")
    .option("--profile <profile>", "the ceiling, such as T0.H1.N2")
    .addOption(allowOption())
    .option("--exceptions <file>", "a file with a list of `exceptions`")
    .addOption(
      new Option("--under <env>", "say what `run <env> --harness` would do with each task's file").conflicts([
        "profile",
        "allow",
        "exceptions",
      ]),
    )
    .addOption(kindOption(KINDS))
    .option("--skip-foreign", "pass over named files of other kinds, as in a folder")
    .option("--verbose", "show all advice with its fixes, and the files that were skipped")
    .addOption(formatOption("sarif"))
    .action(async (paths: string[], flags: CheckFlags) => {
      const [{ check, exitStatusOf }, { parseLimits }, { reportText }] = await Promise.all([
        import("../../review/check.js"),
        import("../../review/options.js"),
        import("../../review/report-text.js"),
      ]);
      const report = await check(paths, {
        ...(await parseLimits(flags)),
        under: flags.under,
        kind: flags.kind,
        skipForeign: flags.skipForeign,
      });
      if (flags.format === "sarif") {
        const { sarifOf } = await import("../../review/sarif.js");
        print({ format: "json" }, sarifOf(report, program.version()), String);
      } else print(flags, report, () => reportText(report, flags.verbose));
      if (report.errors.length > 0) reportFailure(new InputError(report.errors));
      process.exitCode = exitStatusOf(report);
    });
}

async function explainRules(id: string | undefined, options: FormatOption): Promise<void> {
  const reference = await import("../../review/rule-reference.js");
  const isMarkdown = options.format === "markdown";
  if (id !== undefined) {
    const rule = reference.ruleEntry(id);
    return print(options, rule, () => (isMarkdown ? reference.ruleMarkdown : reference.ruleText)(rule));
  }
  const rules = reference.ruleEntries();
  print(options, { rules }, () =>
    isMarkdown ? reference.referenceMarkdown(rules) : rules.map(reference.ruleText).join("\n\n"),
  );
}

function addExplain(program: Command): void {
  program
    .command("explain")
    .description("show an environment's boundary on one page, or what a rule requires")
    .argument("[env]", "an environment file")
    .option("--rule <id>", "explain one rule")
    .option("--rules", "list every rule")
    .addOption(formatOption("markdown"))
    .action(async (file: string | undefined, options: FormatOption & { rule?: string; rules?: boolean }) => {
      if ([file, options.rule, options.rules].filter((given) => given !== undefined).length !== 1) {
        throw new InputError({
          message: "explain takes one thing",
          fix: "Give an environment file, --rule ID or --rules.",
        });
      }
      if (file === undefined) return explainRules(options.rule, options);
      const { explain, explanationMarkdown, explanationText } = await import("../../review/explain.js");
      const page = await explain(file);
      print(options, page, () => (options.format === "markdown" ? explanationMarkdown : explanationText)(page));
      process.exitCode = Number(page.findings.some(rejects));
    });
}

function addDiff(program: Command): void {
  program
    .command("diff")
    .description("show what got wider or narrower; the status is 1 if anything got wider")
    .argument("<old>", "any file that `check` reads")
    .argument("<new>", "its new version")
    .addOption(formatOption("markdown"))
    .action(async (oldFile: string, newFile: string, options: FormatOption) => {
      const { diff, diffMarkdown, diffText } = await import("../../review/diff.js");
      const changes = await diff(oldFile, newFile);
      print(options, changes, () => (options.format === "markdown" ? diffMarkdown : diffText)(changes));
      process.exitCode = Number(changes.wider.length > 0);
    });
}

function addPlan(program: Command): void {
  program
    .command("plan")
    .description("print the resources that an environment would create, as Pulumi preview JSON")
    .argument("<env>", "an environment file")
    .option("--platform", "include the platform stack")
    .option("--out <file>", "write to a file")
    .option("--format <format>", "always json")
    .action(async (file: string, options: { platform?: boolean; out?: string }) => {
      const { planFile } = await import("../../review/plan.js");
      const preview = await planFile(file, options);
      if (options.out === undefined) print({ format: "json" }, preview, String);
    });
}

/** The commands that need no daemon, account or Pulumi CLI. Each loads its code only when it runs. */
export function addReviewCommands(program: Command): void {
  for (const add of [addInit, addCheck, addPlan, addExplain, addDiff]) add(program);
}
