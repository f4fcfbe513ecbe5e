import { createSocket } from "node:dgram";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

const TYPE_A = 1;
const TYPE_CNAME = 5;
const HEADER_BYTES = 12;
const SITE = "203.0.113.10";
/** The stand-in internet's router, where nothing listens. */
const REFUSING = "203.0.113.254";
/** Behind that router, which forwards nothing. */
const SILENT = "192.0.2.1";
const PRIVATE = "10.99.0.10";

function encoded(name: string): Buffer {
  const labels = name.split(".").map((label) => Buffer.concat([Buffer.of(label.length), Buffer.from(label)]));
  return Buffer.concat([...labels, Buffer.of(0)]);
}

/** Of class IN, and never cached. */
function record(name: string, type: number, data: Buffer): Buffer {
  return Buffer.concat([encoded(name), Buffer.of(0, type, 0, 1, 0, 0, 0, 0, 0, data.length), data]);
}

const address = (name: string, ip: string): Buffer => record(name, TYPE_A, Buffer.from(ip.split(".").map(Number)));
const alias = (name: string, target: string): Buffer => record(name, TYPE_CNAME, encoded(target));

async function answersFor(label: string): Promise<Buffer[]> {
  const name = `${label}.awkward.test`;
  const addresses = (...ips: string[]): Buffer[] => ips.map((ip) => address(name, ip));
  switch (label) {
    case "dead-first":
      return addresses(REFUSING, SILENT, PRIVATE, SITE);
    case "dead-last":
      return addresses(SITE, REFUSING);
    case "dead":
      return addresses(REFUSING);
    case "many":
      return addresses(SITE, ...Array<string>(40).fill("203.0.113.11"));
    case "case":
      return [alias(name, "Edge.CDN.test"), address("edge.cdn.test", SITE)];
    case "chain": {
      const hop = (index: number): string => (index === 0 ? name : `hop${index}.cdn.test`);
      return [...[0, 1, 2, 3, 4].map((index) => alias(hop(index), hop(index + 1))), address(hop(5), SITE)];
    }
    case "slow":
      await sleep(3500);
      return addresses(SITE);
    default:
      return [];
  }
}

/** Answers for the names below awkward.test, in the shapes that content networks use. */
export async function serveAwkwardNames(ip: string, port: number): Promise<void> {
  const socket = createSocket("udp4");
  socket.on("message", async (query, sender) => {
    const nameEnd = query.indexOf(0, HEADER_BYTES);
    const label = query.toString("latin1", HEADER_BYTES + 1, HEADER_BYTES + 1 + (query[HEADER_BYTES] ?? 0));
    const answers = query[nameEnd + 2] === TYPE_A ? await answersFor(label.toLowerCase()) : [];
    const header = Buffer.concat([query.subarray(0, 2), Buffer.of(0x81, 0x80, 0, 1, 0, answers.length, 0, 0, 0, 0)]);
    const question = query.subarray(HEADER_BYTES, nameEnd + 5);
    socket.send(Buffer.concat([header, question, ...answers]), sender.port, sender.address, () => {});
  });
  await once(socket.bind(port, ip), "listening");
}
