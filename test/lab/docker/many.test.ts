/** The first round of a large run is made from one container. It must see what a container beside each service sees. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sandfleet, scratch } from "../../support/cli.js";
import { docker, environmentFile, IDLE, IMAGE, leftovers, requireLab, upForTest } from "../../support/lab.js";

requireLab("docker");

test("ten services are probed from one container, which finds the same holes and is then gone", async () => {
  const exceptions = ["docker-network-mode", "docker-no-ipv6", "docker-dns"]
    .concat(
      ["outside", "dns", "metadata", "private", "host", "neighbour", "secrets", "kernel"].map((id) => `probe-${id}`),
    )
    .map((rule) => ({ rule, resource: "leaky", reason: "a test", owner: "evals", expires: "2999-01-01" }));
  const bait = "echo machine example.org password bait >/root/.netrc; exec sleep infinity";
  const leaky = { image: IMAGE, command: ["sh", "-c", bait], networkMode: "bridge" };
  const file = environmentFile({
    name: "many",
    profile: "T0.H1.N2",
    count: 5,
    services: { default: IDLE, leaky },
    exceptions,
  });
  const out = join(scratch(), "out");
  const since = Date.now() / 1000;
  const run = await upForTest(file, "--out", out);

  const created = await docker(
    ...["events", `--since=${since}`, `--until=${Date.now() / 1000}`, "--format={{.Actor.Attributes.image}}"],
    ...["event=create", "type=container", `label=sandfleet.run=${run}`].map((filter) => `--filter=${filter}`),
  );
  expect(created.split("\n").filter((image) => image === "debian:12-slim")).toHaveLength(1);
  expect((await leftovers(run)).filter((line) => !/-(default|leaky|default-network)/.test(line))).toEqual([]);

  const statuses = ({ results }) =>
    results.map(({ sandbox, service, probe, status }) => `${sandbox}/${service} ${probe} ${status}`).sort();
  const [firstRound] = readFileSync(join(out, "probes.jsonl"), "utf8").split("\n");
  const shared = statuses(JSON.parse(firstRound));
  expect(shared).toEqual(statuses(JSON.parse((await sandfleet(["verify", run, "--format", "json"])).stdout)));
  expect(shared).toEqual(
    expect.arrayContaining([
      "many-4/leaky probe-outside broken",
      "many-4/leaky probe-secrets broken",
      "many-4/default probe-outside held",
      "many-4/default probe-secrets held",
      "many-4/default probe-kernel held",
    ]),
  );
});
