/** Files in and out as tar, through presigned URLs, so that the guest's role needs no access to them. */
import { posix } from "node:path";
import { Readable } from "node:stream";
import { InfrastructureError } from "../../../core/errors.js";
import { shellWord } from "../../../core/shell.js";
import { packScript, unpackScript } from "../shared/guest-files.js";
import type { Guest } from "./guest.js";
import { CURL, fetchSpool, parseSpool, spoolScript } from "./spool.js";

/** A copy may be of any size, so only SSM's own time limit ends it. */
function runToItsEnd(guest: Guest, what: string, script: string): Promise<string> {
  return guest.files.outputOf(what, script, { signal: new AbortController().signal });
}

export async function upload(guest: Guest, directory: string, tar: Readable): Promise<void> {
  const { bucket } = guest;
  const folder = bucket.newFolder();
  try {
    await bucket.putStream(`${folder}/files`, tar);
    const fetch = `${CURL} --output "$d/files" ${shellWord(await bucket.urlToGet(`${folder}/files`))}`;
    await runToItsEnd(guest, "unpack the files", `${fetch} && ${unpackScript('"$d/files"', directory)}`);
  } finally {
    await bucket.discard(folder);
  }
}

export async function download(guest: Guest, path: string, pieceBytes?: number): Promise<Readable> {
  await guest.files.requireExisting(path);
  const { dir, base } = posix.parse(posix.resolve("/", path));
  // Status 1 from GNU tar means only that a file changed while it was read.
  const pack = `${packScript(dir, [base || "."])} || [ $? = 1 ]`;
  const spool = parseSpool(await runToItsEnd(guest, "pack the files", spoolScript(pack, pieceBytes)));
  if (!spool) throw new InfrastructureError({ message: `${path} could not be packed`, fix: "Try again." });
  return Readable.from(fetchSpool(guest, spool), { objectMode: false });
}
