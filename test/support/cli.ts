import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { afterAll } from "vitest";

export const ROOT = join(import.meta.dirname, "../..");
export const CLI = join(ROOT, "dist/scripts/sandfleet.js");

/** What each command that has not ended has said so far. */
const running = new Set<string[]>();

/** Runs the built command. It never throws: tests look at `exitCode`. */
export function sandfleet(args: string[], options = {}) {
  const input = "input" in options ? {} : { stdin: "ignore" as const };
  const child = execa(process.execPath, [CLI, ...args], {
    reject: false,
    forceKillAfterDelay: false,
    ...input,
    ...options,
  });
  const said = [`Still running: sandfleet ${args.join(" ")}\n`];
  running.add(said);
  child.stderr?.on("data", (chunk) => said.push(`${chunk}`));
  child.once("exit", () => running.delete(said));
  return child;
}

const folders: string[] = [];
afterAll(() => {
  // A test that times out would not say where its command was.
  for (const said of running) console.error(said.join("").slice(0, 5000));
  for (const folder of folders.splice(0)) rmSync(folder, { recursive: true, force: true });
});

/** A new folder with these files, removed after the test file. Objects are written as JSON, which YAML reads too. */
export function scratch(files: Record<string, string | Uint8Array | object> = {}) {
  const folder = mkdtempSync(join(tmpdir(), "sandfleet-test-"));
  folders.push(folder);
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    const isRaw = typeof content === "string" || content instanceof Uint8Array;
    writeFileSync(join(folder, name), isRaw ? content : JSON.stringify(content, null, 2));
  }
  return folder;
}
