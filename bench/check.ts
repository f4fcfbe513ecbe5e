/** `npx tsx bench/check.ts`, after `npm run build`. Checkov is taken from CHECKOV, or else from PATH. */
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { composeFile, environment, pods, preview } from "./check/inputs.js";
import { type Job, peakMegabytes, sideBySide, type Timing } from "./check/timing.js";

const CLI = join(import.meta.dirname, "../dist/scripts/sandfleet.js");
const CHECKOV = process.env.CHECKOV ?? "checkov";
const folder = mkdtempSync(join(tmpdir(), "sandfleet-bench-"));

function written(name: string, text: string): string {
  writeFileSync(join(folder, name), text);
  return join(folder, name);
}

function check(file: string, profile = "T0.H1.N2"): Job {
  return { command: [process.execPath, CLI, "check", file, "--profile", profile, "--format", "json"], status: 1 };
}

function report(title: string, figures: string, isMet: boolean): void {
  console.log(`${isMet ? "met   " : "MISSED"} ${title}: ${figures}`);
  if (!isMet) process.exitCode = 1;
}

function ratio(title: string, [top, bottom]: Timing[], isMet: (times: number) => boolean): void {
  if (!top || !bottom) throw new RangeError("a ratio needs two timings");
  const of = (key: keyof Timing): string =>
    `${(top[key] / bottom[key]).toFixed(1)}× ${key} (${top[key].toFixed(2)} s / ${bottom[key].toFixed(2)} s)`;
  report(title, `${of("wall")}, ${of("cpu")}`, isMet(top.wall / bottom.wall));
}

try {
  const start = [check(written("compose.yaml", composeFile(2))), { command: [process.execPath, "-e", "0"], status: 0 }];
  ratio("one compose file, at most 8× `node -e 0`", sideBySide(start, 31), (times) => times <= 8);

  const inputs = [
    ["preview", "json", preview, "T0.H1.N2"],
    ["compose", "yaml", composeFile, "T0.H1.N2"],
    ["pods", "yaml", pods, "T0.H2.N2"],
  ] as const;
  const thousands = inputs.map(([name, ending, make, profile]) => {
    const [large, small] = [10_000, 1000].map((count) =>
      check(written(`${name}-${count}.${ending}`, make(count)), profile),
    ) as [Job, Job];
    ratio(
      `${name}, 10,000 resources in at most 12× the time of 1,000`,
      sideBySide([large, small], 3),
      (times) => times <= 12,
    );
    const peak = peakMegabytes(large);
    report(`${name}, 10,000 resources in under 500 MB`, `${peak.toFixed(0)} MB`, peak < 500);
    return small;
  });

  const [fleet, single] = [1000, 1].map((count) => ({
    command: [process.execPath, CLI, "check", written(`fleet-${count}.yaml`, environment(count, count))],
    status: 0,
  })) as [Job, Job];
  ratio(
    "1,000 sandboxes with 1,000 names in at most 3× the time of one",
    sideBySide([fleet, single], 5),
    (times) => times <= 3,
  );
  const fleetPeak = peakMegabytes(fleet);
  report("1,000 sandboxes with 1,000 names in under 500 MB", `${fleetPeak.toFixed(0)} MB`, fleetPeak < 500);

  const version = spawnSync(CHECKOV, ["--version"], { encoding: "utf8" });
  if (version.status === 0) {
    const flags = ["--framework", "kubernetes", "--skip-download", "--quiet", "--compact", "--output", "json"];
    const checkov = { command: [CHECKOV, "--file", join(folder, "pods-1000.yaml"), ...flags], status: 1 };
    const [theirs, ...ours] = sideBySide([checkov, ...thousands], 3) as [Timing, ...Timing[]];
    for (const [index, [name]] of inputs.entries()) {
      const title = `Checkov ${version.stdout.trim()} on 1,000 pods, at least 10× the time of ${name}, 1,000 resources`;
      ratio(title, [theirs, ours[index] as Timing], (times) => times >= 10);
    }
  } else console.log("skipped: no Checkov to compare with; `pip install checkov`, or set CHECKOV");
} finally {
  rmSync(folder, { recursive: true, force: true });
}
