/** docs/api.md, from the declarations and comments of what the package exports. */
import ts from "typescript";
import { describerOf, isInternal } from "./api-types.js";

const oneLine = (text: string) => text.replace(/\s+/g, " ").trim();
const cell = (text: string) => oneLine(text).replaceAll("|", "\\|");

function meaningOf(symbol: ts.Symbol, checker: ts.TypeChecker) {
  const tags = symbol.getJsDocTags(checker).map(({ name, text }) => {
    const label = { default: "Default", example: "Example" }[name];
    return label ? `${label}: ${ts.displayPartsToString(text)}` : "";
  });
  return oneLine([ts.displayPartsToString(symbol.getDocumentationComment(checker)), ...tags].join(" "));
}

function isPublic(member: ts.Symbol, checker: ts.TypeChecker) {
  const node = member.declarations?.[0];
  const isHidden = node && ts.getCombinedModifierFlags(node) & ts.ModifierFlags.NonPublicAccessibilityModifier;
  const isMarked = member.getJsDocTags(checker).some(({ name }) => name === "internal");
  return node && !isHidden && !isMarked && !node.getSourceFile().fileName.includes("/node_modules/");
}

function memberTable(heading: string, type: ts.Type, checker: ts.TypeChecker) {
  const rows = type
    .getProperties()
    .filter((member) => isPublic(member, checker))
    .map((member) => {
      const node = member.declarations[0];
      const written = ts.isPropertySignature(node) || ts.isPropertyDeclaration(node) ? node.type?.getText() : undefined;
      const shape = written ?? checker.typeToString(checker.getTypeOfSymbol(member));
      const name = `${checker.symbolToString(member)}${member.flags & ts.SymbolFlags.Optional ? "?" : ""}`;
      return `| \`${name}\` | \`${cell(shape.replaceAll("pulumi.", ""))}\` | ${cell(meaningOf(member, checker))} |`;
    });
  return rows.length > 0 ? [[`| ${heading} | Type | Meaning |`, "|---|---|---|", ...rows].join("\n")] : [];
}

function sectionOf(name: string, symbol: ts.Symbol, checker: ts.TypeChecker): string[] {
  const head = [`### ${name}`, meaningOf(symbol, checker)].filter(Boolean);
  if (symbol.flags & (ts.SymbolFlags.Class | ts.SymbolFlags.Interface)) {
    const kind = symbol.flags & ts.SymbolFlags.Class ? "Member" : "Field";
    const [constructing] =
      symbol.flags & ts.SymbolFlags.Class ? checker.getTypeOfSymbol(symbol).getConstructSignatures() : [];
    const isConstructible =
      constructing?.declaration &&
      !isInternal(constructing) &&
      !(ts.getCombinedModifierFlags(constructing.declaration) & ts.ModifierFlags.Private);
    const parameters = isConstructible
      ? constructing.declaration.parameters.map(
          (node) =>
            `${node.name.getText().startsWith("{") ? "args" : node.name.getText()}${node.questionToken || node.initializer ? "?" : ""}: ${node.type?.getText().replace("pulumi.", "")}`,
        )
      : undefined;
    const call = parameters ? [`\`new ${name}(${oneLine(parameters.join(", "))})\``] : [];
    return [...head, ...call, ...memberTable(kind, checker.getDeclaredTypeOfSymbol(symbol), checker)];
  }
  const [node] = symbol.declarations;
  const shape = ts.isTypeAliasDeclaration(node)
    ? node.type.getText()
    : checker.typeToString(checker.getTypeOfSymbol(symbol));
  return [...head, `\`${oneLine(shape)}\``];
}

/** `entries` gives each entry point's source file, by the name under which it is imported. */
export function apiReference(root: string, entries: Record<string, string>): string {
  const describer = describerOf(root, Object.values(entries));
  const sections = Object.entries(entries).flatMap(([entry, file]) => [
    `## ${entry}`,
    ...describer
      .exportsOf(file)
      .sort((a, b) => a.name.localeCompare(b.name, "en"))
      .flatMap(({ name, symbol }) => sectionOf(name, symbol, describer.checker)),
  ]);
  const preface = `Generated from the source by \`npx vitest run --project package api -u\`. [Pulumi](pulumi.md) explains how the parts fit,
and \`examples/\` has a program for each back end. A \`Service\` has [the environment file's keys](environment-file.md).`;
  return `${["# API reference", preface, ...sections].join("\n\n")}\n`;
}
