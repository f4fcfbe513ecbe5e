/** SSH signatures, made and checked by OpenSSH's `ssh-keygen -Y`. */
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { InfrastructureError, InputError } from "../../core/errors.js";

function sshKeygen(flags: string[], input = ""): { isDone: boolean; output: string; complaint: string } {
  const { status, stdout, stderr, error } = spawnSync("ssh-keygen", ["-Y", ...flags], { input, encoding: "utf8" });
  // It may refuse before it has read its input, which is an answer and not a failure to run.
  if (status === null) {
    throw new InfrastructureError({
      message: `ssh-keygen could not run (${error?.message ?? "it was stopped"})`,
      fix: "Install OpenSSH's client, 8.2 or later.",
    });
  }
  return { isDone: status === 0, output: stdout, complaint: stderr.trim().split(/\r?\n/).at(-1) ?? "" };
}

/** An armoured signature. `namespace` keeps one that was made for another purpose from counting. */
export function sign(text: string, keyFile: string, namespace: string): string {
  const { isDone, output, complaint } = sshKeygen(["sign", "-f", keyFile, "-n", namespace], text);
  if (isDone) return output;
  throw new InputError({
    file: keyFile,
    message: `the key could not sign: ${complaint}`,
    fix: "Give an SSH private key, or the public key of one that ssh-agent holds.",
  });
}

/** Who signed the text, by an `allowed_signers` file; undefined unless the signature is good and is theirs. */
export function signerOf(text: string, signature: string, signersFile: string, namespace: string): string | undefined {
  const folder = mkdtempSync(join(tmpdir(), "sandfleet-signature-"));
  try {
    const signatureFile = join(folder, "signature");
    writeFileSync(signatureFile, signature);
    const files = ["-f", signersFile, "-s", signatureFile];
    const principals = sshKeygen(["find-principals", ...files])
      .output.split(/\r?\n/)
      .filter(Boolean);
    return principals.find(
      (principal) => sshKeygen(["verify", ...files, "-I", principal, "-n", namespace], text).isDone,
    );
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
