/** Signatures in OpenSSH's own format, made and checked by `ssh-keygen -Y`. */
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { execa } from "execa";
import { InfrastructureError, InputError } from "../../core/errors.js";

async function sshKeygen(args: string[], input = ""): Promise<{ failed: boolean; stdout: string; stderr: string }> {
  const result = await execa("ssh-keygen", ["-Y", ...args], { input, reject: false });
  if (result.code !== "ENOENT") return result;
  throw new InfrastructureError({ message: "there is no ssh-keygen on PATH", fix: "Install OpenSSH 8.2 or later." });
}

/** `key` is a private key's file, or the public half of one that ssh-agent holds. */
export async function sign(text: string, key: string, namespace: string): Promise<string> {
  const { failed, stdout, stderr } = await sshKeygen(["sign", "-f", resolve(key), "-n", namespace], text);
  if (!failed) return `${stdout}\n`;
  throw new InputError({
    file: key,
    message: `ssh-keygen cannot sign with it: ${stderr.trim().split("\n").at(-1)}`,
    fix: "Name an SSH private key that only you can read, or the public key of one that is in ssh-agent.",
  });
}

/** Who signed `text`, of those in an `allowed_signers` file; undefined if none of them did. */
export async function signerOf(
  text: string,
  signatureFile: string,
  signersFile: string,
  namespace: string,
): Promise<string | undefined> {
  if (!existsSync(signersFile)) {
    const fix = "Name an allowed_signers file, with a line such as `qa@example.org ssh-ed25519 AAAA…`.";
    throw new InputError({ file: signersFile, message: "no such file", fix });
  }
  const files = ["-s", resolve(signatureFile), "-f", resolve(signersFile)];
  // This only looks the key up; `verify` checks the signature.
  const { failed, stdout } = await sshKeygen(["find-principals", ...files]);
  for (const principal of failed ? [] : stdout.split("\n").filter(Boolean)) {
    const verification = await sshKeygen(["verify", ...files, "-I", principal, "-n", namespace], text);
    if (!verification.failed) return principal;
  }
  return undefined;
}
