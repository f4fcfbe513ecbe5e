import { existsSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { launchScript } from "../../../core/launch.js";
import { GuestFiles } from "../../../runtime/drivers/shared/guest-files.js";
import { groupSandboxes, runsOf } from "../../../runtime/drivers/shared/labelled.js";
import { SharedReading } from "../../../runtime/drivers/shared/live-readings.js";
import { eventually, poll } from "../../../runtime/system/poll.js";
import { untarred } from "../../../runtime/system/tar-streams.js";
import { scratch } from "../../support/cli.js";

afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllEnvs();
});

describe("a labelled run", () => {
  const labels = {
    "sandfleet.format": "1",
    "sandfleet.run": "a",
    "sandfleet.owner": "me",
    "sandfleet.profile": "T0.H3.N2",
    "sandfleet.ttl": "3600",
  };
  const at = (hour: number) => new Date(Date.UTC(2026, 0, 1, hour));
  beforeEach(() => vi.stubEnv("SANDFLEET_HOME", scratch()));

  test("dates from its oldest resource and expires with its newest, in any order", () => {
    const resources = [2, 5, 1].map((hour) => ({ labels, created: at(hour) }));
    for (const listed of [resources, resources.toReversed(), [...resources, { labels, uniqueId: "vpc-1" }]])
      expect(runsOf(listed)).toMatchObject([
        { created: at(1).toISOString(), ownership: { expires: at(6).toISOString() } },
      ]);
  });

  test("with no dated resource expires from when it was first seen, and a new one does not inherit that", () => {
    const expiry = (hour: number, uniqueId: string) => {
      vi.setSystemTime(at(hour));
      return runsOf([{ labels, uniqueId }])[0].ownership.expires;
    };
    const expected = [2, 2, 10].map((hour) => at(hour).toISOString());
    expect([expiry(1, "vpc-1"), expiry(9, "vpc-1"), expiry(9, "vpc-2")]).toEqual(expected);
  });

  test("is not made of a stranger's labels", () => {
    expect(runsOf([{ labels: {} }, { labels: { ...labels, "sandfleet.run": "../a" } }])).toEqual([]);
  });
});

test("sandboxes come in natural order, with the gateway apart", () => {
  const members = [
    { sandbox: "box-10", service: "a" },
    { sandbox: "box-2", service: "door", isGateway: true },
    { sandbox: "box-2", service: "b" },
  ];
  expect(groupSandboxes(members)).toEqual([
    { name: "box-2", services: ["b"], gateway: "door" },
    { name: "box-10", services: ["a"] },
  ]);
});

test("a shared reading is read once while fresh, and again after a failure", async () => {
  const read = vi.fn().mockRejectedValueOnce(new Error("down")).mockResolvedValueOnce(1).mockResolvedValueOnce(2);
  const reading = new SharedReading(60_000, read);
  await expect(reading.get()).rejects.toThrow("down");
  expect([await reading.get(), await reading.get()]).toEqual([1, 1]);
  vi.setSystemTime(Date.now() + 60_000);
  expect(await reading.get()).toBe(2);
});

describe("a wait", () => {
  test("ends at its deadline", async () => {
    expect(await poll({ seconds: 0 }, () => undefined)).toBeUndefined();
    await expect(eventually({ seconds: 0, what: "Godot" }, () => undefined)).rejects.toThrow("waiting for Godot");
  });

  test("takes false for an answer", async () => expect(await poll({ seconds: 60 }, () => false)).toBe(false));

  test("ends with its signal's reason", async () => {
    const controller = new AbortController();
    const waiting = poll({ seconds: 3600, signal: controller.signal }, () => controller.abort(new Error("Ctrl-C")));
    await expect(waiting).rejects.toThrow("Ctrl-C");
  });
});

describe("files over exec", () => {
  const over = (prelude = "") =>
    new GuestFiles("db", async (script, { stdin, stdout, stderr }) => {
      const child = execa("sh", ["-c", prelude + script], { reject: false, input: stdin ?? "", buffer: false });
      child.stdout.pipe(stdout, { end: false });
      child.stderr.pipe(stderr, { end: false });
      return (await child).exitCode;
    });
  const namesIn = async (tar) => {
    const names = [];
    for await (const { header } of untarred(tar)) names.push(header.name);
    return names;
  };

  test("any name stays text, both ways", async () => {
    const [from, to] = [scratch(), scratch()];
    const name = `-a\\n '$(exit 9)`;
    writeFileSync(join(from, name), "x");
    mkdirSync(join(to, "b\\t"));
    await over().upload(join(to, "b\\t"), await over().download(join(from, name)));
    expect(readdirSync(join(to, "b\\t"))).toEqual([name]);
  });

  test("a link to nowhere exists, and a missing path is the user's mistake", async () => {
    const folder = scratch();
    symlinkSync("nowhere", join(folder, "link"));
    expect(await namesIn(await over().download(join(folder, "link")))).toEqual(["link"]);
    await expect(over().download(join(folder, "none"))).rejects.toThrow("db has no");
    expect([await over().isDirectory(folder), await over().isDirectory(join(folder, "link"))]).toEqual([true, false]);
  });

  test.each([
    ["tar: a: file changed as we read it", true],
    ["tar: a: Permission denied", false],
  ])("status 1 from tar with %j leaves the archive whole: %s", async (complaint, isWhole) => {
    const files = over(`tar() { command tar "$@"; echo '${complaint}' >&2; return 1; }; `);
    const names = namesIn(await files.download(join(scratch({ a: "x" }), "a")));
    await (isWhole ? expect(names).resolves.toEqual(["a"]) : expect(names).rejects.toThrow(complaint));
  });
});

test("a launch gives 126 for a folder that is missing, and runs nothing", async () => {
  const marker = join(scratch(), "ran");
  const script = launchScript(["touch", marker], { workingDir: "/no/such/folder" });
  expect([(await execa("sh", ["-c", script], { reject: false })).exitCode, existsSync(marker)]).toEqual([126, false]);
});
