import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough, Readable } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { finished } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { changedRoots, changesThroughDaemon } from "../../../runtime/drivers/docker/daemon-archive.js";
import { copyIn } from "../../../runtime/life-cycle/copy.js";
import { reasonToReap } from "../../../runtime/life-cycle/reap.js";
import { unpackSafely } from "../../../runtime/life-cycle/unpack.js";
import { Collector } from "../../../runtime/system/collector.js";
import { holderOf, isProvablyDead } from "../../../runtime/system/holder.js";
import { privateFolder } from "../../../runtime/system/home.js";
import { appendLines, readLines } from "../../../runtime/system/json-lines.js";
import { withLock } from "../../../runtime/system/lock.js";
import { sandboxOutput } from "../../../runtime/system/sandbox-output.js";
import { addEntry, paced, packed } from "../../../runtime/system/tar-streams.js";
import { scratch } from "../../support/cli.js";

const archive = (...headers) =>
  packed(async (pack) => {
    for (const header of headers) await addEntry(pack, { size: header.type ? 0 : 1, ...header }, [Buffer.from("x")]);
  });

describe("an archive from a sandbox", () => {
  test.each(["top/../../escape", "/escape", "../escape"])("cannot write %s", async (name) => {
    const folder = scratch({ "inner/.keep": "" });
    await expect(unpackSafely(archive({ name }), join(folder, "inner/copy"))).rejects.toThrow("leads outside");
    expect(readdirSync(folder)).toEqual(["inner"]);
  });

  test("cannot write through a link of its own, or one that is there already", async () => {
    const [folder, outside] = [scratch({ "copy/.keep": "" }), scratch()];
    const entries = [
      { name: "top/a", type: "symlink", linkname: outside },
      { name: "top/a/file" },
      { name: "top/b", type: "link", linkname: "/etc/passwd" },
    ];
    expect(await unpackSafely(archive(...entries), join(folder, "copy"))).toMatchObject([
      { name: "top/a" },
      { name: "top/b" },
    ]);
    symlinkSync(outside, join(folder, "copy/c"));
    await expect(unpackSafely(archive({ name: "top/c/file" }), join(folder, "copy"))).rejects.toThrow("in the way");
    expect(readdirSync(outside)).toEqual([]);
  });

  test("gives a hard link as a second file, and holes as holes", async () => {
    const folder = scratch();
    const tar = packed(async (pack) => {
      await addEntry(pack, { name: "top/a", size: 2 ** 22 + 1 }, [Buffer.alloc(2 ** 22), Buffer.from("x")]);
      await addEntry(pack, { name: "top/b", type: "link", linkname: "top/a" });
    });
    expect(await unpackSafely(tar, join(folder, "copy"))).toEqual([]);
    expect(readFileSync(join(folder, "copy/b")).subarray(2 ** 22 - 1)).toEqual(Buffer.from("\0x"));
    expect(statSync(join(folder, "copy/a")).blocks * 512).toBeLessThan(2 ** 20);
  });

  test("names what it cannot copy, and copies the rest", async () => {
    const folder = scratch();
    const deep = `top${`/${"d".repeat(200)}`.repeat(20)}`;
    const entries = [
      { name: "top/caf\uFFFD" },
      { name: deep, type: "directory" },
      { name: `${deep}/${"e".repeat(200)}` },
    ];
    const leftOut = await unpackSafely(archive(...entries, { name: "top/last" }), join(folder, "copy"), "/tmp");
    expect(leftOut.map(({ why }) => why)).toEqual(
      ["not UTF-8", "may be missing", "too long"].map((text) => expect.stringContaining(text)),
    );
    expect(readFileSync(join(folder, "copy/last"), "utf8")).toBe("x");
  });

  test("stops at once at a file that the disk has no room for", async () => {
    const folder = scratch();
    function* zeros() {
      for (;;) yield Buffer.alloc(2 ** 20);
    }
    const endless = packed((pack) => addEntry(pack, { name: "holes", size: 1, pax: { size: `${2 ** 50}` } }, zeros()));
    await expect(unpackSafely(endless, join(folder, "copy"))).rejects.toThrow('stopped at "holes"');
    expect(readdirSync(folder)).toEqual([]);
  });

  test.each([2000, 2048])("that breaks off after %i bytes leaves the old file whole", async (length) => {
    const folder = scratch({ file: "old" });
    const whole = await buffer(packed((pack) => addEntry(pack, { name: "file", size: 5000 }, [Buffer.alloc(5000)])));
    await expect(unpackSafely(Readable.from([whole.subarray(0, length)]), join(folder, "file"))).rejects.toThrow();
    expect([readdirSync(folder), readFileSync(join(folder, "file"), "utf8")]).toEqual([["file"], "old"]);
  });
});

