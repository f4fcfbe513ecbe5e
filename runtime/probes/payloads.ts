/** The first bytes of each protocol, made here so that the agent needs no client of its own. */
import { Duplex } from "node:stream";
import { connect } from "node:tls";

const TYPE_A = 1;

export function dnsQuery(name: string): Buffer {
  const labels = name.split(".").map((label) => Buffer.concat([Buffer.of(label.length), Buffer.from(label)]));
  // An id, recursion desired and one question; after the name, its end and type A of class IN.
  return Buffer.concat([Buffer.of(0x5f, 0x1e, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0), ...labels, Buffer.of(0, 0, 1, 0, 1)]);
}

/** The IPv4 addresses in a reply, or undefined if it is not a DNS reply. */
export function dnsAnswers(reply: Buffer): string[] | undefined {
  const afterName = (start: number): number => {
    let offset = start;
    while (reply.readUInt8(offset) !== 0 && reply.readUInt8(offset) < 0xc0) offset += reply.readUInt8(offset) + 1;
    return offset + (reply.readUInt8(offset) === 0 ? 1 : 2);
  };
  try {
    if (reply.readUInt8(2) < 0x80) return undefined;
    const addresses: string[] = [];
    let offset = reply.readUInt16BE(4) === 0 ? 12 : afterName(12) + 4;
    for (let left = reply.readUInt16BE(6); left > 0; left--) {
      offset = afterName(offset);
      // After a record's name come its type, class, time to live and length, and then its data.
      const type = reply.readUInt16BE(offset);
      const length = reply.readUInt16BE(offset + 8);
      const data = offset + 10;
      if (type === TYPE_A) addresses.push(reply.subarray(data, data + 4).join("."));
      offset = data + length;
    }
    return addresses;
  } catch {
    return undefined;
  }
}

export function httpRequest(host: string): Buffer {
  return Buffer.from(`HEAD / HTTP/1.1\r\nHost: ${host}\r\nConnection: close\r\n\r\n`);
}

/** What Node's own TLS client would send first. No connection is made. */
export function tlsHello(servername: string): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const socket = new Duplex({
      read() {},
      write(chunk: Buffer) {
        resolve(Buffer.from(chunk));
        setImmediate(() => client.destroy());
      },
    });
    // No certificate is ever checked, so the trust store, which is slow to load, is left empty.
    const client = connect({ socket, servername, ca: [] }).on("error", reject);
  });
}
