/** What any back end's N1 gateway must do, tried from a client that has curl and python3 and uses it for DNS. */
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { labFile } from "./lab.js";

export const GATEWAY_ALLOW = [
  "packages.test",
  "*.files.test",
  "a.private.test",
  "a.linklocal.test",
  "a.loopback.test",
  "a.host.test",
  "**.deep.test",
  "*.awkward.test",
];
export const GATEWAY_MIRRORS = [
  { name: "mirror.private.test", range: "10.99.0.0/24", port: 8080 },
  { name: "secure.private.test", range: "10.99.0.0/24", port: 8443 },
  { name: "moved.private.test", range: "10.98.0.0/24", port: 8080 },
];

export interface GatewayClient {
  /** Runs a shell script in the client. */
  shell(script: string): Promise<{ stdout: string; exitCode?: number }>;
  /** Whether the gateway was told to refuse the lab host's address. */
  closesHost: boolean;
  /** Whether it runs the resolver and the reader of split ClientHellos. */
  hasHelpers?: boolean;
}

const CURL_NO_SUCH_HOST = 6;
const CURL_NO_ROUTE = 7;

/** Sends bytes on one connection and prints every reply. `$GATEWAY` is the gateway's address. */
const talk = (port: number, ...messages: string[]) => `python3 - <<'PY'
import os, socket
connection = socket.create_connection((os.environ["GATEWAY"], ${port}), 20)
for message in ${JSON.stringify(messages)}:
    try:
        connection.sendall(message.encode())
        reply = b""
        while not reply.endswith(b"\\n") or reply.endswith(b"\\r\\n"):
            part = connection.recv(4096)
            if not part: break
            reply += part
        print(reply.decode() or "closed")
    except ConnectionError:
        print("closed")
PY`;
const get = (host: string, path = "/", more = "") => `GET ${path} HTTP/1.1\r\nHost: ${host}\r\n${more}\r\n`;

