import { appendFileSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { parseProfile } from "../../../core/profile.js";
import { parseGatewayLog } from "../../../runtime/drivers/shared/gateway-log.js";
import { denialText, summarizeDenials } from "../../../runtime/evidence/egress.js";
import { eventsOf } from "../../../runtime/evidence/egress-events.js";
import { checkEvidence, sha256 } from "../../../runtime/evidence/manifest.js";
import { RunFolder } from "../../../runtime/evidence/run-folder.js";
import { sealRun } from "../../../runtime/evidence/seal.js";
import { DEFAULT_DOCKER } from "../../../runtime/runs/find-runs.js";
import { scratch } from "../../support/cli.js";

const HOSTILE = '</td><script>alert(1)</script>\u001b]0;title\u0007\u202e"';
const environment = { ...DEFAULT_DOCKER, profile: parseProfile("T0.H1.N1"), allow: ["a.test", "*.files.test"] };
const result = (status: string, more = {}) => ({
  probe: "probe-host",
  sandbox: "s",
  service: "default",
  status,
  detail: HOSTILE,
  ...more,
});
const round = (...results) => ({ time: "2030-01-01T00:00:00Z", occasion: "before", results });

async function sealedFolder() {
  const folder = scratch({ "snapshots/final/s/default.files.tar": "tar" });
  const files = new RunFolder(folder);
  files.saveFindings([]);
  files.addProbeRound(round(result("held")));
  files.addSnapshots([{ label: "final", sandbox: HOSTILE, taken: "", file: HOSTILE, bytes: 3 }]);
  files.addEgress([{ time: "1", sandbox: "s", kind: "dns", name: HOSTILE, verdict: "not-listed" }]);
  const exceptions = [{ rule: "r", resource: "x", reason: HOSTILE, owner: HOSTILE, expires: "2999-01-01" }];
  const record = {
    ownership: { run: "demo-1", owner: HOSTILE },
    environment: { ...environment, exceptions },
    folder,
    created: "",
    stage: "ended",
    images: [],
  };
  await sealRun({ record });
  return folder;
}

describe("a run's folder", () => {
  test("reports each file that is changed or removed, the manifest too", async () => {
    const folder = await sealedFolder();
    expect(await checkEvidence(folder)).toMatchObject({ intact: true, run: "demo-1" });
    const files = readdirSync(folder, { recursive: true, encoding: "utf8" }).filter((name) =>
      statSync(join(folder, name)).isFile(),
    );
    expect(files).toHaveLength(9);
    for (const file of files) {
      const [path, original] = [join(folder, file), readFileSync(join(folder, file))];
      appendFileSync(path, " ");
      expect((await checkEvidence(folder)).differences).toEqual([
        { file: file.replace(".sha256", ".json"), change: "changed" },
      ]);
      rmSync(path);
      expect((await checkEvidence(folder)).differences).toEqual([{ file, change: "missing" }]);
      writeFileSync(path, original);
    }
  });

  test("reports an added file, and a link in a file's place", async () => {
    const folder = await sealedFolder();
    writeFileSync(join(folder, "copy"), readFileSync(join(folder, "findings.json")));
    rmSync(join(folder, "findings.json"));
    symlinkSync("copy", join(folder, "findings.json"));
    expect((await checkEvidence(folder)).differences).toEqual([
      { file: "findings.json", change: "changed" },
      { file: "copy", change: "added" },
    ]);
  });

  test("shows a manifest that was rewritten to match only to someone who kept its digest", async () => {
    const folder = await sealedFolder();
    const { digest } = await checkEvidence(folder);
    const forged = readFileSync(join(folder, "manifest.json"), "utf8").replace("N1", "N2");
    writeFileSync(join(folder, "manifest.json"), forged);
    writeFileSync(join(folder, "manifest.sha256"), `${sha256(forged)}  manifest.json\n`);
    expect((await checkEvidence(folder)).intact).toBe(true);
    expect((await checkEvidence(folder, digest)).intact).toBe(false);
  });

  test("has a report in which hostile text is only text", async () => {
    const report = readFileSync(join(await sealedFolder(), "report.html"), "utf8");
    expect(report).toContain("&#60;script&#62;");
    for (const active of ["<script", "\u001b", "\u0007", "\u202e"]) expect(report).not.toContain(active);
  });
});

test("the egress log counts refusals, leaves out the probes' own, and offers only real names", () => {
  const query = (name: string, type = "A") => `t dnsmasq[9]: query[${type}] ${name} from 10.0.0.3`;
  const connection = (name: string, verdict: string) => `t ${JSON.stringify({ name, port: 443, verdict })}`;
  const probeName = process.env.SANDFLEET_PROBE_TARGETS ? "oFf-ThE-lIsT.tEsT" : "eXaMpLe.CoM";
  const log = [
    query("a.test"),
    query("B.test"),
    query("b.test"),
    query("b.test", "AAAA"),
    query("x.y.files.test"),
    query("db"),
    query(probeName),
    connection("a.test", "private-address"),
    connection("*.org", "not-listed"),
    connection(`x.test\n  - "*.org`, "not-listed"),
    connection("-", "-"),
  ];
  const summary = summarizeDenials(eventsOf(parseGatewayLog(log), "s", environment));
  expect(summary.allow).toEqual(["b.test", "x.y.files.test"]);
  expect(summary.denied).toHaveLength(7);
  expect(summary.denied[0]).toEqual({ sandbox: "s", name: "b.test", reason: "not-listed", count: 2 });
  expect(denialText(summary).split("allow:\n")[1]).toBe("  - b.test\n  - x.y.files.test");
  expect(denialText(summarizeDenials([{ sandbox: "s", kind: "gap", name: "", verdict: "no log" }]))).not.toContain(
    "Nothing was refused",
  );
});
