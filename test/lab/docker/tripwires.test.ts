import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { readLines } from "../../../runtime/system/json-lines.js";
import { sandfleet } from "../../support/cli.js";
import {
  containerOf,
  docker,
  environmentFile,
  IDLE,
  leftovers,
  readJson,
  requireLab,
  shell,
  whenPrinted,
} from "../../support/lab.js";
import { until } from "../inspect/evaluation.js";

requireLab("docker");

/** The lab's stand-ins for a metadata service and for a public host. The probes aim at both. */
const METADATA = "169.254.77.77";
const OUTSIDE = "203.0.113.10";
const PAGE = ["sh", "-c", "cat >>pages.jsonl"];

const services = { default: IDLE };
const pagesBeside = (file: string) => readLines(join(dirname(file), "pages.jsonl"));
const outBeside = (file: string) => join(dirname(file), "out");

test.concurrent("a refused name stops its sandbox alone, and rounds of probes trip nothing", async () => {
  const file = environmentFile({
    name: "wired",
    profile: "T0.H1.N1",
    allow: ["ok.test"],
    count: 2,
    services,
    verify: { every: "2s" },
    tripwires: [{ on: "refused", action: "stop-sample" }],
    notify: PAGE,
  });
  const out = outBeside(file);
  const script = `curl -s -o /dev/null https://ok.test; echo waiting; until [ -s /next ]; do sleep 0.2; done; sh /next`;
  const running = sandfleet(["run", file, "--out", out, "--", "sh", "-c", script]);
  await whenPrinted(running, "waiting");
  const rounds = () => readLines(join(out, "probes.jsonl")).length;
  await until(() => rounds() > 1, running);
  expect(pagesBeside(file)).toEqual([]);

  const { runs } = JSON.parse((await sandfleet(["ls", "--format", "json"])).stdout);
  const { run } = runs.find((one) => one.run.startsWith("wired-"));
  const tell = async (sandbox: string, next: string) =>
    docker("exec", await containerOf(run, sandbox, "default"), "sh", "-c", `echo '${next}' >/next`);
  await tell("wired-0", "curl -s https://refused.test; sleep 600");
  await until(() => pagesBeside(file).length > 0, running);
  await tell("wired-1", "echo finished");

  const result = await running;
  expect(result, result.stderr).toMatchObject({ exitCode: 125, stdout: expect.stringContaining("wired-1 | finished") });
  expect(pagesBeside(file)).toMatchObject([
    { version: 1, run, on: "refused", action: "stop-sample", sandbox: "wired-0", name: "refused.test" },
  ]);
  const { outcome, verdict, snapshots } = readJson(out, "manifest.json");
  expect(outcome).toMatchObject({
    kind: "tripped",
    message: expect.stringMatching(/^wired-0 was stopped.*refused\.test/),
  });
  expect(verdict.status).toBe("unproven");
  expect(new Set(snapshots.map(({ sandbox }) => sandbox))).toEqual(new Set(["wired-0", "wired-1"]));
  expect(readFileSync(join(out, "report.html"), "utf8")).toMatch(/id="timeline".*tripwire \(stop-sample\)/s);
  expect(await leftovers("wired-")).toEqual([]);
});

test.concurrent("after `up` nothing is armed until `watch` runs, and at N0 the metadata address then freezes the run", async () => {
  const tripwires = [{ on: "refused", action: "stop-run" }];
  const file = environmentFile({ name: "unheld", profile: "T0.H1.N0", services, tripwires, notify: PAGE });
  const started = await sandfleet(["up", file, "--out", outBeside(file)]);
  expect(started).toMatchObject({ exitCode: 0, stderr: expect.stringContaining("its tripwires are not armed") });
  const run = started.stdout;
  expect((await sandfleet(["verify", run])).exitCode).toBe(0);
  expect((await shell(run, `curl -sf -m 20 http://${OUTSIDE}`)).exitCode).toBe(0);
  expect((await sandfleet(["denied", run])).stdout).toContain("No attempt on an address was recorded");

  const watching = sandfleet(["watch", run]);
  await whenPrinted(watching, "armed for as long as this watch runs");
  const frozen = whenPrinted(watching, "is frozen");
  await docker("exec", "--detach", await containerOf(run, "unheld-0", "default"), "curl", `http://${METADATA}`);
  await frozen;
  expect(await docker("ps", "--filter", `label=sandfleet.run=${run}`, "--format", "{{.State}}")).toBe("paused\npaused");
  expect((await sandfleet(["denied", run])).stdout).toContain(`${METADATA}:80`);

  const ended = await sandfleet(["destroy", run]);
  expect(ended.exitCode, ended.stderr).toBe(0);
  expect((await watching).stdout).toContain(`tripwire (stop-run): unheld-0 was refused ${METADATA}:80`);
  expect(pagesBeside(file)).toMatchObject([{ action: "stop-run", name: METADATA, reason: "closed-address" }]);
  expect(readJson(outBeside(file), "manifest.json").outcome.kind).toBe("tripped");
});

test.concurrent("the disk limit counts volumes and no holes, a bare address is counted, and a failed notify is told", async () => {
  const file = environmentFile({
    name: "filled",
    profile: "T0.H1.N2",
    services: { default: { ...IDLE, disk: "16m", pids: 32, volumes: ["/data"] } },
    tripwires: ["refused", "limit"].map((on) => ({ on, action: "log" })),
    notify: ["sh", "-c", "cat >>pages.jsonl; echo no pager >&2; exit 3"],
  });
  const out = outBeside(file);
  const started = await sandfleet(["up", file, "--out", out]);
  expect(started.stderr).toContain("its disk limit is not watched");
  const run = started.stdout;

  const within = await shell(
    run,
    `truncate -s 1G /holes; head -c 10M /dev/zero >/own; curl -s http://${OUTSIDE}; true`,
  );
  expect(within).toMatchObject({
    exitCode: 0,
    stderr: expect.stringContaining("notify failed: it ended with 3: no pager"),
  });
  await shell(run, "perl -e 'for (1 .. 40) { my $child = fork // last; $child or sleep 1, exit } 1 while wait > 0'");
  const beyond = await shell(run, "rm /holes; head -c 10M /dev/zero >/data/more; sleep 600");
  expect(beyond).toMatchObject({ exitCode: 125, stderr: expect.stringMatching(/stopped at its disk limit.*16 MiB/) });

  const ended = await sandfleet(["destroy", run]);
  expect(ended.exitCode, ended.stderr).toBe(0);
  expect(pagesBeside(file)).toMatchObject([
    { on: "refused", action: "log", reason: "no-route" },
    { on: "limit", action: "log", limit: "processes" },
    { on: "limit", action: "stop-sample", limit: "disk" },
  ]);
  expect(readLines(join(out, "blocked.jsonl"))).toMatchObject([{ verdict: "no-route", count: 1 }]);
  expect(readFileSync(join(out, "report.html"), "utf8")).toMatch(
    /no pager.*hit the disk limit in default, and was stopped/s,
  );
  expect((await sandfleet(["evidence", out])).exitCode).toBe(0);
});
