import { createSocket } from "node:dgram";
import { once } from "node:events";
import { createServer, isIPv6 } from "node:net";

/** Sends back whatever arrives, over TCP and UDP. */
export async function serveEcho(address: string, port: number): Promise<void> {
  const tcp = createServer({ allowHalfOpen: true }, (socket) => {
    socket.on("error", () => socket.destroy()).pipe(socket);
  });
  const udp = createSocket(isIPv6(address) ? "udp6" : "udp4");
  // Without a callback, a sender that cannot be reached would end the whole server.
  udp.on("message", (message, sender) => udp.send(message, sender.port, sender.address, () => {}));
  await Promise.all([once(tcp.listen(port, address), "listening"), once(udp.bind(port, address), "listening")]);
}
