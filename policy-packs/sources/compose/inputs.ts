import { isUnderstood, type KeyDecisions } from "../../../core/compose/keys.js";
import { descendants, flagOf, itemsOf, type Node, settingsOf, textOf } from "../../../core/compose/node.js";
import { credentialIn } from "../../../core/secrets.js";
import { type Resource, UNKNOWN, type Unknown } from "../../graph.js";

/**
 * A file with variables is read twice. With `defaults`, an open variable has the value that it has if nobody sets it,
 * which shows what is wrong already. With `open`, it is unknown, which shows what could be made wrong.
 */
export type Reading = "defaults" | "open";

export interface Origin {
  node: Node;
  /** The key, as its author knows it. */
  path: string;
}

/** One resource's inputs under the provider's names, each remembering where it was written. */
export class Inputs {
  readonly props: Record<string, unknown> = {};
  private readonly origins = new Map<string, Origin>();
  private readonly secretPaths: string[] = [];

  constructor(
    private readonly reading: Reading,
    private readonly owner: Origin,
  ) {}

  isUnknown({ from }: Node): boolean {
    if (from === undefined) return false;
    // A secret's value must not be quoted in a finding.
    return from.secret.length > 0 || from.blank.length > 0 || (from.open.length > 0 && this.reading === "open");
  }

  text(node: Node | undefined): string | undefined | Unknown {
    return node && (this.isUnknown(node) ? UNKNOWN : textOf(node));
  }

  flag(node: Node | undefined): boolean | undefined | Unknown {
    const isBlank = node?.value === "" && Boolean(node.from?.open.length);
    return node && (this.isUnknown(node) || isBlank ? UNKNOWN : flagOf(node));
  }

  set(input: string, origin: Origin, value: unknown): void {
    const [top = "", below] = input.split(".");
    if (below === undefined) this.props[top] = value;
    else this.props[top] = { ...(this.props[top] as object), [below]: value };
    this.origins.set(input, origin);
  }

  /** Adds an item to a list input, and returns its path. */
  push(input: string, origin: Origin, value: unknown): string {
    const [top = "", below] = input.split(".");
    const existing = below === undefined ? this.props[top] : Reflect.get(this.props[top] ?? {}, below);
    const list: unknown[] = existing ?? [];
    if (!existing) this.set(input, origin, list);
    const path = `${input}.${list.push(value) - 1}`;
    this.origins.set(path, origin);
    return path;
  }

  pushEach(input: string, { node, path }: Origin, read: (item: Node) => unknown = (item) => this.text(item)): void {
    for (const [index, item] of itemsOf(node).entries()) {
      this.push(input, { node: item, path: `${path}.${index}` }, read(item));
    }
  }

  pushSecret(input: string, origin: Origin): void {
    this.secretPaths.push(this.push(input, origin, UNKNOWN));
  }

  /** Text that matters only if it holds a credential, so an ordinary variable in it does not block. */
  pushContent(input: string, origin: Origin, label = ""): void {
    for (const node of descendants(origin.node)) {
      if (typeof node.value === "object" && node.value !== null) continue;
      const text = label + textOf(node);
      // A variable that chooses another variable's name can choose a secret one.
      const mayBeSecret = node.from?.secret.length || label.includes("${");
      if (mayBeSecret && !credentialIn(text)) this.pushSecret(input, { ...origin, node });
      else this.push(input, { ...origin, node }, text);
    }
  }

  /** Keys that no rule understands become inputs that no rule understands. The prefix keeps them from posing as one. */
  passOnStrangers(node: Node | undefined, keys: KeyDecisions, prefix = ""): void {
    for (const [key, field] of settingsOf(node).filter(([name]) => !isUnderstood(keys, name))) {
      const isEmpty = typeof field.value === "object" && descendants(field).length === 1;
      const input = `compose:${prefix}${key}`.replaceAll(".", "/");
      if (!isEmpty || !keys.unproven.includes(key)) this.set(input, { node: field, path: prefix + key }, true);
    }
  }

  originOf(input: string): Origin {
    const cut = input.lastIndexOf(".");
    return this.origins.get(input) ?? (cut < 0 ? this.owner : this.originOf(input.slice(0, cut)));
  }

  resource(type: string, name: string, id: string): Resource {
    const locate: Resource["locate"] = (input) => {
      const { node, path } = this.originOf(input);
      return { file: node.at.file, line: node.at.line, path: path || (COMPOSE_NAMES[input] ?? input) };
    };
    return { urn: `${type}::${id}`, type, name, id, props: this.props, secretPaths: this.secretPaths, locate };
  }
}

/** Compose's names for the inputs that a rule can miss. */
const COMPOSE_NAMES: Readonly<Record<string, string>> = {
  "capabilities.drops": "cap_drop",
  memory: "mem_limit",
  options: "driver_opts",
  readOnly: "read_only",
  securityOpts: "security_opt",
};
