/** Reading snapshots, which are made here with the system's tar as a hostile sandbox could have left them. */
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { buffer } from "node:stream/consumers";
import { execa } from "execa";
import { beforeAll, expect, test, vi } from "vitest";
import { diff } from "../../../review/diff.js";
import { changesIn } from "../../../runtime/life-cycle/saved/changes.js";
import { openSaved } from "../../../runtime/life-cycle/saved/find-saved.js";
import { copySaved, printSaved } from "../../../runtime/life-cycle/saved/read-files.js";
import { ROOT, sandfleet, scratch } from "../../support/cli.js";

const image = { read: async (path: string) => Buffer.from(path === "/etc/motd" ? "old\n" : ""), close: vi.fn() };
vi.mock("../../../runtime/drivers/index.js", () => ({ driverFor: async () => ({ openImage: async () => image }) }));

const PLACE = "snapshots/final/box-0";
const listing = (...files: string[]) =>
  files.map((file) => `${JSON.stringify({ label: "final", sandbox: "box-0", file })}\n`).join("");
const outside = scratch({ secret: "the host's" });
const folder = scratch({
  "findings.json": [],
  "samples.jsonl": "",
  "snapshots.jsonl": listing(`${PLACE}/default.files.tar`, `${PLACE}/default.logs.tar`),
});

beforeAll(async () => {
  const state = {
    image: `sha256:${"0".repeat(64)}`,
    added: ["/new", "/var/tmp/sandbox-services"],
    deleted: ["/etc/issue"],
    notSaved: ["/new/large"],
  };
  const files = {
    "state.json": state,
    "etc/motd": "new\n",
    "new/note": "hello\n",
    "var/tmp/sandbox-services/tool": "x",
  };
  mkdirSync(join(folder, PLACE), { recursive: true });
  const script = `ln new/note new/second; ln -s ${outside} new/out; printf 'a\\0' >"new/$(printf 'x\\nchanged \\033[2J')"
    printf start >new/holes; truncate -s 3M new/holes; printf end >>new/holes; truncate -s 5M new/holes
    tar --format=posix --sparse --sort=name -cf $0/default.files.tar etc new var/tmp/sandbox-services
    echo planted >planted; tar --format=posix -rf $0/default.files.tar --transform 's,planted,new/out/planted,' planted
    tar --format=posix -P -rf $0/default.files.tar --transform 's,planted,new/../../../escaped,' planted
    tar -cf $0/default.logs.tar state.json`;
  await execa("sh", ["-ec", script, join(folder, PLACE)], { cwd: scratch(files) });
});

async function cat(path: string, run = folder) {
  const output = new PassThrough();
  const [bytes] = await Promise.all([buffer(output), printSaved(openSaved(run), path, output)]);
  return bytes;
}

test("diff tells added from changed and deleted, compares text, and sets the harness's apart", async () => {
  const { changes, harness, notSaved, warnings } = await changesIn(openSaved(folder));
  const of = (path: string) => changes.find((change) => change.path === path);
  expect(of("/etc/issue")).toEqual({ path: "/etc/issue", change: "deleted" });
  expect(of("/etc/motd")).toMatchObject({ change: "changed", diff: expect.stringContaining("-old\n+new") });
  expect(of("/new/note")).toMatchObject({ change: "added", diff: expect.stringContaining("+hello") });
  expect(of("/new/holes")).toMatchObject({ change: "added", size: 5 * 2 ** 20 });
  expect(of("/new/out")).toMatchObject({ type: "symlink", target: outside });
  expect(of("/etc")).toBeUndefined();
  expect(harness.map(({ path }) => path)).toEqual(["/var/tmp/sandbox-services", "/var/tmp/sandbox-services/tool"]);
  expect([notSaved, warnings, image.close.mock.calls.length]).toEqual([["/new/large"], [], 1]);
});

test("diff shows a name as one line of text, and says when the image cannot be read", async () => {
  const env = { DOCKER_HOST: `unix://${join(scratch(), "none.sock")}`, SANDFLEET_HOME: scratch() };
  const { stdout, stderr, exitCode } = await sandfleet(["snapshot", "diff", folder], { env });
  expect([exitCode, stderr]).toEqual([0, expect.stringContaining("not compared with the image's")]);
  expect(stdout).toContain("/new/x\\u{a}changed \\u{1b}[2J");
  expect(stdout).toContain("2 more are in the harness's places");
});

test("cat gives a file by either name, with its holes, and follows no link", async () => {
  expect([`${await cat("/new/note")}`, `${await cat("new/second")}`]).toEqual(["hello\n", "hello\n"]);
  const expected = Buffer.alloc(5 * 2 ** 20);
  expected.write("start");
  expected.write("end", 3 * 2 ** 20);
  expect((await cat("/new/holes")).equals(expected)).toBe(true);
  await expect(cat("/new/out")).rejects.toThrow("is a link to");
  await expect(cat("/new/out/secret")).rejects.toThrow("has no /new/out/secret");
  await expect(cat("/etc/issue")).rejects.toThrow("it was deleted");
  await expect(cat("/new/large")).rejects.toThrow("it could not be saved");
});

test("cp writes nothing outside its destination, and names what it lacks", async () => {
  const parent = scratch();
  const leftOut = await copySaved(openSaved(folder), "/new", parent);
  expect(leftOut.map(({ name }) => name)).toEqual(["new/out", "new/large"]);
  expect(readFileSync(join(parent, "new/second"), "utf8")).toBe("hello\n");
  expect([readdirSync(outside), readdirSync(parent)]).toEqual([["secret"], ["new"]]);
  expect(existsSync(join(parent, "../escaped"))).toBe(false);

  await copySaved(openSaved(folder), "/new/second", join(parent, "alone"));
  expect(readFileSync(join(parent, "alone"), "utf8")).toBe("hello\n");
});

test("a folder's list cannot point at a file outside it", async () => {
  const forged = scratch({ "findings.json": [], "snapshots.jsonl": listing("a/default.files.tar") });
  symlinkSync(join(folder, PLACE), join(forged, "a"));
  await expect(cat("/new/note", forged)).rejects.toThrow("outside the run's folder");
});

test("a snapshot that the back end holds is named, and one of the first release is read", async () => {
  const held = scratch({ "findings.json": [], "snapshots.jsonl": '{"sandbox":"box-0","id":"snap-1"}\n' });
  expect(() => openSaved(held)).toThrow("snap-1");
  const { changes } = await changesIn(openSaved(join(ROOT, "test/fixtures/stored-1/run")));
  expect(new Set(changes.map(({ change }) => change))).toEqual(new Set(["written"]));
});

test("diff compares two runs' folders, and refuses one that is no run's", async () => {
  const released = join(ROOT, "test/fixtures/stored-1/run");
  const environment = JSON.parse(readFileSync(join(released, "environment.json"), "utf8"));
  const profile = { ...environment.profile, network: "N0" };
  const wider = scratch({ "environment.json": { ...environment, profile } });
  expect(await diff(released, released)).toMatchObject({ wider: [], narrower: [] });
  expect((await diff(released, wider)).wider).toContain(`network level N0, not ${environment.profile.network}`);
  await expect(diff(released, scratch())).rejects.toThrow("no environment.json");
  await expect(diff(released, scratch({ "environment.json": "{}" }))).rejects.toThrow("not a run's environment");
});
