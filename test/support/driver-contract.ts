/** What the life cycle relies on, of every driver. Each back end's `contract.test.ts` runs this on a run of its own. */
import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { PassThrough, Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { InputError } from "../../core/errors.js";
import { formatProfile } from "../../core/profile.js";
import type { ExecOptions, Target } from "../../runtime/contract/driver.js";
import { finishRun } from "../../runtime/life-cycle/finish.js";
import { snapshotSandbox } from "../../runtime/life-cycle/snapshot.js";
import { runAgent } from "../../runtime/probes/agent.js";
import { openRun } from "../../runtime/runs/find-runs.js";
import { Run } from "../../runtime/runs/run.js";
import { packedFiles, untarred } from "../../runtime/system/tar-streams.js";
import { RunHandle } from "../../scripts/api/run-handle.js";

/** `start` returns the id of a live run at N2 that has two sandboxes, whose snapshots hold /root. */
export function driverContract(backend: string, start: () => Promise<string>, { hasPrograms = true } = {}) {
  describe.sequential(`the ${backend} driver`, () => {
    let run: Run;
    let first: Target;
    let second: Target;

    beforeAll(async () => {
      run = await openRun(await start());
      [first, second] = (await run.sandboxes()).map((sandbox) => run.targetIn(sandbox));
    });
    afterAll(() => run && finishRun(run, { kind: "destroyed", message: "the test is over" }, { discard: true }));

    async function exec(target: Target, command: string[], options: Partial<ExecOptions> = {}) {
      const [stdout, stderr] = [new PassThrough(), new PassThrough()];
      const outputs = Promise.all([buffer(stdout), buffer(stderr)]);
      const { status } = await run.driver.exec(target, command, { stdout, stderr, ...options });
      expect([stdout.writableEnded, stderr.writableEnded]).toEqual([false, false]);
      stdout.end();
      stderr.end();
      const [bytes, complaint] = await outputs;
      return { status, bytes, stdout: `${bytes}`, stderr: `${complaint}` };
    }

    async function downloaded(target: Target, path: string) {
      const entries: Record<string, string> = {};
      for await (const { header, content } of untarred(await run.driver.download(target, path)))
        entries[header.name.replace(/\/$/, "")] = (await buffer(content)).toString("base64");
      return entries;
    }

    test("says where the run lives, as it did when the run began", async () => {
      expect(run.record.places).not.toHaveLength(0);
      expect(await run.driver.identity()).toEqual(run.record.places);
    });

    test("finds the run by its labels, with its owner, profile and time limit", async () => {
      const { run: id, owner, expires } = run.record.ownership;
      const found = (await run.driver.listRuns()).filter(({ ownership }) => ownership.run === id);
      const profile = formatProfile(run.record.environment.profile);
      expect(found).toMatchObject([{ ownership: { owner, expires }, profile }]);
      expect(Math.abs(Date.parse(found[0].created) - Date.parse(run.record.created))).toBeLessThan(3_600_000);
    });

    test("lists the sandboxes in order, each with its services", async () => {
      const { name, services } = run.record.environment;
      const listed = (await run.driver.sandboxes()).map((sandbox) => [
        sandbox.name,
        sandbox.services.map((service) => `${service.name} ${service.isRunning}`).sort(),
      ]);
      const running = Object.keys(services)
        .map((service) => `${service} true`)
        .sort();
      expect(listed).toEqual([
        [`${name}-0`, running],
        [`${name}-1`, running],
      ]);
    });

    test("shows another run nothing of this one, and sweeps nothing of it", async () => {
      const ownership = { ...run.record.ownership, run: run.id.slice(0, -1) };
      const { driver } = await Run.open({ ...run.record, ownership, stateUrl: undefined });
      expect([await driver.sandboxes(), await driver.sweep()]).toEqual([[], []]);
      expect(await run.driver.sandboxes()).toHaveLength(2);
    });

    test("gives a command's status and its two streams apart", async () => {
      const result = await exec(first, ["sh", "-c", "echo out; echo err >&2; exit 7"]);
      expect(result).toMatchObject({ status: 7, stdout: "out\n", stderr: "err\n" });
      expect([126, 127]).toContain((await exec(first, ["no-such-program"])).status);
    });

    test("keeps a command's words as text, and its input and output as bytes", async () => {
      const word = `-é '"$(exit 9)\n\\ {{ a }}`;
      expect((await exec(first, ["printf", "%s", word])).stdout).toBe(word);
      const data = randomBytes(100_000);
      expect((await exec(first, ["cat"], { stdin: Readable.from([data]) })).bytes.equals(data)).toBe(true);
    });

    if (hasPrograms)
      test("runs a command as a user, in a directory, with variables, and kills it at its time limit", async () => {
        const handle = new RunHandle(run);
        const settings = { user: "65534:65534", directory: "/usr", variables: { WORD: "a 'b" } };
        const shown = await handle.exec(["sh", "-c", 'echo "$(id -u) $PWD $WORD"'], settings);
        expect([shown.status, shown.stdout], shown.stderr).toEqual([0, "65534 /usr a 'b\n"]);
        const late = await handle.exec(["sh", "-c", "sleep 3599 & wait"], { timeoutSeconds: 2 });
        expect(late).toMatchObject({ status: 124, timedOut: true });
        expect((await handle.exec(["sh", "-c", "cat /proc/[0-9]*/cmdline"])).stdout).not.toContain("3599");
      });

    test("stops waiting for a command when told to", async () => {
      await expect(exec(first, ["sleep", "3600"], { signal: AbortSignal.timeout(500) })).rejects.toThrow();
    });

    test("carries files both ways, into one sandbox only", async () => {
      const name = "-a b'$(x)\\n é";
      const data = randomBytes(100_000);
      await run.driver.upload(first, "/root", packedFiles({ [name]: data }));
      expect(await downloaded(first, `/root/${name}`)).toEqual({ [name]: data.toString("base64") });
      expect(await downloaded(first, "root")).toMatchObject({ root: "", [`root/${name}`]: data.toString("base64") });
      await expect(downloaded(second, `/root/${name}`)).rejects.toThrow(InputError);

      const paths = ["/root", `/root/${name}`, "/absent"];
      expect(await Promise.all(paths.map((path) => run.driver.isDirectory(first, path)))).toEqual([true, false, false]);
      await expect(run.driver.upload(first, "/absent", packedFiles({ a: "" }))).rejects.toThrow();
    });

    test("runs the probe agent, and reads the limits from outside", async () => {
      await expect(runAgent(run.driver, first, [])).resolves.toBeDefined();
      const { limits } = await run.driver.survey(first);
      expect([limits.cpus, limits.memoryBytes]).toEqual([expect.any(Number), expect.any(Number)]);
    });

    test("leaves a sandbox running after a snapshot that is not its last", async () => {
      expect(await snapshotSandbox(run, first.sandbox, { label: "live", last: false })).not.toHaveLength(0);
      expect((await exec(first, ["true"])).status).toBe(0);
    });

    test("saves a stopped sandbox once, however often it is stopped or asked, and leaves the other alone", async () => {
      await run.driver.stop(first.sandbox);
      const [stopped] = await run.driver.sandboxes();
      await run.driver.stop(stopped);
      const entries = await snapshotSandbox(run, stopped, { label: "final", last: true });
      expect(entries).not.toHaveLength(0);
      for (const { file, id } of entries) expect(file ? existsSync(join(run.record.folder, file)) : id).toBeTruthy();
      expect(await snapshotSandbox(run, stopped, { label: "final", last: true })).toEqual([]);
      expect((await exec(second, ["true"])).status).toBe(0);
    });

    test("sweeps the run away by its labels alone", async () => {
      await run.driver.removeUnmanaged?.();
      expect(await run.driver.sweep()).not.toHaveLength(0);
      await expect.poll(() => run.driver.sweep(), { timeout: 300_000, interval: 200 }).toEqual([]);
      expect(await run.driver.sandboxes()).toEqual([]);
      expect((await run.driver.listRuns()).map(({ ownership }) => ownership.run)).not.toContain(run.id);
    });
  });
}
