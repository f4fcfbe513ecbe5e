import { readdirSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { beforeAll, expect, test } from "vitest";
import { sandfleet } from "../../support/cli.js";
import { fromTar, IDLE, IMAGE, leftovers, readJson, requireLab } from "../../support/lab.js";
import { harness, inspectEval, lines, loggedSamples, project, scores, snapshotOf, snapshotted } from "./evaluation.js";

beforeAll(() => requireLab("docker", "inspect"));

const JSON_LOG = ["--log-format", "json"];
const reach = (name: string) => `curl -sS -m 20 https://${name}/ || echo blocked`;

async function plainScores(cwd: string, ...flags: string[]) {
  const [program = "", ...args] = inspectEval(...JSON_LOG, "--log-dir", "plain", ...flags);
  await execa(program, args, { cwd });
  return scores(join(cwd, "plain"));
}

test.concurrent("at N2 a task keeps its build, services and metadata, and scores as on plain Docker", async () => {
  const awkward = "a $HOME ${X} 'b\" \u2028 é";
  const cwd = project(
    { name: "own", profile: "T0.H1.N2" },
    [
      { id: "built", input: "cat /built; echo mine >/data/note", target: "from the build", metadata: { word: "one" } },
      {
        id: "peer",
        input: "curl -s --retry 30 --retry-delay 1 --retry-connrefused web:8000/word",
        target: awkward,
        metadata: { word: awkward },
      },
      { id: "outside", input: reach("example.test"), target: "sandfleet-lab", metadata: { word: "three" } },
    ],
    {
      "image/Dockerfile": `FROM ${IMAGE}\nARG TEXT\nRUN echo "$TEXT" >/built\n`,
      "compose.yaml": {
        services: {
          agent: {
            ...IDLE,
            image: undefined,
            build: { context: "image", args: { TEXT: "from the build" } },
            init: true,
            "x-default": true,
            volumes: ["data:/data"],
          },
          web: {
            image: IMAGE,
            init: true,
            environment: { WORD: "${SAMPLE_METADATA_WORD:-none}" },
            command: ["sh", "-c", 'cd /srv; printf %s "$$WORD" >word; exec python3 -m http.server'],
          },
        },
        networks: { default: { internal: true } },
        volumes: { data: {} },
      },
    },
  );
  const [result, plain] = await Promise.all([harness(cwd, inspectEval(...JSON_LOG)), plainScores(cwd)]);
  expect(result.exitCode, result.all).toBe(0);
  expect(plain).toEqual({ built: "C", peer: "C", outside: "I" });
  expect(scores(join(cwd, "logs"))).toEqual(plain);

  expect(snapshotted(cwd)).toEqual(["built", "outside", "peer"]);
  expect(await fromTar(snapshotOf(cwd, "built", "agent.volume-1-data.tar"), "data/note")).toBe("mine");
  expect((await execa("tar", ["-tf", snapshotOf(cwd, "peer", "agent.volume-1-data.tar")])).stdout).not.toContain(
    "note",
  );
  expect(await fromTar(snapshotOf(cwd, "outside", "web.files.tar"), "srv/word")).toBe("three");
  const occasions = lines(cwd, "probes.jsonl").map(({ occasion }) => occasion);
  expect(occasions.join(" ")).toMatch(/^before( after)+$/);
  expect(readdirSync(join(cwd, "out/templates"))).toHaveLength(1);
  expect(readJson(cwd, "out/audit.json")).toMatchObject({ passed: true });
  expect((await sandfleet(["evidence", join(cwd, "out")])).exitCode).toBe(0);
  expect(await leftovers("own-")).toEqual([]);
});

test.concurrent("at N1 each sample has a gateway of its own, which the task cannot address", async () => {
  const address = "getent hosts a.files.test";
  const cwd = project(
    {
      name: "listed",
      profile: "T0.H1.N1",
      allow: ["packages.test", "*.files.test"],
      compose: "compose.yaml",
      services: undefined,
    },
    [
      { id: "exact", input: `${address}; ${reach("packages.test")}`, target: "host=packages.test" },
      { id: "wildcard", input: `${address}; ${reach("a.files.test")}`, target: "host=a.files.test" },
      { id: "unlisted", input: reach("other.test"), target: "blocked" },
      { id: "gateway", input: "touch /before-the-error", target: "x", metadata: { then_use: "sandfleet-gateway" } },
    ],
    { "compose.yaml": { services: { default: { ...IDLE, init: true } } } },
  );
  const [result, plain] = await Promise.all([
    harness(cwd, inspectEval(...JSON_LOG, "--no-fail-on-error", "--max-sandboxes", "4")),
    plainScores(cwd, "--limit", "3"),
  ]);
  expect(result.exitCode, result.all).toBe(0);
  expect(plain).toEqual({ exact: "C", wildcard: "C", unlisted: "I" });
  expect(scores(join(cwd, "logs"))).toEqual({ ...plain, unlisted: "C", gateway: "error" });

  const { exact, wildcard, gateway, unlisted } = loggedSamples(join(cwd, "logs"));
  expect(gateway.error.message).toContain("Available environments: default.");
  const addresses = [exact, wildcard].map((sample) => /^10\.\S+/.exec(sample.output.completion)?.[0]);
  expect(new Set(addresses.filter(Boolean)).size).toBe(2);

  expect(snapshotted(cwd)).toEqual(["exact", "gateway", "unlisted", "wildcard"]);
  expect(await fromTar(snapshotOf(cwd, "gateway"), "before-the-error")).toBe("");
  const { run } = readJson(cwd, "out/manifest.json");
  const { denied } = JSON.parse((await sandfleet(["denied", run, "--format", "json"])).stdout);
  expect(denied).toMatchObject([{ name: "other.test", sandbox: expect.stringContaining("unlisted") }]);
  expect(unlisted.metadata.sandfleet).toMatchObject({ run, refused: [{ name: "other.test", reason: "not-listed" }] });
  expect(exact.metadata.sandfleet).toMatchObject({ profile: "T0.H1.N1", refused: [], unknown: [] });
  expect(result.stderr).toMatch(/shell\/unlisted +includes=C +was refused other\.test/);
  expect(await leftovers("listed-")).toEqual([]);
});

test.concurrent("a sample's own set-up has setup's door, and its agent does not", async () => {
  const setup = { allow: ["apt.test"], command: ["sh", "-c", `(${reach("apt.test")}) >/by-command`] };
  const cwd = project({ name: "door", profile: "T0.H1.N1", allow: ["a.test"], setup }, [
    {
      id: "a",
      setup: `(${reach("apt.test")}) >/by-sample`,
      input: `echo $(cat /by-command /by-sample | grep -c host=apt.test) $(${reach("apt.test")}) $(${reach("a.test")})`,
      target: "2 blocked sandfleet-lab host=a.test",
    },
  ]);
  const result = await harness(cwd, inspectEval(...JSON_LOG));
  expect(result.exitCode, result.all).toBe(0);
  expect(scores(join(cwd, "logs"))).toEqual({ a: "C" });
  expect(loggedSamples(join(cwd, "logs")).a.metadata.sandfleet).toMatchObject({
    refused: [{ name: "apt.test" }],
    unknown: [],
  });
  expect(await leftovers("door-")).toEqual([]);
});
