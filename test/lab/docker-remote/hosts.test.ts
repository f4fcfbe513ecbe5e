import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { sandfleet, scratch } from "../../support/cli.js";
import {
  docker,
  environmentFile,
  fromTar,
  IDLE,
  leftovers,
  readJson,
  requireLab,
  shell,
  up,
} from "../../support/lab.js";

requireLab("docker-remote");

const {
  SANDFLEET_LAB_REMOTE_SSH: ssh = "",
  SANDFLEET_LAB_REMOTE_TLS: tls,
  SANDFLEET_LAB_REMOTE_CERTS: certPath,
} = process.env;

describe.concurrent.each([
  ["ssh", { url: ssh }],
  ["tls", { url: tls, certPath }],
])("a second host over %s", (name, remote) => {
  test("gets its share of the sandboxes, which work as local ones do", async () => {
    const hosts = [
      { name: "here" },
      { name: "there", ...remote, addressRange: "10.77.0.0/16", addresses: ["203.0.113.2"] },
    ];
    const out = join(scratch(), "out");
    const run = await up(
      environmentFile({ name, profile: "T0.H1.N0", count: 2, services: { default: IDLE }, docker: { hosts } }),
      "--out",
      out,
    );
    const onRemote = () =>
      docker(
        "--host",
        ssh,
        "ps",
        "--all",
        "--filter",
        `label=sandfleet.run=${run}`,
        "--format",
        '{{.Label "sandfleet.sandbox"}}',
      );
    expect(await onRemote()).toBe(`${name}-1\n${name}-1`);

    const input = join(scratch({ note: "copied" }), "note");
    expect((await sandfleet(["cp", "--sandbox", "1", input, `${run}:/root`])).exitCode).toBe(0);
    const { stdout, stderr } = await shell(
      run,
      "hostname -i; curl -s https://any.test; cat /root/note",
      "--sandbox",
      "1",
    );
    expect(stdout, stderr).toMatch(/^10\.77\..*\nsandfleet-lab host=any.test.*\ncopied$/);

    expect((await sandfleet(["destroy", run])).exitCode).toBe(0);
    expect(await fromTar(join(out, `snapshots/final/${name}-1/default.files.tar`), "root/note")).toBe("copied");
    expect([await onRemote(), await leftovers(`${name}-`)]).toEqual(["", []]);
  });
});

test("a host that refuses ssh gives one clear message", async () => {
  const hosts = [{ name: "there", url: `${ssh}:1` }];
  const result = await sandfleet([
    "up",
    environmentFile({ name: "closed", profile: "T0.H1.N2", services: { default: IDLE }, docker: { hosts } }),
  ]);
  expect(result).toMatchObject({ exitCode: 3, stderr: expect.stringMatching(/does not answer.*Connection refused/) });
});

test("a run stays on the daemon that it began on, whatever DOCKER_HOST and DOCKER_CONTEXT say later", async () => {
  const out = join(scratch(), "out");
  const file = environmentFile({ name: "moved", profile: "T0.H1.N2", services: { default: IDLE } });
  const env = { DOCKER_HOST: ssh, DOCKER_CONTEXT: "default", DOCKER_CERT_PATH: certPath };
  const { stdout: run, stderr } = await sandfleet(["up", file, "--out", out], { env });
  const onRemote = () => docker("--host", ssh, "ps", "--all", "--quiet", "--filter", `label=sandfleet.run=${run}`);
  expect(await onRemote(), stderr).not.toBe("");

  await shell(run, "echo there > /root/note");
  const ended = await sandfleet(["destroy", run]);
  expect(ended.exitCode, ended.stderr).toBe(0);
  expect(await fromTar(join(out, "snapshots/final/moved-0/default.files.tar"), "root/note")).toBe("there");
  expect(readJson(out, "manifest.json")).toMatchObject({ places: [{ address: ssh }], verdict: { status: "held" } });
  expect(await onRemote()).toBe("");
});

test("two hosts that are one daemon are refused", async () => {
  const hosts = [
    { name: "one", url: ssh },
    { name: "two", url: tls, certPath },
  ];
  const twice = { name: "twice", profile: "T0.H1.N2", count: 2, services: { default: IDLE }, docker: { hosts } };
  expect(await sandfleet(["up", environmentFile(twice)])).toMatchObject({
    exitCode: 2,
    stderr: expect.stringMatching(/env\.yaml:\d+: the hosts "one" and "two" are one and the same/),
  });
});
