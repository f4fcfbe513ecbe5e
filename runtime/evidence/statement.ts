/** `statement.json`: an in-toto statement over a run's manifest and its harness's logs, signed with an SSH key. A stored format. */
import { createHash } from "node:crypto";
import { createReadStream, existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { InputError } from "../../core/errors.js";
import { sign, signerOf } from "../../policy-packs/approval/signatures.js";
import { readIfPresent, readJsonIfSound, writeWhole } from "../system/home.js";
import { readAudit } from "./audit-result.js";
import { checkEvidence, MANIFEST, type Manifest, STATEMENT, STATEMENT_SIGNATURE } from "./manifest.js";

const STATEMENT_TYPE = "https://in-toto.io/Statement/v1";
const PREDICATE_TYPE = "urn:sandfleet:run:v1";
/** A signature that the same key made for another purpose does not count. */
const NAMESPACE = "sandfleet-evidence";

interface Subject {
  name: string;
  digest: { sha256: string };
}

interface Statement {
  _type: typeof STATEMENT_TYPE;
  /** The manifest, and then the harness's logs. */
  subject: Subject[];
  predicateType: typeof PREDICATE_TYPE;
  predicate: Pick<Manifest, "run" | "owner" | "profile" | "created" | "sealed" | "outcome" | "verdict"> & {
    signed: string;
  };
}

export interface SignedLog {
  file: string;
  sha256: string;
  /** `absent`: there is no such file on this machine to compare. */
  state: "matches" | "changed" | "absent";
}

export interface SignatureCheck {
  valid: boolean;
  signer?: string;
  signed?: string;
  /** Why it is not valid. */
  problem?: string;
  logs: SignedLog[];
}

async function compareLog({ name, digest: { sha256 } }: Subject): Promise<SignedLog> {
  if (!statSync(name, { throwIfNoEntry: false })?.isFile()) return { file: name, sha256, state: "absent" };
  const hash = createHash("sha256");
  for await (const chunk of createReadStream(name)) hash.update(chunk);
  return { file: name, sha256, state: hash.digest("hex") === sha256 ? "matches" : "changed" };
}

/** Signs a folder that matches its manifest. The logs are signed as the audit read them. */
export async function signEvidence(folder: string, key: string, expected?: string): Promise<SignedLog[]> {
  const refusal = (message: string, fix: string): InputError => new InputError({ file: folder, message, fix });
  const { intact, digest = "" } = await checkEvidence(folder, expected);
  if (!intact)
    throw refusal("the folder does not match its manifest", "See `sandfleet evidence DIR` for what differs.");
  const { stage, run, owner, profile, created, sealed, outcome, verdict } = readJsonIfSound(
    join(folder, MANIFEST),
  ) as Manifest;
  if (stage !== "ended") throw refusal("the run has not ended", `Run \`sandfleet destroy ${run}\` first.`);

  const audited = readAudit(folder)?.logs ?? [];
  const subjects = audited.flatMap(({ file, sha256 }) => (sha256 ? [{ name: file, digest: { sha256 } }] : []));
  const logs = await Promise.all(subjects.map(compareLog));
  const changed = logs.find(({ state }) => state === "changed");
  if (changed)
    throw refusal(`${changed.file} has changed since its audit`, `Run \`sandfleet audit ${run} LOGS\` again.`);

  const statement: Statement = {
    _type: STATEMENT_TYPE,
    subject: [{ name: MANIFEST, digest: { sha256: digest } }, ...subjects],
    predicateType: PREDICATE_TYPE,
    predicate: { run, owner, profile, created, sealed, outcome, verdict, signed: new Date().toISOString() },
  };
  const text = `${JSON.stringify(statement, null, 2)}\n`;
  const signature = sign(text, key, NAMESPACE);
  writeWhole(join(folder, STATEMENT), text);
  writeWhole(join(folder, STATEMENT_SIGNATURE), signature);
  return logs;
}

/** Whether one of the signers signed the manifest with this digest. Nothing in the statement is read until it is known to be theirs. */
export async function checkSignature(folder: string, signers: string, digest?: string): Promise<SignatureCheck> {
  const file = join(folder, STATEMENT);
  const text = readIfPresent(file);
  const signature = readIfPresent(join(folder, STATEMENT_SIGNATURE));
  if (!existsSync(signers)) {
    const fix = "Name an allowed_signers file, with a line such as `qa@example.org ssh-ed25519 AAAA…`.";
    throw new InputError({ file: signers, message: "no such file", fix });
  }
  if (text === undefined || signature === undefined)
    return { valid: false, problem: "the folder is not signed", logs: [] };
  const signer = signerOf(text, signature, signers, NAMESPACE);
  if (signer === undefined) return { valid: false, problem: `nobody in ${signers} signed this ${STATEMENT}`, logs: [] };

  const { predicateType, subject, predicate }: Statement = JSON.parse(text);
  if (predicateType !== PREDICATE_TYPE)
    throw new InputError({ file, message: `this release does not know ${predicateType}`, fix: "Upgrade sandfleet." });
  const [manifest, ...subjects] = subject;
  const logs = await Promise.all(subjects.map(compareLog));
  const changed = logs.find(({ state }) => state === "changed");
  let problem: string | undefined;
  if (manifest?.digest.sha256 !== digest) problem = `${signer} signed another manifest than this one`;
  else if (changed) problem = `${changed.file} is not the log that ${signer} signed`;
  return { valid: problem === undefined, signer, signed: predicate.signed, problem, logs };
}
