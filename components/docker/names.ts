import { createHash } from "node:crypto";
import * as pulumi from "@pulumi/pulumi";

/**
 * A resource's name on the daemon. It is known at preview, so that the rules can follow references,
 * and differs between stacks, so that they can share a daemon.
 */
export function physicalName(name: string): string {
  const unique = createHash("sha256").update(`${pulumi.getProject()}/${pulumi.getStack()}/${name}`).digest("hex");
  const readable = name.replace(/[^\w.-]/g, "-").replace(/^[^a-zA-Z0-9]+/, "");
  return `${readable.slice(0, 50)}-${unique.slice(0, 10)}`;
}
