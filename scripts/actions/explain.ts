import { InputError } from "../../core/errors.js";
import { rejects } from "../../core/findings.js";
import { explain, explanationMarkdown, explanationText } from "../../review/explain.js";
import * as reference from "../../review/rule-reference.js";
import { type FormatOption, print } from "../output.js";

function explainRules(id: string | undefined, options: FormatOption): void {
  const isMarkdown = options.format === "markdown";
  if (id !== undefined) {
    const rule = reference.ruleEntry(id);
    print(options, rule, () => (isMarkdown ? reference.ruleMarkdown : reference.ruleText)(rule));
    return;
  }
  const rules = reference.ruleEntries();
  print(options, { rules }, () =>
    isMarkdown ? reference.referenceMarkdown(rules) : rules.map(reference.ruleText).join("\n\n"),
  );
}

export default async function (
  file: string | undefined,
  options: FormatOption & { rule?: string; rules?: boolean },
): Promise<void> {
  if ([file, options.rule, options.rules].filter((given) => given !== undefined).length !== 1) {
    throw new InputError({
      message: "explain takes one thing",
      fix: "Give an environment file, --rule ID or --rules.",
    });
  }
  if (file === undefined) return explainRules(options.rule, options);
  const page = await explain(file);
  print(options, page, () => (options.format === "markdown" ? explanationMarkdown : explanationText)(page));
  process.exitCode = Number(page.findings.some(rejects));
}
