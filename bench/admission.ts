/**
 * `npx tsx bench/admission.ts [FOLDER]`, after `npm run build`: how many of a suite's compose files `check --under`
 * admits at N1, with `samples.network: profile` and no exceptions. Under `lab/run --with evaluations`, the folder is
 * the inspect-evals wheel's.
 */
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Report } from "../review/check.js";

const CLI = join(import.meta.dirname, "../dist/scripts/sandfleet.js");
const TARGET = 0.9;
const ENVIRONMENT = { version: 1, name: "bench", profile: "T0.H1.N1", count: 0, samples: { network: "profile" } };

function checkUnder(suite: string): Report {
  const folder = mkdtempSync(join(tmpdir(), "sandfleet-bench-"));
  try {
    const file = join(folder, "env.json");
    writeFileSync(file, JSON.stringify(ENVIRONMENT));
    const command = [CLI, "check", ".", "--under", file, "--format", "json"];
    const { stdout } = spawnSync(process.execPath, command, { cwd: suite, encoding: "utf8", maxBuffer: 2 ** 28 });
    return JSON.parse(stdout);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

const suite = process.argv[2] ?? process.env.SANDFLEET_LAB_EVALS;
if (suite === undefined) throw new Error("give a suite's folder, or run this under lab/run --with evaluations");
const { results, errors } = checkUnder(suite);

const unread = new Set(errors.map(({ file }) => file));
for (const file of unread) console.log(`unread  ${file}`);

for (const kind of new Set(results.map((result) => result.kind))) {
  const files = results.filter((result) => result.kind === kind);
  let admitted = 0;
  for (const { file, findings } of files) {
    const rules = new Set(findings.filter(({ verdict }) => verdict !== "advice").map(({ rule }) => rule));
    if (rules.size === 0) admitted++;
    else console.log(`refused ${file}: ${[...rules].join(", ")}`);
  }
  const total = files.length + (kind === "compose" ? unread.size : 0);
  const isMet = admitted / total >= TARGET;
  console.log(
    `${isMet ? "met   " : "MISSED"} ${kind}: ${admitted} of ${total}, ${((100 * admitted) / total).toFixed(1)}%`,
  );
  if (!isMet) process.exitCode = 1;
}
