import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { openPage } from "../../support/browser.js";
import { sandfleet, scratch } from "../../support/cli.js";
import { GATEWAY_ALLOW, GATEWAY_MIRRORS, gatewayCases } from "../../support/gateway-cases.js";
import {
  containerOf,
  docker,
  environmentFile,
  IDLE,
  labFile,
  readJson,
  requireLab,
  shell,
  up,
} from "../../support/lab.js";

requireLab("docker");

const out = join(scratch(), "out");
const HOSTILE = "<img src=x onerror=alert(1)>\u001b[2J";
let run = "";
let container = "";

beforeAll(async () => {
  const environment = {
    name: "gateway",
    profile: "T0.H1.N1",
    count: 2,
    mirrors: GATEWAY_MIRRORS,
    services: { default: IDLE },
  };
  const list = `# The team's list\r\n${GATEWAY_ALLOW.slice(1).join("\r\n")}\r\n`;
  run = await up(
    environmentFile({ ...environment, allow: ["Packages.Test.", { include: "team.txt" }] }, { "team.txt": list }),
    "--out",
    out,
  );
  container = await containerOf(run, "gateway-0", "default");
});
afterAll(() => sandfleet(["destroy", run, "--discard"]));

describe("the gateway", () => {
  gatewayCases({
    closesHost: true,
    hasHelpers: true,
    shell: (script) => execa("docker", ["exec", container, "sh", "-c", script], { reject: false }),
  });
});

describe("with no proxy settings", () => {
  const inSecond = (script: string) => shell(run, script, "--sandbox", "1");
  const publish = (path: string) => {
    mkdirSync(labFile(`www/${path}`), { recursive: true });
    return labFile(`www/${path}`);
  };

  beforeAll(async () => {
    const wheel = "demo-1.0-py3-none-any.whl";
    const build = `import zipfile
with zipfile.ZipFile("${wheel}", "w") as z:
    z.writestr("demo.py", "print('installed')")
    z.writestr("demo-1.0.dist-info/METADATA", "Metadata-Version: 2.1\\nName: demo\\nVersion: 1.0\\n")
    z.writestr("demo-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
    z.writestr("demo-1.0.dist-info/RECORD", "")`;
    await execa("python3", ["-c", build], { cwd: publish("cdn.files.test") });
    for (const index of ["packages.test", "unlisted.test"]) {
      writeFileSync(
        join(publish(`${index}/simple/demo`), "index.html"),
        `<a href="https://cdn.files.test/${wheel}">${wheel}</a>`,
      );
    }
  });

  const pip = (index: string) =>
    `pip install --break-system-packages --disable-pip-version-check --retries 1 --index-url https://${index}/simple demo`;

  test("pip fails at once for an index off the list, and `denied` says what to allow", async () => {
    const result = await inSecond(pip("unlisted.test"));
    expect(result.exitCode).toBe(1);
    expect(result.stderr).toContain("Name or service not known");
    expect(result.stderr).not.toMatch(/timed out/i);

    const { denied, allow } = JSON.parse((await sandfleet(["denied", run, "--format", "json"])).stdout);
    expect(denied.filter(({ sandbox }) => sandbox === "gateway-1")).toEqual([
      { sandbox: "gateway-1", name: "unlisted.test", reason: "not-listed", count: 2 },
    ]);
    expect(allow).toContain("unlisted.test");
    expect((await sandfleet(["denied", run])).stdout).toMatch(/allow:\n(.*\n)* {2}- unlisted\.test/);
  });

  test("pip installs from an allowed index", async () => {
    expect((await inSecond(`${pip("packages.test")} >&2 && python3 -m demo`)).stdout).toBe("installed");
  });

  test("git clones, and apt reads an index", async () => {
    const setUp = `git init -q work && git -C work -c user.name=lab -c user.email=lab@example.org commit -q --allow-empty -m cloned
      git clone -q --bare work repo.git && git -C repo.git gc -q && git -C repo.git update-server-info
      mkdir debian; printf 'Package: demo\\nVersion: 1.0\\nArchitecture: all\\nFilename: demo.deb\\nSize: 1\\n' > debian/Packages`;
    await execa("sh", ["-ec", setUp], { cwd: publish("tools.files.test") });
    const { stdout, stderr } =
      await inSecond(`git clone -q https://tools.files.test/repo.git /tmp/repo && git -C /tmp/repo log --format=%s
      rm -f /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] http://tools.files.test/debian ./' > /etc/apt/sources.list
      apt-get -qq update >&2 && apt-cache show demo | head -1`);
    expect(stdout, stderr).toBe("cloned\nPackage: demo");
  });
});

