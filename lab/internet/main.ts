// usage: main.js ISSUE_CERTIFICATE AUTHORITY ADDRESS...
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import { join } from "node:path";
import { serveAwkwardNames } from "./awkward-names.js";
import { Certificates } from "./certificates.js";
import { serveEcho } from "./echo.js";
import { site } from "./site.js";

const [issuer, authority, ...addresses] = process.argv.slice(2);
const scratch = process.env.SANDFLEET_LAB_DIR;
if (!issuer || !authority || !scratch) throw new Error("This server is started by lab/run.");

const certificates = new Certificates(issuer, authority, join(scratch, "certificates"));
const tls = await certificates.serverOptions(addresses);
const handler = site({ files: join(scratch, "www"), log: join(scratch, "http.log") });
const options = { maxHeaderSize: 65_536 };

await Promise.all(
  addresses.flatMap((address) => [
    ...[80, 8080].map((port) => once(http.createServer(options, handler).listen(port, address), "listening")),
    ...[443, 8443].map((port) =>
      once(https.createServer({ ...tls, ...options }, handler).listen(port, address), "listening"),
    ),
    serveEcho(address, 7),
  ]),
);
await serveAwkwardNames("203.0.113.11", 5300);
console.log("ready");
