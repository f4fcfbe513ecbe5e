import { table } from "../../core/table.js";
import { checkEvidence } from "../../runtime/evidence/manifest.js";
import { type FormatOption, print } from "../output.js";

export default async function (folder: string, options: FormatOption & { expect?: string }): Promise<void> {
  const check = await checkEvidence(folder, options.expect);
  const intact = `${check.run}: all ${check.files} files match the manifest (sha256 ${check.digest})`;
  print(options, check, () =>
    check.intact ? intact : table(check.differences.map(({ change, file }) => [change, file])),
  );
  if (!check.intact) process.exitCode = 1;
}
