import { type Node, NodeError, refuse, settingsOf } from "./node.js";

export function cannotHonour(node: Node, fix = "Remove it."): never {
  return refuse(node, "cannot be honoured in a sandfleet sandbox", fix);
}

/** Refuses the settings of a mapping that are not among the given ones. */
export function onlyKeys(node: Node | undefined, keys: readonly string[], fix?: string): void {
  for (const [key, field] of settingsOf(node)) if (!keys.includes(key)) cannotHonour(field, fix);
}

/** Runs a step, and keeps its problems so that one message can hold them all. */
export function collecting(problems: NodeError[], step: () => void): void {
  try {
    step();
  } catch (error) {
    if (!(error instanceof NodeError)) throw error;
    problems.push(error);
  }
}
