import { table } from "../../core/table.js";
import { checkEvidence } from "../../runtime/evidence/manifest.js";
import { checkSignature, signEvidence } from "../../runtime/evidence/statement.js";
import { type FormatOption, print } from "../output.js";

interface EvidenceOptions extends FormatOption {
  expect?: string;
  sign?: string;
  signers?: string;
}

export default async function (folder: string, options: EvidenceOptions): Promise<void> {
  const { expect, sign, signers } = options;
  const signedLogs = sign === undefined ? undefined : await signEvidence(folder, sign, expect);
  const check = await checkEvidence(folder, expect);
  const signature = signers === undefined ? undefined : await checkSignature(folder, signers, check.digest);

  const intact = `${check.run}: all ${check.files} files match the manifest (sha256 ${check.digest})`;
  const lines = [check.intact ? intact : table(check.differences.map(({ change, file }) => [change, file]))];
  if (signedLogs) lines.push(`Signed with ${options.sign}`);
  if (signature?.problem) lines.push(`The signature does not hold: ${signature.problem}`);
  else if (signature) lines.push(`The manifest was signed by ${signature.signer} at ${signature.signed}`);
  const logs = signedLogs ?? signature?.logs ?? [];
  if (logs.length > 0) lines.push(table(logs.map(({ state, file, sha256 }) => [state, file, `sha256 ${sha256}`])));
  print(options, { ...check, signedLogs, signature }, () => lines.join("\n"));
  if (!check.intact || signature?.valid === false) process.exitCode = 1;
}
