import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sandfleet, scratch } from "../../support/cli.js";
import { docker, environmentFile, IDLE, IMAGE, leftovers } from "../../support/lab.js";

const token = () => `ghp_${randomBytes(18).toString("hex")}`;
const textsIn = (folder: string) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => readFileSync(join(entry.parentPath, entry.name), "latin1"))
    .join();

test("a key in a deleted layer or in the history keeps an image from starting, unless an exception lets it", async () => {
  const [deleted, inHistory, sample] = [token(), token(), token()];
  const files = {
    "app/key": deleted,
    "app/sample": sample,
    "app/Dockerfile": `FROM ${IMAGE}
COPY key /srv/key
COPY sample /usr/lib/python3/dist-packages/client/tests/token.txt
RUN rm /srv/key; : ${inHistory}`,
  };
  const environment = {
    name: "leaky",
    profile: "T0.H1.N2",
    services: { default: { build: "app", command: IDLE.command } },
  };
  const began = new Date().toISOString();
  const out = join(scratch(), "out");
  const refused = await sandfleet(["up", environmentFile(environment, files), "--out", out]);
  expect(refused.exitCode, refused.stderr).toBe(1);
  expect(refused.stderr).toMatch(
    /env\.yaml:\d+.*exceeds \[image-no-secrets\].*GitHub token in \/srv\/key \(layer \d+, deleted/,
  );
  expect(refused.stderr).toMatch(/exceeds \[image-no-secrets\].*GitHub token in step \d+ of the history/);
  expect(refused.stderr).toMatch(/advice \[image-no-secrets\].*client\/tests\/token\.txt/);
  const events = await docker("events", "--since", began, "--until", "0s", "--filter", "type=container");
  expect(events).not.toContain("sandfleet.run=leaky-");
  expect(await leftovers("leaky-")).toEqual([]);
  expect(readFileSync(join(out, "report.html"), "utf8")).toContain("deleted by a later one");
  const written = refused.stderr + textsIn(out) + textsIn(join(`${process.env.SANDFLEET_HOME}`, "image-scans"));
  for (const secret of [deleted, inHistory, sample]) expect(written).not.toContain(secret);

  const exceptions = [
    { rule: "image-no-secrets", resource: "default", reason: "revoked", owner: "lab", expires: "2099-01-01" },
  ];
  const excepted = await sandfleet(["run", environmentFile({ ...environment, exceptions }, files), "--", "true"]);
  expect(excepted).toMatchObject({ exitCode: 0, stderr: expect.stringContaining("excepted [image-no-secrets]") });
  expect(excepted.stderr).not.toContain("exception-unused");
});
