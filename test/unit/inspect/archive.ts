import { crc32, deflateRawSync } from "node:zlib";

export const [DEFLATE, ZSTD] = [8, 93];

function fields(...values: [bytes: number, value: number][]) {
  return Buffer.concat(
    values.map(([bytes, value]) => {
      const field = Buffer.alloc(bytes);
      field.writeUIntLE(value, 0, bytes);
      return field;
    }),
  );
}

/** Two frames of one raw block each, as Inspect splits a large entry. The lab tests read what it really compresses. */
function zstd(data: Buffer) {
  const frame = (part: Buffer) =>
    Buffer.concat([fields([4, 0xfd2fb528], [1, 0], [1, 0x38], [3, part.length * 8 + 1]), part]);
  return Buffer.concat([frame(data.subarray(0, 5)), frame(data.subarray(5))]);
}

export function zip(entries: [name: string, value: unknown][], method = DEFLATE) {
  let [body, directory] = [Buffer.alloc(0), Buffer.alloc(0)];
  for (const [text, value] of entries) {
    const [name, data] = [Buffer.from(text), Buffer.from(JSON.stringify(value))];
    const packed = method === ZSTD ? zstd(data) : deflateRawSync(data);
    const sizes = fields([4, crc32(data)], [4, packed.length], [4, data.length], [2, name.length], [2, 0]);
    const common = Buffer.concat([fields([2, 20], [2, 0], [2, method], [4, 0]), sizes]);
    const place = fields([6, 0], [4, 0], [4, body.length]);
    directory = Buffer.concat([directory, fields([4, 0x02014b50], [2, 20]), common, place, name]);
    body = Buffer.concat([body, fields([4, 0x04034b50]), common, name, packed]);
  }
  const counts = fields([2, entries.length], [2, entries.length], [4, directory.length], [4, body.length], [2, 0]);
  return Buffer.concat([body, directory, fields([4, 0x06054b50], [4, 0]), counts]);
}
