import { createHash } from "node:crypto";
import type { Source } from "../../../../stacks/admission/docker/source.js";
import { versionOf } from "./copies.js";

/** Everything that a sample's sandbox is made from. An image's name stands for one image throughout a run. */
export function fingerprintOf({ environment, changes, extensions, copies = {} }: Source): string {
  const versions = Object.values(copies).map(versionOf);
  return createHash("sha256")
    .update(JSON.stringify([environment, changes, extensions, copies, versions]))
    .digest("hex");
}
