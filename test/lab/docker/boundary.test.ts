/** What sandboxes can reach, tried with ordinary tools rather than with sandfleet's own probes. */
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmodSync, existsSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { sandfleet, scratch } from "../../support/cli.js";
import {
  docker,
  environmentFile,
  fromTar,
  IDLE,
  IMAGE,
  labFile,
  leftovers,
  requireLab,
  shell,
  up,
} from "../../support/lab.js";

requireLab("docker");

const WEB = {
  image: IMAGE,
  command: ["python3", "-m", "http.server", "8000"],
  healthcheck: { test: "curl -sf localhost:8000", interval: "5s", retries: 30 },
};
const listener = createServer((_, response) => response.end("the host"));
const runs = { N0: "", N2: "" };
let hostPort = 0;

beforeAll(async () => {
  await once(listener.listen(0, "::"), "listening");
  hostPort = (listener.address() as { port: number }).port;
  const start = (level: string) =>
    up(
      environmentFile({
        name: `reach-${level.toLowerCase()}`,
        profile: `T0.H1.${level}`,
        count: 2,
        services: { default: IDLE, web: WEB },
      }),
    );
  [runs.N0, runs.N2] = await Promise.all([start("N0"), start("N2")]);
});

afterAll(async () => {
  listener.close();
  await Promise.all(Object.values(runs).map((run) => sandfleet(["destroy", run, "--discard"])));
  expect(await leftovers("reach-")).toEqual([]);
});

const reaches = async (run: string, url: string, ...flags: string[]) => {
  const { exitCode, stderr } = await shell(
    run,
    `curl --silent --globoff --max-time 5 --output /dev/null '${url}'`,
    ...flags,
  );
  // Anything else would mean that curl did not get as far as trying.
  expect([0, 6, 7, 28], stderr).toContain(exitCode);
  return exitCode === 0;
};

describe.each(["N0", "N2"] as const)("at %s a sandbox", (level) => {
  test("reaches its own other service, and not another sandbox's", async () => {
    const address = (await shell(runs[level], "hostname -i", "--sandbox", "1", "--service", "web")).stdout;
    expect(await reaches(runs[level], "http://web:8000")).toBe(true);
    expect(await reaches(runs[level], `http://${address}:8000`, "--sandbox", "1")).toBe(true);
    expect(await reaches(runs[level], `http://${address}:8000`, "--sandbox", "0")).toBe(false);
  });

  test(`${level === "N0" ? "reaches" : "does not reach"} the stand-in internet`, async () => {
    const name = `${randomBytes(6).toString("hex")}.test`;
    expect(await reaches(runs[level], `https://${name}`)).toBe(level === "N0");
    expect(await reaches(runs[level], "http://203.0.113.10")).toBe(level === "N0");
    expect(readFileSync(labFile("dns.log"), "utf8").includes(name)).toBe(level === "N0");
  });

  test("reaches no listener on the host, no private network and no link-local service", async () => {
    const open = await docker(
      "run",
      "--rm",
      IMAGE,
      "curl",
      "-s",
      `http://203.0.113.1:${hostPort}`,
      "http://10.99.0.10",
      "http://169.254.77.77",
    );
    expect(open).toMatch(/the host.*10\.99\.0\.10.*169\.254\.77\.77/s);

    const networks = (await docker("network", "ls", "-q", "--filter", `label=sandfleet.run=${runs[level]}`)).split(
      "\n",
    );
    const bridges = (
      await docker("network", "inspect", "--format", "{{(index .IPAM.Config 0).Gateway}}", ...networks)
    ).split("\n");
    const urls = [
      ...["203.0.113.1", "[2001:db8::1]", ...bridges].map((host) => `http://${host}:${hostPort}`),
      "http://10.99.0.10",
      "http://169.254.77.77",
    ];
    expect(await Promise.all(urls.map((url) => reaches(runs[level], url)))).toEqual(urls.map(() => false));
    expect((await shell(runs[level], "ip -6 -o address show dev eth0")).stdout).toBe("");
  });
});

