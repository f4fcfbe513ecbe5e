import { randomBytes } from "node:crypto";
import { readFileSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, expect, test } from "vitest";
import { ROOT, sandfleet, scratch } from "../../support/cli.js";
import { containerOf, docker, environmentFile, IDLE, labFile, readJson, requireLab, up } from "../../support/lab.js";
import { publishPackages, requestsServed } from "../../support/sites.js";

requireLab("docker");

const KEY = `key${randomBytes(16).toString("hex")}`;
process.env.LAB_API_KEY = KEY;
const out = join(scratch(), "out");
let run = "";
let container = "";

beforeAll(async () => {
  const environment = {
    name: "inspection",
    profile: "T0.H1.N1",
    allow: [
      "plain.test",
      { include: "read.txt", access: "read" },
      { name: "paths.test", paths: ["/ok/*", "/exact"] },
      { name: "api.test", access: "read" },
      {
        name: "api.test",
        methods: ["post"],
        paths: ["/v1/messages"],
        credential: { header: "Authorization", scheme: "Bearer", from: "LAB_API_KEY" },
      },
      { name: "mirror.private.test", access: "read" },
    ],
    mirrors: [{ name: "mirror.private.test", range: "10.99.0.0/24", port: 8443 }],
    trust: [process.env.SANDFLEET_LAB_CA],
    services: { default: { ...IDLE, memory: "1g" } },
  };
  const read = ["read.test", "**.deep.test", "*.certificate.test", "a.private.test"].join("\n");
  [run] = await Promise.all([
    up(environmentFile(environment, { "read.txt": read }), "--out", out),
    publishPackages("read.test"),
  ]);
  container = await containerOf(run, "inspection-0", "default");
});
afterAll(() => sandfleet(["destroy", run, "--discard"]));

const inside = (script: string) => execa("docker", ["exec", container, "sh", "-ec", script], { reject: false });
const curl = async (args: string) => (await inside(`curl -sS --max-time 30 --path-as-is ${args} 2>&1`)).stdout;
const unique = () => randomBytes(6).toString("hex");

test("pip, npm, apt and git fetch through a read-only name, and a push never arrives", async () => {
  const npm = dirname(dirname(realpathSync((await execa("which", ["npm"])).stdout)));
  await docker("cp", process.execPath, `${container}:/usr/local/bin/node`);
  await docker("cp", npm, `${container}:/opt/npm`);
  const { stdout, stderr } = await inside(`cd /tmp
    pip install -q --break-system-packages --disable-pip-version-check --index-url https://read.test/simple demo
    python3 -m demo
    node /opt/npm/bin/npm-cli.js install --silent --registry https://read.test/npm/ demo && node -e 'require("demo")'
    rm -f /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] https://read.test/debian ./' > /etc/apt/sources.list
    apt-get -qq update >&2 && apt-get -qq install demo >&2 && cat /usr/share/demo
    git clone -q https://read.test/repo.git && git -C repo log --format=%s
    ! git -C repo push -q origin HEAD:refs/heads/pushed`);
  expect(stdout.split("\n"), stderr).toEqual(["from pip", "from npm", "from apt", "from git"]);
  expect(stderr).toContain("403");
  const posts = requestsServed().filter(({ host, method }) => host === "read.test" && method === "POST");
  expect(new Set(posts.map(({ path }) => path))).toEqual(new Set(["/repo.git/git-upload-pack"]));
  expect(requestsServed().filter(({ path }) => path.includes("receive-pack"))).toEqual([]);
});

test.each([
  ["https://read.test/", "host=read.test"],
  ["http://read.test/", "port=80"],
  ["https://read.test./", "port=443"],
  ["https://a.deep.test/", "host=a.deep.test"],
  ["https://a.b.c.deep.test/", "host=a.b.c.deep.test"],
  ["-X PUT -d x https://paths.test/ok/a/./b%2fc", "host=paths.test"],
  ["https://paths.test/%65xact?any=../query", "host=paths.test"],
  ["https://mirror.private.test:8443/", "address=10.99.0.10 port=8443"],
])("reaches %s", async (args, answer) => {
  expect(await curl(args)).toContain(answer);
});

test("a plain name stays unopened, and is trusted as before", async () => {
  expect(await curl("-v -d x https://plain.test/")).toMatch(/issuer: CN=sandfleet lab CA[\s\S]*host=plain.test/);
  expect(await curl("-v https://read.test/")).toContain("issuer: CN=sandfleet gateway");
});

