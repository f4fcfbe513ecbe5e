/** Files in and out as tar, through presigned URLs, so that the guest's role needs no access to them. */

import { posix } from "node:path";
import { Readable } from "node:stream";
import { InfrastructureError, InputError } from "../../../core/errors.js";
import { shellWord } from "../../../core/shell.js";
import { CURL, type Guest, NEW_FOLDER } from "./guest.js";

/** One PUT takes 5 GiB at most, and a smaller one is cheaper to repeat. */
const PIECE_BYTES = 2 ** 30;
const MISSING = 66;

export async function isDirectory(guest: Guest, path: string): Promise<boolean> {
  return (
    (await guest.capture(`[ ! -d ${shellWord(posix.resolve("/", path))} ] || printf yes`, "look for a directory")) ===
    "yes"
  );
}

export async function upload(guest: Guest, directory: string, tar: Readable): Promise<void> {
  const { bucket } = guest;
  const folder = bucket.newFolder("transfer");
  try {
    await bucket.putStream(`${folder}/files`, tar);
    const fetch = `${CURL} --output "$d/files" ${shellWord(await bucket.url("GET", `${folder}/files`))}`;
    await guest.capture(
      `${fetch} && tar -x --no-same-owner -f "$d/files" -C ${shellWord(posix.resolve("/", directory))}`,
      "unpack the files",
    );
  } finally {
    await bucket.discard(folder);
  }
}

export async function download(guest: Guest, path: string, pieceBytes = PIECE_BYTES): Promise<Readable> {
  const { bucket } = guest;
  const absolute = posix.resolve("/", path);
  const [parent, name] = [shellWord(posix.dirname(absolute)), shellWord(posix.basename(absolute) || ".")];
  // Status 1 from tar means only that a file changed while it was read.
  const packed = await guest.capture(
    `[ -e ${shellWord(absolute)} ] || [ -L ${shellWord(absolute)} ] || exit ${MISSING}
p=$(${NEW_FOLDER}) || exit
{ tar -c --no-unquote --exclude='.sandfleet.????????' -C ${parent} -- ${name} || [ $? = 1 ] || touch "$d/failed"; } |
  split -b ${pieceBytes} -d -a 4 - "$p/" && [ ! -e "$d/failed" ] || { rm -rf "$p"; exit 1; }
echo "$p" "$(ls "$p" | wc -l)"`,
    "pack the files",
    { [MISSING]: new InputError({ message: `the sandbox has no ${absolute}`, fix: "Check the path." }) },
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
      await guest.capture(`trap 'rm -rf ${place}' EXIT\n${(await Promise.all(puts)).join(" &&\n")}`, "send the files");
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