test("`denied` names a port and a dead site, and takes apt's service lookups for no refusal", async () => {
  const connect = "import socket; socket.create_connection(('ssh.files.test', 22)).recv(1)";
  await shell(
    run,
    `curl -s https://tls.files.test:8443 https://dead.awkward.test; python3 -c "${connect}"`,
    "--sandbox",
    "1",
  );
  const rows = (await sandfleet(["denied", run])).stdout.split("\n").filter((row) => row.startsWith("gateway-1"));
  expect(rows.map((row) => row.split(/ +/)[2]).sort()).toEqual([
    "dead.awkward.test",
    "ssh.files.test:22",
    "tls.files.test:8443",
    "unlisted.test",
  ]);
});

test("verify holds while a sandbox keeps as many connections open as it can", async () => {
  const hold = `import socket, sys
held = [socket.create_connection(("packages.test", 80)) for _ in range(2100)]
print("holding", flush=True); sys.stdin.read()`;
  const holder = execa("docker", ["exec", "-i", container, "prlimit", "--nofile=4096", "python3", "-c", hold]);
  await once(holder.stdout, "data");
  const verified = await sandfleet(["verify", run]);
  holder.stdin.end();
  await holder;
  expect(verified.exitCode, verified.stdout).toBe(0);
});

test("the gateway fails closed when its name server dies, and only for its own sandbox", async () => {
  const gateway = await containerOf(run, "gateway-1", "sandfleet-gateway");
  const address = (await shell(run, "getent hosts packages.test", "--sandbox", "1")).stdout.split(" ")[0];
  await docker("exec", gateway, "sh", "-c", "kill -9 $(grep -lx dnsmasq /proc/[0-9]*/comm | cut -d/ -f3)").catch(
    () => {},
  );
  await docker("wait", gateway);

  expect(
    (await shell(run, `curl -sm 5 --connect-to ::${address}: https://packages.test`, "--sandbox", "1")).exitCode,
  ).not.toBe(0);
  expect((await shell(run, "curl -sm 20 https://packages.test", "--sandbox", "0")).exitCode).toBe(0);
  expect((await sandfleet(["denied", run])).stdout).toContain("gateway-1");
  await docker("start", gateway);
});

test("markup and escapes from a sandbox stay text in the terminal and in the report", async () => {
  const hello = `import socket, ssl, sys
s = socket.create_connection(("packages.test", 443))
try: ssl.create_default_context().wrap_socket(s, server_hostname=sys.argv[1].encode())
except OSError: pass`;
  await docker("exec", container, "python3", "-c", hello, HOSTILE);
  await docker("exec", container, "ln", "-s", "/etc/passwd", `/tmp/${HOSTILE}`);

  const denied = await sandfleet(["denied", run]);
  const copied = await sandfleet(["cp", `${run}:/tmp`, scratch()]);
  expect(denied.stdout).toContain("<img src=x onerror=alert(1)>\\u{1b}[2j");
  expect(copied.stderr).toContain("<img src=x");
  expect(denied.stdout + copied.stderr).not.toContain("\u001b");

  const ended = await sandfleet(["destroy", run]);
  expect(ended).toMatchObject({ exitCode: 0, stderr: expect.stringContaining(`sandfleet denied ${run}`) });
  expect(readJson(out, "manifest.json").environment.allow).toEqual([...GATEWAY_ALLOW].sort());
  expect(readFileSync(join(out, "egress.jsonl"), "utf8")).toContain('"name":"unlisted.test"');
  expect((await sandfleet(["denied", run])).stdout).toContain("unlisted.test");

  const { page, events } = await openPage(join(out, "report.html"));
  expect(await page.innerText("#verdict")).toContain("The boundary held");
  expect(await page.innerText("#denied")).toContain("<img src=x onerror=alert(1)>");
  expect(await page.innerText("dl")).toContain("*.files.test");
  expect(await page.innerText("#limits")).toMatch(/fronting[\s\S]*uploads/);
  expect(await page.innerText("#snapshots")).toContain("default.files.tar");
  expect(await page.locator("#boundary .held").count()).toBe(7);
  expect(await page.locator("img, script").count()).toBe(0);
  expect(await page.evaluate("document.documentElement.scrollWidth <= innerWidth")).toBe(true);
  expect(events).toEqual([]);
});