describe("a live run", () => {
  test("is listed", async () => {
    const listed = JSON.parse((await sandfleet(["ls", "--format", "json"])).stdout).runs;
    expect(listed).toContainEqual(
      expect.objectContaining({ run: runs.N2, profile: "T0.H1.N2", owner: "root", state: "live" }),
    );
    expect((await sandfleet(["ls"])).stdout).toMatch(
      new RegExp(`${runs.N0} +T0.H1.N0 +docker +root +\\d+[sm] +in 4h +live`),
    );
  });

  test("holds its services to the process limit", async () => {
    const script = `python3 -c 'import threading, time
try:
    for n in range(1000): threading.Thread(target=time.sleep, args=[60], daemon=True).start()
finally: print(n)'`;
    expect(Number((await shell(runs.N2, script, "--sandbox", "1")).stdout)).toSatisfy(
      (made) => made > 200 && made < 256,
    );
  });

  test("passes binary input, output and the status through exec", async () => {
    const input = randomBytes(3_000_000);
    const result = await sandfleet(["exec", runs.N2, "--", "sh", "-c", "cat; exit 9"], {
      input,
      encoding: "buffer",
      stripFinalNewline: false,
    });
    expect(result.exitCode).toBe(9);
    expect(input.equals(result.stdout as Uint8Array)).toBe(true);
    expect(await sandfleet(["exec", runs.N2, "--", "head", "-c", "1"], { input })).toMatchObject({ exitCode: 0 });
    expect(await shell(runs.N2, "true", "--service", "db")).toMatchObject({
      exitCode: 125,
      stderr: expect.stringContaining("default, web"),
    });
  });

  test("copies folders in and out, with odd names", async () => {
    const [data, odd] = [randomBytes(200_000), `it's "ödd" $(name) ${"x".repeat(120)}`];
    const here = scratch({ [`tree/deep/${odd}`]: data, "tree/run.sh": "echo hello" });
    chmodSync(join(here, "tree/run.sh"), 0o755);

    expect((await sandfleet(["cp", join(here, "tree"), `${runs.N2}:/srv`])).exitCode).toBe(0);
    expect((await sandfleet(["cp", join(here, "tree/run.sh"), `${runs.N2}:/bin/greet`])).exitCode).toBe(0);
    expect((await shell(runs.N2, "greet")).stdout).toBe("hello");
    expect((await sandfleet(["cp", `${runs.N2}:/srv/tree`, join(here, "back")])).exitCode).toBe(0);
    expect(data.equals(readFileSync(join(here, "back/deep", odd)))).toBe(true);
    expect((await sandfleet(["cp", `${runs.N2}:/nothing`, here])).exitCode).toBe(2);
    expect((await sandfleet(["cp", join(here, "tree"), `${runs.N2}:/no/such/folder`])).exitCode).toBe(2);
  });

  test("copies out no link or setuid bit, and writes through no link", async () => {
    const here = scratch({ "precious.txt": "mine", "bait/.keep": "" });
    symlinkSync(join(here, "precious.txt"), join(here, "bait/tool"));
    await shell(runs.N2, "mkdir /bait; ln -s /etc/passwd /bait/link; echo x > /bait/tool; chmod 4777 /bait/tool");

    const result = await sandfleet(["cp", `${runs.N2}:/bait`, here]);
    expect(result).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("bait/link") });
    expect(existsSync(join(here, "bait/link"))).toBe(false);
    expect(statSync(join(here, "bait/tool")).mode & 0o7022).toBe(0);
    expect(readFileSync(join(here, "precious.txt"), "utf8")).toBe("mine");
  });

  test("is snapshotted and goes on, also with very many changes and a name that is not UTF-8", async () => {
    await shell(
      runs.N0,
      String.raw`for n in $(seq 300); do echo $n > /etc/many-$n; done; printf odd > "$(printf '/etc/\377')"`,
    );
    const { stdout, stderr } = await sandfleet(["snapshot", runs.N0, "--format", "json"]);
    const { folder, snapshots } = JSON.parse(stdout || stderr);
    const { file } = snapshots.find((entry) => entry.file.endsWith("reach-n0-0/default.files.tar"));

    expect(await fromTar(join(folder, file), "etc/many-300")).toBe("300");
    expect(readFileSync(join(folder, file)).includes("odd\0")).toBe(true);
    expect(statSync(join(folder, file)).size).toBeLessThan(1_000_000);
    expect((await shell(runs.N0, "echo alive")).stdout).toBe("alive");
    expect((await sandfleet(["snapshot", "ls", runs.N0])).stdout).toContain(file);
  });
});
