/** The checkout pins the oldest Pulumi SDK that the package allows. The newest's private parts may differ. */
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { ROOT, sandfleet } from "../support/cli.js";
import { environmentFile, IDLE, leftovers, readJson, requireLab } from "../support/lab.js";

requireLab("docker", "node24");

const cwd = join(`${process.env.SANDFLEET_INSTALLS}`, "newest");
const installed = (args: string[]) => execa("node_modules/.bin/sandfleet", args, { cwd, stdin: "ignore" });

test("the offline plan is the same on the newest Pulumi SDK", async () => {
  const versionIn = (folder: string) => readJson(folder, "node_modules/@pulumi/pulumi/package.json").version;
  expect(versionIn(cwd)).not.toBe(versionIn(ROOT));

  const examples = join(ROOT, "stacks/examples");
  const files = readdirSync(examples).filter((name) => name.endsWith("-n1.yaml"));
  expect(files).toHaveLength(4);
  // The key of an image that is built depends on its folder, and so on where the package is installed.
  const resourcesOf = ({ stdout }) =>
    JSON.parse(stdout)
      .steps.map(({ urn }) => urn.replace(/image-[0-9a-f]+$/, "image"))
      .sort();
  for (const file of files) {
    const args = ["plan", join(examples, file)];
    const [newest, pinned] = await Promise.all([installed(args), sandfleet(args)]);
    expect(resourcesOf(newest)).toEqual(resourcesOf(pinned));
  }
});

test("a whole run works on it", async () => {
  const file = environmentFile({ name: "newest", profile: "T0.H1.N2", services: { default: IDLE } });
  const { stdout, stderr } = await installed(["run", file, "--", "echo", "ran"]);
  expect(stdout).toBe("ran");
  expect(stderr).toContain("Verdict: held");
  expect(await leftovers("newest")).toEqual([]);
});
