/** `sandboxes.jsonl`: what each sample's sandbox was made of, for `restore`. A stored format. */
import { join } from "node:path";
import type { SandboxDesign } from "../contract/harness.js";
import type { Run } from "../runs/run.js";
import { redacted, withoutSecrets } from "../runs/run-record.js";
import { appendLines, readLines } from "../system/json-lines.js";

export const DESIGNS_FILE = "sandboxes.jsonl";
export const DESIGN_VERSION = 1;

type StoredDesign = SandboxDesign & { version: number; sandbox: string };

export function recordDesign({ record }: Run, sandbox: string, design: SandboxDesign): void {
  const { services } = withoutSecrets({ ...record.environment, services: design.services });
  const line: StoredDesign = { version: DESIGN_VERSION, sandbox, ...design, services };
  appendLines(join(record.folder, DESIGNS_FILE), [redacted(line)]);
}

/** As it is stored, and so not yet to be believed. */
export function storedDesign(folder: string, sandbox: string): StoredDesign | undefined {
  return readLines<StoredDesign>(join(folder, DESIGNS_FILE)).find((line) => line.sandbox === sandbox);
}
