import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { sandfleet, scratch } from "../../support/cli.js";
import { environmentFile, IDLE, leftovers, readJson, requireLab } from "../../support/lab.js";

requireLab("docker");

const services = { default: IDLE };
const linesOf = (...path: string[]) =>
  readFileSync(join(...path), "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

/** Opens a connection during setup and leaves it open. Once /tmp/go exists, it says whether that still works. */
const LINGERER = `import http.client, os, time
connection = http.client.HTTPConnection("setup.test", timeout=10)
connection.request("GET", "/"); connection.getresponse().read()
if os.fork(): os._exit(0)
for descriptor in (0, 1, 2): os.close(descriptor)
while not os.path.exists("/tmp/go"): time.sleep(0.1)
try: connection.request("GET", "/"); connection.getresponse().read(); state = "open"
except OSError: state = "cut"
open("/tmp/state", "w").write(state + "\\n")`;

test.concurrent.for(["N1", "N2"])("at %s, setup has a wider door, and the workload does not", async (network) => {
  const name = `setup-${network.toLowerCase()}`;
  const prepare = `curl -sS https://read.test >/tmp/fetched; curl -sS -d x https://read.test >>/tmp/fetched; python3 -c "$0"`;
  const file = environmentFile({
    name,
    profile: `T1.H1.${network}`,
    services,
    allow: network === "N1" ? ["always.test"] : [],
    trust: [process.env.SANDFLEET_LAB_CA],
    setup: { allow: ["setup.test", { name: "read.test", access: "read" }], command: ["sh", "-ec", prepare, LINGERER] },
  });
  const workload = `cat /tmp/fetched; touch /tmp/go; until [ -s /tmp/state ]; do sleep 0.1; done; cat /tmp/state
    for name in setup always; do curl -sm 10 https://$name.test || echo "no $name"; done`;
  const out = join(scratch(), "out");
  const { stdout, stderr } = await sandfleet(["run", file, "--out", out, "--", "sh", "-c", workload]);

  expect(stdout.split("\n"), stderr).toEqual([
    expect.stringContaining("host=read.test"),
    expect.stringContaining("wrong-request"),
    "cut",
    "no setup",
    network === "N1" ? expect.stringContaining("host=always.test") : "no always",
  ]);
  const setup = linesOf(out, "setup.jsonl");
  expect(setup).toContainEqual(expect.objectContaining({ name: "setup.test", method: "GET", verdict: "allowed" }));
  expect(setup.at(-1).kind).toBe("closed");
  expect(linesOf(out, "probes.jsonl")[0].time > setup.at(-1).time).toBe(true);
  expect(readFileSync(join(out, "report.html"), "utf8")).toMatch(/During setup only.*setup\.test/);
  expect(await leftovers(name)).toEqual([]);
});

test.concurrent("a setup command that fails ends the run, and says what it was refused", async () => {
  const setup = { allow: ["setup.test"], command: ["curl", "-sS", "https://missing.test"] };
  const file = environmentFile({ name: "setup-fails", profile: "T0.H1.N2", services, setup });
  const { exitCode, stdout, stderr } = await sandfleet(["run", file, "--", "echo", "acted"]);
  expect({ exitCode, stdout }).toEqual({ exitCode: 125, stdout: "" });
  expect(stderr).toMatch(/the setup command returned 6.*\n.*refused missing\.test/);
  expect(await leftovers("setup-fails")).toEqual([]);
});

test.concurrent("learn finds the whole list in one run, and its evidence says N0", async () => {
  const setup = { command: ["curl", "-sS", "https://setup.test"] };
  const file = environmentFile({ name: "learn", profile: "T0.H1.N1", services, allow: ["unused.test"], setup });
  const [list, out] = ["learned.txt", "out"].map((name) => join(dirname(file), name));
  const task = `curl -sSL 'https://hub.test/redirect?http://a.b.cdn.test/file'; getent hosts only-looked-up.test
    curl -s http://a.private.test; curl -s https://hub.test:8443; true`;
  const result = await sandfleet(["learn", file, "--write", list, "--out", out, "--", "sh", "-c", task]);

  expect(result.exitCode, result.stderr).toBe(0);
  const lines = result.stdout.split("\n");
  expect(lines.filter((line) => !line.startsWith("#")).join("\n")).toBe(
    "allow:\n  - a.b.cdn.test\n  - hub.test\nsetup:\n  allow:\n    - setup.test",
  );
  expect(lines.filter((line) => line.startsWith("# Not reached")).join()).toMatch(/a\.private\.test.*hub\.test:8443/);
  expect(readJson(out, "manifest.json").profile).toBe("T0.H1.N0");

  const next = environmentFile({ name: "next", profile: "T0.H1.N1", services, allow: [{ include: list }] });
  expect((await sandfleet(["explain", next])).stdout).toMatch(/a\.b\.cdn\.test, over.*\n.*hub\.test, over/);
  expect((await sandfleet(["learn", file, "--write", file, "--", "true"])).stderr).toContain("did not write it");
});
