import { readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, onTestFinished } from "vitest";
import { sandfleet, scratch } from "./cli.js";

export const IMAGE = "sandfleet-lab:debian";
export const IDLE = { image: IMAGE, command: ["sleep", "infinity"] };

/** Lab tests never run outside the lab, where their probes would have real targets. */
export function requireLab(...services: string[]) {
  const present = process.env.SANDFLEET_LAB?.split(",");
  const missing = services.filter((service) => !present?.includes(service));
  if (!present || missing.length > 0) throw new Error(`run this through lab/run --with ${services.join(",")}`);
}

export function labFile(name: string) {
  return join(process.env.SANDFLEET_LAB_DIR ?? "", name);
}

export function readJson(...path: string[]) {
  return JSON.parse(readFileSync(join(...path), "utf8"));
}

/** An environment file in a new folder, with any other files beside it. */
export function environmentFile(environment: object, files = {}) {
  return join(scratch({ "env.yaml": { version: 1, ...environment }, ...files }), "env.yaml");
}

/** Starts a run and returns its id. The caller destroys it. */
export async function up(file: string, ...flags: string[]) {
  const result = await sandfleet(["up", file, ...flags]);
  expect(result.exitCode, result.stderr).toBe(0);
  return result.stdout;
}

/** Starts a run that is discarded when the test ends. */
export async function upForTest(file: string, ...flags: string[]) {
  const run = await up(file, ...flags);
  onTestFinished(async () => void (await sandfleet(["destroy", run, "--discard"])));
  return run;
}

export function shell(run: string, script: string, ...flags: string[]) {
  return sandfleet(["exec", run, ...flags, "--", "sh", "-c", script]);
}

export async function docker(...args: string[]) {
  return (await execa("docker", args)).stdout;
}

/** The containers, networks and volumes on the daemon whose names or run labels start with `name`. */
export async function leftovers(name: string) {
  const lists = await Promise.all([
    docker("ps", "--all", "--format", '{{.Label "sandfleet.run"}} {{.Names}}'),
    docker("network", "ls", "--format", '{{.Label "sandfleet.run"}} {{.Name}}'),
    docker("volume", "ls", "--format", '{{.Label "sandfleet.run"}} {{.Name}}'),
  ]);
  return lists.flatMap((list) => list.split("\n")).filter((line) => line.trim().startsWith(name));
}

/** One file of a tar archive, read by the system's tar. */
export async function fromTar(archive: string, name: string) {
  return (await execa("tar", ["-xOf", archive, name])).stdout;
}

/** Resolves when a running command prints the text on either stream, and rejects if it ends first. */
export function whenPrinted(child: ReturnType<typeof sandfleet>, text: string) {
  return new Promise<void>((resolve, reject) => {
    let seen = "";
    for (const stream of [child.stdout, child.stderr]) {
      stream?.on("data", (chunk) => {
        seen += chunk;
        if (seen.includes(text)) resolve();
      });
    }
    child.then(({ stderr }) => reject(new Error(`it ended without printing "${text}":\n${stderr}`)));
  });
}

export function containerOf(run: string, sandbox: string, service: string) {
  const labels = Object.entries({ run, sandbox, service }).flatMap(([key, value]) => [
    "--filter",
    `label=sandfleet.${key}=${value}`,
  ]);
  return docker("ps", "--all", "--quiet", "--no-trunc", ...labels);
}