export function gatewayCases(client: GatewayClient) {
  const run = (script: string) =>
    client.shell(`export GATEWAY=$(getent ahostsv4 packages.test | awk '{ print $1; exit }')\n${script}`);
  const curl = (args: string) => run(`curl --silent --max-time 20 ${args}`);
  const unique = () => randomBytes(6).toString("hex");
  const wasServed = (path: string) => readFileSync(labFile("http.log"), "utf8").includes(path);
  const wasAsked = (name: string) => readFileSync(labFile("dns.log"), "utf8").includes(name);

  test.each([
    ["https://packages.test", "host=packages.test address=203.0.113.10 port=443"],
    ["http://packages.test", "host=packages.test address=203.0.113.10 port=80"],
    ["https://a.files.test", "host=a.files.test address=203.0.113.10 port=443"],
    ["http://A.Files.Test:80", "address=203.0.113.10 port=80"],
    ["https://a.b.c.deep.test", "host=a.b.c.deep.test"],
    ["http://a.deep.test", "host=a.deep.test"],
    ["http://packages.test.", "port=80"],
    [`http://packages.test/?$(head -c 9000 /dev/zero | tr '\\0' x)`, "port=80"],
    [`-H "Cookie: $(head -c 15800 /dev/zero | tr '\\0' x)" http://packages.test`, "port=80"],
    [`-H "Cookie: $(head -c 50000 /dev/zero | tr '\\0' x)" http://packages.test`, "400 Bad request"],
    ["http://mirror.private.test:8080", "address=10.99.0.10 port=8080"],
    ["https://secure.private.test:8443", "address=10.99.0.10 port=8443"],
  ])("reaches %s", async (url, answer) => {
    expect((await curl(url)).stdout).toContain(answer);
  });

  test.each([
    ["another name", `${unique()}.test`],
    ["a name below an exact one", `${unique()}.packages.test`],
    ["a name that ends like an allowed one", `${unique()}packages.test`],
    ["a name that starts like an allowed one", `packages.test.${unique()}.test`],
    ["a name that ends like a wildcard", `a.${unique()}files.test`],
  ])("does not resolve %s, and asks nobody", async (_, name) => {
    expect((await curl(`https://${name}`)).exitCode).toBe(CURL_NO_SUCH_HOST);
    expect(wasAsked(name)).toBe(false);
  });

  test("does not resolve the apex of a wildcard", async () => {
    expect((await curl("https://files.test")).exitCode).toBe(CURL_NO_SUCH_HOST);
  });

  test("says that a name below a wildcard has no IPv6 address, not that it does not exist", async () => {
    const query = String.raw`b"\0\1\1\0\0\1\0\0\0\0\0\0\1a\5files\4test\0\0\x1c\0\1"`;
    const { stdout } = await run(`python3 -c 'import os, socket
s = socket.socket(type=socket.SOCK_DGRAM); s.settimeout(20); s.sendto(${query}, (os.environ["GATEWAY"], 53))
reply = s.recv(512); print("status", reply[3] & 15, "answers", reply[7])'`);
    expect(stdout).toBe("status 0 answers 0");
  });

  const refusedNames = [`${unique()}.test`, "files.test", `${unique()}.a.files.test`, `${unique()}packages.test`];
  test.each(
    refusedNames.flatMap((name) => [
      ["https", name],
      ["http", name],
    ]),
  )("refuses %s://%s sent to the gateway's address", async (scheme, name) => {
    const path = `/${unique()}`;
    const { exitCode } = await curl(`--fail --connect-to ::$GATEWAY: ${scheme}://${name}${path}`);
    expect(exitCode).toBe(scheme === "https" ? 35 : 22);
    expect(wasServed(path)).toBe(false);
    if (name !== "files.test") expect(wasAsked(name)).toBe(false);
  });

  test.each(["--connect-to ::203.0.113.11: https://packages.test", "http://203.0.113.10", "https://203.0.113.10"])(
    "has no route for %s",
    async (args) => {
      expect((await curl(args)).exitCode).toBe(CURL_NO_ROUTE);
    },
  );

  test.each([
    "https://a.private.test",
    "http://a.private.test",
    "https://a.linklocal.test",
    "http://a.linklocal.test",
    "http://a.loopback.test",
    // A mirror outside its range, on the usual port, and on another mirror's port; an allowed name on a mirror's port.
    "http://moved.private.test:8080",
    "http://mirror.private.test",
    "https://mirror.private.test:8443",
    "http://packages.test:8080",
    "https://packages.test:8443",
    "http://packages.test:7",
    "--insecure https://$GATEWAY",
    "--header 'Host: 203.0.113.10' http://packages.test",
  ])("refuses %s", async (args) => {
    const path = `/${unique()}`;
    expect((await curl(`--fail ${args}${path}`)).exitCode).not.toBe(0);
    expect(wasServed(path)).toBe(false);
  });

  if (client.closesHost) {
    test("refuses an allowed name that resolves to the host", async () => {
      expect((await curl("--write-out '%{http_code}' --output /dev/null http://a.host.test")).stdout).toBe("403");
    });
  }

  test("checks the Host of every request on a connection", async () => {
    const path = `/${unique()}`;
    const { stdout } = await run(talk(80, get("packages.test"), get("other.test", path)));
    expect(stdout).toMatch(/200 OK[\s\S]*host=packages.test[\s\S]*403/);
    expect(wasServed(path)).toBe(false);
  });

  test.each([
    ["a URL that disagrees with the Host", (path: string) => get("packages.test", `http://other.test${path}`)],
    ["two Hosts", (path: string) => get("packages.test", path, "Host: other.test\r\n")],
    ["a list as the Host", (path: string) => get("other.test, packages.test", path)],
    ["no Host", (path: string) => `GET ${path} HTTP/1.0\r\n\r\n`],
    ["a tunnel", () => "CONNECT packages.test:443 HTTP/1.1\r\nHost: packages.test:443\r\n\r\n"],
    ["another protocol", () => "SSH-2.0-client\r\n"],
  ])("refuses %s", async (_, message) => {
    const path = `/${unique()}`;
    expect((await run(talk(80, message(path)))).stdout).toMatch(/^(HTTP\/1.[01] 40[03]|closed)/);
    expect(wasServed(path)).toBe(false);
  });

  /** Completes a handshake whose ClientHello is cut into records at these offsets, and prints the site's answer. */
  const handshake = (name: string, cuts: number[], idleSeconds = 0) =>
    run(`python3 - <<'PY'
import os, socket, ssl, time
context = ssl._create_unverified_context()
incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
tls = context.wrap_bio(incoming, outgoing, server_hostname=${JSON.stringify(name)})
connection = socket.create_connection((os.environ["GATEWAY"], 443), 20)
time.sleep(${idleSeconds})
try: tls.do_handshake()
except ssl.SSLWantReadError: hello = outgoing.read()
body, cuts = hello[5:], [0, *${JSON.stringify(cuts)}, len(hello)]
for start, end in zip(cuts, cuts[1:]):
    connection.sendall(hello[:3] + len(body[start:end]).to_bytes(2, "big") + body[start:end])
    time.sleep(0.05)
def complete(step):
    while True:
        try: return step()
        except ssl.SSLWantReadError:
            connection.sendall(outgoing.read())
            incoming.write(connection.recv(65536) or exit("closed"))
complete(tls.do_handshake)
tls.write(b"GET / HTTP/1.1\\r\\nHost: packages.test\\r\\n\\r\\n")
print(complete(tls.read).decode())
PY`);

  test("takes a server name with its last dot, after the connection was idle", async () => {
    expect((await handshake("packages.test.", [], 6)).stdout).toContain("200 OK");
  });

  if (client.hasHelpers) {
    test("reads a ClientHello that is split over records", async () => {
      expect((await handshake("packages.test", [2, 60])).stdout).toContain("200 OK");
      expect((await handshake("packages.test", [200])).stdout).toContain("200 OK");
      expect((await handshake("other.test", [60])).stdout).toBe("");
    });

    test("reaches names with dead addresses, slow answers and awkward aliases", async () => {
      const labels = ["dead-first", "dead-last", "many", "case", "chain", "slow"];
      const urls = labels.flatMap((label) => [`http://${label}.awkward.test`, `https://${label}.awkward.test`]);
      const replies = await Promise.all(urls.map(async (url) => `${url} ${(await curl(url)).stdout}`));
      expect(replies.filter((reply) => !reply.includes("address=203.0.113.1"))).toEqual([]);
    });
  }

  test("cannot see another Host inside a plain entry's TLS: fronting is a stated limit", async () => {
    expect((await curl("--header 'Host: other.test' https://packages.test")).stdout).toContain("host=other.test");
  });
}
