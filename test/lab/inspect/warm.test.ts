import { join } from "node:path";
import { expect, test } from "vitest";
import { sandfleet } from "../../support/cli.js";
import { docker, IDLE, leftovers, readJson, requireLab } from "../../support/lab.js";
import {
  harness,
  inspectEval,
  lines,
  loggedSamples,
  midway,
  project,
  scores,
  snapshotted,
  until,
} from "./evaluation.js";

requireLab("docker", "inspect");

const FIRST_HERE = "[ ! -e /used ] && touch /used && echo first";

test.concurrent("each warm sandbox is probed and used once, by a sample of its own configuration", async () => {
  const own = { services: { default: { ...IDLE, network_mode: "none", environment: { WHO: "its own" } } } };
  const samples = [
    ...["a", "b", "c"].map((id) => ({ id, input: FIRST_HERE, target: "first" })),
    { id: "other", input: "echo $WHO", target: "its own", sandbox: ["docker", "own.yaml"] },
  ];
  const environment = { name: "warmed", profile: "T0.H1.N1", allow: ["ok.test"], samples: { warm: 2 } };
  const cwd = project(environment, samples, { "own.yaml": own });
  const result = await harness(cwd, inspectEval("--log-format", "json", "--max-samples", "1"));
  expect(result.exitCode, result.all).toBe(0);
  expect(scores(join(cwd, "logs"))).toEqual({ a: "C", b: "C", c: "C", other: "C" });

  const notes = Object.values(loggedSamples(join(cwd, "logs"))).map(({ metadata }) => metadata.sandfleet);
  const warm = notes.filter(({ changes }) => changes.some(({ key }) => key === "samples.warm"));
  expect(warm.length).toBeGreaterThan(0);
  expect(new Set(notes.map(({ sandbox }) => sandbox)).size).toBe(4);
  const probed = lines(cwd, "probes.jsonl").flatMap(({ occasion, results }) =>
    occasion === "before" ? results[0].sandbox : [],
  );
  expect(probed).toEqual(expect.arrayContaining(warm.map(({ sandbox }) => sandbox)));
  expect(snapshotted(cwd)).toEqual(["a", "b", "c", "other"]);
  expect(readJson(cwd, "out/manifest.json").verdict.status).toBe("held");
  expect(await leftovers("warmed-")).toEqual([]);
});

test.concurrent("after a kill the unused ones go with the run, and get no snapshot", async () => {
  const environment = { name: "cooled", profile: "T0.H1.N2", samples: { warm: 2 } };
  const cwd = project(environment, [{ id: "slow", input: "touch /work; sleep 600" }]);
  const { running } = await midway(cwd, 1);
  const containers = async () =>
    (await docker("ps", "--format", '{{.Label "sandfleet.run"}} {{.Label "sandfleet.sandbox"}}'))
      .split("\n")
      .filter((line) => /^cooled-\w+ \S/.test(line));
  await until(async () => (await containers()).length === 3, running);
  const [run = ""] = `${(await containers())[0]}`.split(" ");
  process.kill(-Number(running.pid), "SIGKILL");
  await running;

  const ended = await sandfleet(["destroy", run]);
  expect(ended.exitCode, ended.stderr).toBe(0);
  expect(snapshotted(cwd)).toEqual(["slow"]);
  expect(await leftovers("cooled-")).toEqual([]);
});