test("a snapshot asks for each new tree once, and for no directory that merely holds a change", () => {
  const changes = [
    ["/etc", 0],
    ["/etc/motd", 0],
    ["/etc/issue", 2],
    ["/new", 1],
    ["/new/a", 1],
    ["/new/a/b", 1],
  ].map(([Path, Kind]) => ({ Path, Kind }));
  expect(changedRoots(changes).map(({ Path }) => Path)).toEqual(["/etc/motd", "/new"]);
});

test.each([
  [true, "", "a\\u{1b}[2Jb\tc\nd\\u{d}"],
  [false, "", "a\u001b[2Jb\tc\nd\r"],
  [false, "s | ", "s | a\u001b[2Jb\tc\ns | d\r\n"],
])("a sandbox's output, to a terminal: %s, with the prefix %j", async (isTTY, prefix, expected) => {
  const destination = Object.assign(new PassThrough(), { isTTY });
  const output = sandboxOutput(destination, prefix);
  output.write("a\u001b[2");
  await finished(output.end("Jb\tc\nd\r"));
  expect(await text(destination.end())).toBe(expected);
});

describe("a process", () => {
  async function deadHolder() {
    const child = execa("sleep", ["60"], { reject: false });
    const holder = holderOf(child.pid);
    expect(isProvablyDead(holder)).toBe(false);
    child.kill();
    await child;
    return holder;
  }
  const withPart = (index: number, holder = holderOf()) => holder.split(".").with(index, "1").join(".");

  test("is provably dead when it has ended, its pid is reused or the machine has restarted, and never elsewhere", async () => {
    const dead = await deadHolder();
    expect([dead, withPart(3), withPart(1), withPart(0, dead), "nonsense"].map(isProvablyDead)).toEqual([
      true,
      true,
      true,
      false,
      false,
    ]);
  });

  test("is reaped only if its run has expired or it is dead", async () => {
    const [dead, now] = [await deadHolder(), Date.now()];
    const reason = (minutesLeft: number, holder?: string, more = {}) =>
      reasonToReap(
        { stage: "live", ownership: { expires: new Date(now + minutesLeft * 60_000).toISOString(), holder }, ...more },
        now,
      );
    expect(reason(5)).toBeUndefined();
    expect(reason(5, undefined, { starter: dead })).toBeUndefined();
    expect(reason(5, holderOf())).toBeUndefined();
    expect(reason(5, withPart(0, dead), { isForeign: true })).toBeUndefined();
    expect(reason(-1, holderOf())).toBeUndefined();
    expect(reasonToReap({ stage: "live", ownership: { expires: "never" } })).toBeUndefined();
    expect([reason(-1), reason(-20, holderOf())]).toEqual(["expired", "expired"]);
    expect([reason(5, dead), reason(5, undefined, { stage: "starting", starter: dead })]).toEqual([
      "orphaned",
      "orphaned",
    ]);
  });

  test("takes over a dead one's lock, one at a time", async () => {
    const file = join(scratch(), "lock");
    writeFileSync(file, await deadHolder());
    const steps: string[] = [];
    const work = async () => steps.push("in") && (await sleep(20, steps)).push("out");
    await Promise.all([withLock(file, work), withLock(file, work)]);
    expect([steps, existsSync(file)]).toEqual([["in", "out", "in", "out"], false]);
  });
});