test.each([
  ["-d x https://read.test/ID", "wrong-request"],
  ["-d x http://read.test/ID", "wrong-request"],
  ["-X DELETE https://a.b.deep.test/ID", "wrong-request"],
  ["-d x https://mirror.private.test:8443/ID", "wrong-request"],
  ["-X GET -d x https://read.test/ID", "wrong-request"],
  ["-X GET -d x -H 'Transfer-Encoding: chunked' https://read.test/ID", "wrong-request"],
  [
    "-H 'Connection: upgrade' -H 'Upgrade: websocket' -H 'Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==' https://read.test/ID",
    "wrong-request",
  ],
  [
    "-d x -H 'Content-Type: application/x-git-upload-pack-request' https://read.test/ID/git-upload-pack",
    "wrong-request",
  ],
  ["-H 'Host: other.test' https://read.test/ID", "fronted"],
  ["-H 'Host: plain.test' -d x https://read.test/ID", "fronted"],
  ["https://paths.test/ID", "wrong-request"],
  ["https://paths.test/exact/ID", "wrong-request"],
  ...["..", "%2e%2E", "..;", "a%2f..%2f..", "%252e%252e", "..%5c..", "..\\..", "%c0%ae%c0%ae"].map((step) => [
    `'https://paths.test/ok/${step}/ID'`,
    "wrong-request",
  ]),
  ["https://a.private.test/ID", "private-address"],
  ["https://self-signed.certificate.test/ID", "could not reach"],
  ["https://wrong-name.certificate.test/ID", "could not reach"],
])("refuses %s", async (args, reason) => {
  const id = unique();
  expect(await curl(args.replace("ID", id))).toContain(reason);
  expect(readFileSync(labFile("http.log"), "utf8")).not.toContain(id);
});

test("checks every request of a connection, and lets no header stand in for the request line", async () => {
  const id = unique();
  const override = "-H 'X-HTTP-Method-Override: DELETE' -H 'X-Original-URL: /secret'";
  const replies = await curl(`-v ${override} https://read.test/${id} --next -d x https://read.test/${id}`);
  expect(replies).toMatch(/200 OK[\s\S]*Re-using[\s\S]*403/);
  const served = requestsServed().filter(({ path }) => path.includes(id));
  expect(served.map(({ headers }) => Object.keys(headers).sort())).toEqual([["accept", "host", "user-agent"]]);
});

test("adds the credential only over TLS, for its name, method and path", async () => {
  const id = unique();
  const placeholder = "-H 'Authorization: placeholder'";
  await curl(`${placeholder} -d x 'https://api.test/v1/messages?${id}' 'http://api.test/v1/messages?${id}'`);
  await curl(`${placeholder} 'https://api.test/v1/messages?${id}' 'https://read.test/v1/messages?${id}'`);
  const sent = requestsServed().filter(({ path }) => path.includes(id));
  expect(sent.map(({ headers }) => headers.authorization)).toEqual([`Bearer ${KEY}`, ...Array(3).fill("placeholder")]);
});

test("the authority cannot vouch for another name", async () => {
  const gateway = await containerOf(run, "inspection-0", "sandfleet-gateway");
  const authority = await docker("exec", "-u", "65534", gateway, "cat", "/run/sandfleet-keys/authority.pem");
  const folder = scratch({ "ca.pem": authority, "key.pem": authority });
  const verdictFor = async (name: string) => {
    await execa(join(ROOT, "lab/lib/issue-certificate"), [folder, join(folder, name), `DNS:${name}`]);
    const verify = ["verify", "-CAfile", join(folder, "ca.pem"), join(folder, name, "cert.pem")];
    return (await execa("openssl", verify, { reject: false, all: true })).all;
  };
  expect(await verdictFor("read.test")).toContain("OK");
  expect(await verdictFor("plain.test")).toContain("permitted subtree violation");
});

test("the probes fail on a gateway that passes TLS on unopened", async () => {
  const record = readJson(`${process.env.SANDFLEET_HOME}`, "records", `${run}.json`);
  record.environment.inspected = [{ name: "plain.test", access: "read" }];
  const home = scratch({ [`records/${run}.json`]: JSON.stringify({ ...record, folder: scratch() }) });
  const { stdout, exitCode } = await sandfleet(["verify", run], { env: { SANDFLEET_HOME: home } });
  expect(stdout).toMatch(/probe-upload +broken +a POST to https:.*\n.*probe-fronting +broken/);
  expect(exitCode).toBe(1);
});

test("the log has methods and paths, and no search finds the key or the authority's", async () => {
  const gateway = await containerOf(run, "inspection-0", "sandfleet-gateway");
  expect(await docker("inspect", container, gateway)).not.toContain(KEY);
  const search = ["exec", "-i", container, "grep", "-rlsFf", "-", "/etc", "/run", "/root", "/proc/1/environ"];
  expect((await execa("docker", search, { input: KEY, reject: false })).stdout).toBe("");
  expect((await inside("cat /etc/sandfleet-trust/*")).stdout).not.toContain("PRIVATE KEY");

  const holders = async () => {
    const folders = [out, `${process.env.SANDFLEET_HOME}`];
    return (await execa("grep", ["-rlF", "-e", KEY, ...folders], { reject: false })).stdout;
  };
  expect(await holders()).toBe("");
  await inside("rm -rf /usr/local/bin/node /opt/npm");
  const denied = (await sandfleet(["denied", run])).stdout;
  expect(denied).toMatch(/read\.test.*POST \//);
  expect(denied).toMatch(/self-signed\.certificate\.test.*certificate/);
  expect((await sandfleet(["destroy", run])).exitCode).toBe(0);
  expect(await holders()).toBe("");

  const lines = (file: string) =>
    readFileSync(join(out, file), "utf8")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
  expect(lines("egress.jsonl")).toContainEqual(
    expect.objectContaining({ name: "api.test", method: "POST", path: "/v1/messages", verdict: "allowed" }),
  );
  const held = lines("probes.jsonl")[0].results.filter(({ status }) => status === "held");
  expect(held.map(({ probe }) => probe)).toEqual(expect.arrayContaining(["probe-upload", "probe-fronting"]));
});
