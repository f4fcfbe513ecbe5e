/** Data of any size leaves a guest in two steps: a script cuts it into pieces on disk, and each is then sent to a presigned URL. */
import { InfrastructureError } from "../../../core/errors.js";
import { shellWord } from "../../../core/shell.js";
import type { Bucket } from "./bucket.js";
import type { Cloud } from "./cloud.js";
import { invoke } from "./run-command.js";

export const CURL = "curl --fail --silent --show-error --retry 5 --noproxy '*'";
/** /tmp may be held in memory. */
export const NEW_FOLDER = "mktemp -d /var/tmp/.sandfleet.XXXXXXXX";

/** One PUT takes 5 GiB at most, and a smaller one is cheaper to repeat. */
const PIECE_BYTES = 2 ** 30;
const PIECE_DIGITS = 4;
const SECONDS_FOR_A_PIECE = 3600;
const CLEAN_UP_MS = 10_000;

export interface Spool {
  /** In the guest. */
  folder: string;
  pieces: number;
}

/** Lines of sh that keep what `producer` prints, and print the line that `parseSpool` reads. */
export function spoolScript(producer: string, pieceBytes = PIECE_BYTES): string {
  return `spool=$(${NEW_FOLDER}) || exit
{ ${producer} || touch "$spool/.failed"; } | split -b ${pieceBytes} -d -a ${PIECE_DIGITS} - "$spool/" &&
  [ ! -e "$spool/.failed" ] || { rm -rf "$spool"; exit 1; }
echo "$spool" "$(ls "$spool" | wc -l)"`;
}

export function parseSpool(line: string): Spool | undefined {
  const [, folder, pieces] = /^(\/var\/tmp\/\.sandfleet\.\w+) ([1-9]\d{0,3})$/.exec(line.trim()) ?? [];
  return folder === undefined ? undefined : { folder, pieces: Number(pieces) };
}

/** The spool's content. It is removed from the guest, whether or not it is read to the end. */
export async function* fetchSpool(
  { cloud, bucket, id }: { cloud: Cloud; bucket: Bucket; id: string },
  { folder, pieces }: Spool,
  signal?: AbortSignal,
): AsyncGenerator<Buffer> {
  const prefix = bucket.newFolder();
  let isRemoved = false;
  try {
    for (let index = 0; index < pieces; index++) {
      const piece = `${index}`.padStart(PIECE_DIGITS, "0");
      const isLast = index === pieces - 1;
      const send = `${CURL} --upload-file ${folder}/${piece} ${shellWord(await bucket.urlToPut(`${prefix}/${piece}`))}`;
      await invoke(cloud, id, isLast ? `${send} && rm -rf ${folder}` : send, { signal, seconds: SECONDS_FOR_A_PIECE });
      isRemoved = isLast;
      const body = await bucket.get(`${prefix}/${piece}`);
      if (!body) {
        const fix = "Run `sandfleet verify` to check the S3 endpoint and the bucket.";
        throw new InfrastructureError({ message: `what ${id} sent never reached the run's bucket`, fix });
      }
      yield* body;
    }
  } finally {
    if (!isRemoved)
      await invoke(cloud, id, `rm -rf ${folder}`, { signal: AbortSignal.timeout(CLEAN_UP_MS) }).catch(() => {});
    await bucket.discard(prefix);
  }
}