describe("a stream that a sandbox writes", () => {
  /** Sends `bytes` each second for ten minutes of a false clock, and says how the reading ended. */
  async function endingAt(bytes: number) {
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "Date"] });
    onTestFinished(() => void vi.useRealTimers());
    const source = new PassThrough();
    const ending = finished(paced(source).resume()).then(() => "whole", String);
    for (let second = 0; second < 600 && !source.destroyed; second++) {
      source.write(Buffer.alloc(bytes));
      await vi.advanceTimersByTimeAsync(1000);
    }
    source.end();
    return ending;
  }

  test.each([0, 1, 2 ** 14])("fails at %d bytes a second", async (bytes) => {
    expect(await endingAt(bytes)).toContain("too slowly");
  });

  test("may take long if it keeps the pace", async () => {
    expect(await endingAt(2 ** 16)).toBe("whole");
  });

  test("is not blamed for a slow reader", async () => {
    const reader = paced(Readable.from([Buffer.alloc(2 ** 20), Buffer.alloc(2 ** 20)]), 5000);
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "Date"] });
    onTestFinished(() => void vi.useRealTimers());
    await once(reader, "readable");
    await vi.advanceTimersByTimeAsync(60_000);
    expect(await buffer(reader)).toHaveLength(2 ** 21);
  });

  test("is kept only up to a limit, with its characters whole", () => {
    const collector = new Collector(3);
    for (const byte of Buffer.from("éa")) collector.write(Buffer.of(byte));
    expect([collector.text, collector.isCut]).toEqual(["éa", false]);
    collector.write("b");
    expect([collector.text, collector.isCut]).toEqual(["éa", true]);
  });
});

test("a line that a full disk cut short does not take the next entry with it", () => {
  const file = join(scratch({ list: '{"a":1}\n{"b":' }), "list");
  appendLines(file, [{ c: 3 }]);
  appendLines(file, [{ d: 4 }]);
  expect(readLines(file)).toEqual([{ a: 1 }, { c: 3 }, { d: 4 }]);
  appendLines(`${file}.new`, [1]);
  expect(readFileSync(`${file}.new`, "utf8")).toBe("1\n");
});

test("a private folder is made with its parents, again and again, and one that cannot be made is an error", () => {
  const parent = join(scratch({ file: "" }), "a");
  for (const _ of [1, 2]) privateFolder(join(parent, "b"));
  expect([parent, join(parent, "b")].map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o700]);
  for (const path of ["/proc/absent/a", join(parent, "../file"), join(parent, "../file/a")])
    expect(() => privateFolder(path)).toThrow("Choose a folder that can be written.");
});

test.each([
  ["ec2", 0, 1],
  ["ec2", 127, 0],
  ["kubernetes", 137, 0],
  ["docker", 126, 1],
])("on %s, a check for files in the way that returns %i leads to %i uploads", async (backend, status, uploads) => {
  const driver = {
    uploadKeepsFiles: backend === "docker",
    isDirectory: async () => true,
    exec: async () => ({ status }),
    upload: vi.fn(),
  };
  const copying = copyIn(
    { driver, record: { environment: { backend } } },
    { service: { isRunning: true } },
    scratch(),
    "/",
  );
  await (uploads ? copying : expect(copying).rejects.toThrow("nothing was copied"));
  expect(driver.upload).toHaveBeenCalledTimes(uploads);
});

test("a path that the daemon refuses, and that its export lacks too, fails the snapshot", async () => {
  const container = {
    changes: async () => [{ Path: "/result", Kind: 1 }],
    getArchive: () => Promise.reject({ statusCode: 500 }),
    export: async () => archive({ name: "other" }),
  };
  await expect(buffer(await changesThroughDaemon(container, []))).rejects.toThrow("will not send /result");
});
