/** The types that programs rely on, one fact a line, read with the compiler. Making a type wider only adds lines. */
import { readdirSync } from "node:fs";
import { basename, join } from "node:path";
import ts from "typescript";

const DEEPEST = 7;

export const isInternal = (signature: ts.Signature) => signature.getJsDocTags().some(({ name }) => name === "internal");

class Describer {
  readonly checker: ts.TypeChecker;
  /** Exported types are described once, under their own name. */
  readonly exported = new Map<ts.Symbol, string>();

  constructor(readonly program: ts.Program) {
    this.checker = program.getTypeChecker();
  }

  private isOurs(symbol?: ts.Symbol) {
    return symbol?.declarations?.some((node) => !node.getSourceFile().fileName.includes("/node_modules/"));
  }

  *signature(path: string, signature: ts.Signature, within: ts.Type[]): Generator<string> {
    for (const [index, parameter] of signature.parameters.entries())
      yield* this.type(`${path}(${index})`, this.checker.getTypeOfSymbol(parameter), within);
    yield `${path} needs ${signature.minArgumentCount} arguments`;
  }

  /** `within` holds the types that contain this one. */
  *type(path: string, type: ts.Type, within: ts.Type[] = []): Generator<string> {
    const { checker } = this;
    const name = this.exported.get(type.aliasSymbol) ?? this.exported.get(type.symbol);
    if (name && within.length > 0) return yield `${path} is ${name}`;
    if (within.includes(type) || within.length > DEEPEST) return;
    const inner = [...within, type];
    if (type.aliasSymbol?.name === "Output") {
      yield* this.type(`${path}<Output>`, type.aliasTypeArguments[0], inner);
    } else if (type.flags & ts.TypeFlags.BooleanLike) {
      yield `${path} is boolean`;
    } else if (type.isUnion()) {
      for (const member of type.types) yield* this.type(path, member, inner);
    } else if (checker.isArrayType(type)) {
      yield* this.type(`${path}[]`, checker.getTypeArguments(type)[0], inner);
    } else if (!(type.flags & (ts.TypeFlags.Object | ts.TypeFlags.Intersection))) {
      yield `${path} is ${checker.typeToString(type)}`;
    } else if (type.symbol?.flags & (ts.SymbolFlags.Interface | ts.SymbolFlags.Class) && !this.isOurs(type.symbol)) {
      yield `${path} is ${type.symbol.name}`;
    } else {
      for (const signature of type.getCallSignatures()) {
        yield* this.signature(path, signature, inner);
        yield* this.type(`${path}()`, signature.getReturnType(), inner);
      }
      for (const signature of type.getConstructSignatures().filter((one) => !isInternal(one)))
        yield* this.signature(`new ${path}`, signature, inner);
      for (const { type: value } of checker.getIndexInfosOfType(type)) yield* this.type(`${path}.*`, value, inner);
      for (const property of type.getProperties()) {
        const node = property.declarations?.[0];
        const isHidden = node && ts.getCombinedModifierFlags(node) & ts.ModifierFlags.NonPublicAccessibilityModifier;
        const isInherited = node && ts.isClassLike(node.parent) && !this.isOurs(property);
        if (isHidden || isInherited || property.name === "prototype" || property.name.startsWith("__@")) continue;
        yield* this.type(`${path}.${property.name}`, checker.getTypeOfSymbol(property), inner);
      }
    }
  }

  exportsOf(file: string) {
    const module = this.checker.getSymbolAtLocation(this.program.getSourceFile(file));
    return this.checker.getExportsOfModule(module).map((symbol) => ({
      name: symbol.name,
      symbol: symbol.flags & ts.SymbolFlags.Alias ? this.checker.getAliasedSymbol(symbol) : symbol,
    }));
  }

  *symbol(path: string, symbol: ts.Symbol): Generator<string> {
    const { checker } = this;
    if (symbol.flags & ts.SymbolFlags.Value) yield* this.type(path, checker.getTypeOfSymbol(symbol));
    if (symbol.flags & ts.SymbolFlags.Type) yield* this.type(path, checker.getDeclaredTypeOfSymbol(symbol));
  }

  /** The type of the second argument of each `print(options, json, text)` below a node. */
  *printed(path: string, node: ts.Node): Generator<string> {
    if (ts.isCallExpression(node) && node.expression.getText() === "print")
      yield* this.type(path, this.checker.getTypeAtLocation(node.arguments[1]));
    for (const child of node.getChildren()) yield* this.printed(path, child);
  }
}

export function describerOf(root: string, files: string[]) {
  const { config } = ts.readConfigFile(join(root, "tsconfig.json"), ts.sys.readFile);
  return new Describer(ts.createProgram(files, ts.parseJsonConfigFileContent(config, ts.sys, root).options));
}

/** The arguments and members of what the entry points export, the JSON that commands print, and the manifest's fields. */
export function typeLines(root: string, entries: string[]): string[] {
  const actions = readdirSync(join(root, "scripts/actions")).map((name) => join(root, "scripts/actions", name));
  const manifest = join(root, "runtime/evidence/manifest.ts");
  const describer = describerOf(root, [...entries, ...actions, manifest]);

  const json = [
    ...actions.flatMap((file) => [...describer.printed(basename(file, ".ts"), describer.program.getSourceFile(file))]),
    ...describer.symbol("manifest.json", describer.exportsOf(manifest).find(({ name }) => name === "Manifest").symbol),
  ];
  const exports = entries.flatMap((file) => describer.exportsOf(file));
  for (const { name, symbol } of exports) if (symbol.flags & ts.SymbolFlags.Type) describer.exported.set(symbol, name);
  return [
    // A field that may be absent can become one that is always there.
    ...json.filter((line) => !line.endsWith(" is undefined")).map((line) => `json ${line}`),
    ...exports.flatMap(({ name, symbol }) => [...describer.symbol(name, symbol)]).map((line) => `type ${line}`),
  ];
}

/** The arguments that `current` requires in objects that `recorded` already had, which old programs would not pass. */
export function newlyRequired(recorded: string[], current: string[]): string[] {
  const pathOf = (line: string) => line.replace(/ (is|needs) .*/, "");
  const parentOf = (path: string) => path.replace(/\.[^.]*$/, "");
  const known = new Set(recorded.map(pathOf));
  const objects = new Set([...known].map(parentOf));
  const optional = new Set(current.filter((line) => line.endsWith(" is undefined")).map(pathOf));
  const isArgument = (path: string) => /^type (\w+Args\.|.*\(\d+\)\.)/.test(path) && /\.\w+$/.test(path);
  return [...new Set(current.map(pathOf))].filter(
    (path) =>
      isArgument(path) && objects.has(parentOf(path)) && !known.has(path) && !objects.has(path) && !optional.has(path),
  );
}
