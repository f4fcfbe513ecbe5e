/** The tests that depend most on the engine and its image store, again on Engine 28 with containerd's. */
import "../docker/contract.test.js";
import "../docker/image-scan.test.js";
import "../docker/restore.test.js";
import "../docker/snapshot.test.js";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sandfleet, scratch } from "../../support/cli.js";
import { docker, environmentFile, fromTar, IDLE, IMAGE, leftovers, readJson, requireLab } from "../../support/lab.js";

requireLab("docker-28");

test("the daemon is Engine 28, with the containerd image store", async () => {
  expect(await docker("info", "--format", "{{.ServerVersion}} {{.Driver}}")).toMatch(/^28\.\S+ overlayfs$/);
});

test.concurrent.each([
  ["N0", "reached reached"],
  ["N1", "reached refused"],
  ["N2", "refused refused"],
])("a whole run at %s builds, holds, is saved and leaves nothing", async (level, reach) => {
  const name = `engine-${level.toLowerCase()}`;
  const environment = {
    name,
    profile: `T0.H1.${level}`,
    allow: level === "N1" ? ["a.test"] : [],
    services: { default: { build: { context: "app" }, command: IDLE.command }, db: IDLE },
  };
  const file = environmentFile(environment, { "app/Dockerfile": `FROM ${IMAGE}\nRUN echo made >/built\n` });
  const script = `cp /built /root/note; getent hosts db >/dev/null || exit 9
    echo $(for site in a b; do curl -sf -m 20 -o /dev/null https://$site.test && echo reached || echo refused; done)`;
  const out = join(scratch(), "out");
  const result = await sandfleet(["run", file, "--out", out, "--", "sh", "-c", script]);

  expect([result.exitCode, result.stdout], result.stderr).toEqual([0, reach]);
  expect(readJson(out, "manifest.json").verdict.status).toBe("held");
  expect(await fromTar(join(out, `snapshots/final/${name}-0/default.files.tar`), "root/note")).toBe("made");
  expect(await leftovers(name)).toEqual([]);
});
