/** Inspected names, credentials, setup and `learn`, with samples that Inspect starts. */
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { sandfleet } from "../../support/cli.js";
import { leftovers, requireLab } from "../../support/lab.js";
import { requestsServed } from "../../support/sites.js";
import { harness, inspectEval, loggedSamples, project } from "./evaluation.js";

requireLab("docker", "inspect");

const JSON_LOG = ["--log-format", "json", "--log-dir", "logs"];

test.concurrent("a sample's own set-up has the wider door, and its agent the inspected one", async () => {
  const key = `key${randomBytes(16).toString("hex")}`;
  process.env.LAB_API_KEY = key;
  const id = randomBytes(6).toString("hex");
  const environment = {
    name: "door",
    profile: "T0.H1.N1",
    allow: [
      { name: "read.test", access: "read" },
      { name: "api.test", methods: ["POST"], credential: { header: "x-api-key", from: "LAB_API_KEY" } },
    ],
    trust: [process.env.SANDFLEET_LAB_CA],
    setup: { allow: ["setup.test"], command: ["sh", "-c", "curl -sS https://setup.test >/tmp/fetched"] },
  };
  const input = `cat /tmp/fetched; curl -sS https://read.test; curl -sS -d x https://read.test/${id}
    curl -sS -d x https://api.test/${id}; curl -s https://setup.test || echo closed`;
  const setup = "#!/bin/sh\ncurl -sS http://setup.test >>/tmp/fetched";
  const cwd = project(environment, [{ id: "one", input, setup, target: "closed" }]);
  const result = await harness(cwd, inspectEval(...JSON_LOG));

  expect(result.exitCode, result.all).toBe(0);
  expect(loggedSamples(join(cwd, "logs")).one.output.completion.trim().split("\n")).toEqual([
    expect.stringMatching(/host=setup.test.*port=443/),
    expect.stringMatching(/host=setup.test.*port=80/),
    expect.stringContaining("host=read.test"),
    expect.stringContaining("wrong-request"),
    expect.stringContaining("host=api.test"),
    "closed",
  ]);
  const served = requestsServed().filter(({ path }) => path === `/${id}`);
  expect(served.map(({ host, headers }) => [host, headers["x-api-key"]])).toEqual([["api.test", key]]);
  expect((await execa("grep", ["-rlF", key, cwd, `${process.env.SANDFLEET_HOME}`], { reject: false })).stdout).toBe("");
  expect(await leftovers("door-")).toEqual([]);
});

test.concurrent("learn gathers the names of every sample", async () => {
  const samples = ["a", "b"].map((id) => ({ id, input: `curl -sS https://${id}.learned.test`, target: "host" }));
  const cwd = project({ name: "learning", profile: "T0.H1.N2" }, samples);
  const args = ["learn", "env.yaml", "--harness", "--format", "json", "--", ...inspectEval(...JSON_LOG)];
  const { exitCode, stdout, stderr } = await sandfleet(args, { cwd });
  expect(exitCode, stderr).toBe(0);
  expect(JSON.parse(stdout)).toMatchObject({
    allow: ["a.learned.test", "b.learned.test"],
    gaps: [],
  });
});
