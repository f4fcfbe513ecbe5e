/** Files in and out as tar, through presigned URLs, so that the guest's role needs no access to them. */

import { posix } from "node:path";
import { Readable } from "node:stream";
import { InfrastructureError } from "../../../core/errors.js";
import { shellWord } from "../../../core/shell.js";
import { packScript, unpackScript } from "../shared/guest-files.js";
import { CURL, type Guest, NEW_FOLDER } from "./guest.js";

/** One PUT takes 5 GiB at most, and a smaller one is cheaper to repeat. */
const PIECE_BYTES = 2 ** 30;

/** A copy may be of any size, so only SSM's own time limit ends it. */
function runToItsEnd(guest: Guest, what: string, script: string): Promise<string> {
  return guest.files.outputOf(what, script, { signal: new AbortController().signal });
}

export async function upload(guest: Guest, directory: string, tar: Readable): Promise<void> {
  const { bucket } = guest;
  const folder = bucket.newFolder("transfer");
  try {
    await bucket.putStream(`${folder}/files`, tar);
    const fetch = `${CURL} --output "$d/files" ${shellWord(await bucket.url("GET", `${folder}/files`))}`;
    await runToItsEnd(guest, "unpack the files", `${fetch} && ${unpackScript('"$d/files"', directory)}`);
  } finally {
    await bucket.discard(folder);
  }
}

export async function download(guest: Guest, path: string, pieceBytes = PIECE_BYTES): Promise<Readable> {
  const { bucket } = guest;
  const absolute = posix.resolve("/", path);
  await guest.files.requireExisting(path);
  const { dir, base } = posix.parse(absolute);
  // Status 1 from GNU tar means only that a file changed while it was read.
  const packed = await runToItsEnd(
    guest,
    "pack the files",
    `p=$(${NEW_FOLDER}) || exit
{ ${packScript(dir, [base || "."])} || [ $? = 1 ] || touch "$d/failed"; } |
  split -b ${pieceBytes} -d -a 4 - "$p/" && [ ! -e "$d/failed" ] || { rm -rf "$p"; exit 1; }
echo "$p" "$(ls "$p" | wc -l)"`,
  );
  const [, place, count] = /^(\/var\/tmp\/\.sandfleet\.\w+) (\d{1,4})\n$/.exec(packed) ?? [];
  const lost = (): Error => new InfrastructureError({ message: `${absolute} did not arrive whole`, fix: "Try again." });
  if (place === undefined) throw lost();

  const folder = bucket.newFolder("transfer");
  const pieces = Array.from({ length: Number(count) }, (_, index) => `${index}`.padStart(4, "0"));
  const puts = pieces.map(
    async (piece) =>
      `${CURL} --upload-file ${place}/${piece} ${shellWord(await bucket.url("PUT", `${folder}/${piece}`))}`,
  );
  async function* contents(): AsyncGenerator<Buffer> {
    try {
      await runToItsEnd(
        guest,
        "send the files",
        `trap 'rm -rf ${place}' EXIT\n${(await Promise.all(puts)).join(" &&\n")}`,
      );
      for (const piece of pieces) {
        const body = await bucket.get(`${folder}/${piece}`);
        if (!body) throw lost();
        yield* body;
      }
    } finally {
      await bucket.discard(folder);
    }
  }
  return Readable.from(contents(), { objectMode: false });
}
