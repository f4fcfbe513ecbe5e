/** The list that a compose file keeps for Inspect's Kubernetes provider. */
import { child, itemsOf, type Node, refuse, textOf } from "./node.js";

export const DOMAINS_EXTENSION = "x-inspect_k8s_sandbox";

function entryOf(node: Node): string {
  const secret = node.from?.secret[0];
  return secret ? refuse(node, `takes the secret ${secret}`, "Write the name itself.") : textOf(node);
}

/** Undefined if the file has no `allow_domains`. */
export function askedReach(root: Node): { domains: string[]; entities: string[] } | undefined {
  const domains = child(root, DOMAINS_EXTENSION, "allow_domains");
  const entities = child(root, DOMAINS_EXTENSION, "allow_entities");
  return domains && { domains: itemsOf(domains).map(entryOf), entities: itemsOf(entities).map(entryOf) };
}
