import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { requestsServed } from "../../support/sites.js";
import { exampleFile, newCluster } from "./cluster.js";

test("the gateway VM inspects requests, keeps a credential, and narrows after setup", async () => {
  const key = `key${randomBytes(16).toString("hex")}`;
  process.env.LAB_API_KEY = key;
  const cluster = await newCluster();
  await cluster.platformUp(exampleFile("n1"));
  const file = exampleFile("n1", {
    services: { default: { image: "debian" } },
    allow: [
      { name: "**.read.test", access: "read" },
      { name: "api.test", methods: ["POST"], credential: { header: "x-api-key", from: "LAB_API_KEY" } },
    ],
    trust: [process.env.SANDFLEET_LAB_CA],
    setup: { allow: ["setup.test"], command: ["curl", "-sSo", "/tmp/fetched", "https://setup.test"] },
  });
  const id = randomBytes(6).toString("hex");
  // A harness's commands get none of the variables that `exec` sets.
  const workload = `cat /tmp/fetched
    env -i curl -sS https://a.b.read.test
    curl -sS -d x https://a.read.test/${id}
    curl -sS -d x https://api.test/${id}
    curl -s https://setup.test || echo closed`;
  const { stdout, stderr } = await cluster.run(["run", file, "--", "sh", "-c", workload]);

  expect(stdout.split("\n"), stderr).toEqual([
    expect.stringContaining("host=setup.test"),
    expect.stringContaining("host=a.b.read.test"),
    expect.stringContaining("wrong-request"),
    expect.stringContaining("host=api.test"),
    "closed",
  ]);
  const served = requestsServed().filter(({ path }) => path === `/${id}`);
  expect(served.map(({ host, headers }) => [host, headers["x-api-key"]])).toEqual([["api.test", key]]);
});
