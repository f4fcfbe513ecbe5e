import { join } from "node:path";
import { execa } from "execa";
import { expect, onTestFinished, test } from "vitest";
import { homePath } from "../../../runtime/system/home.js";
import { sandfleet, scratch } from "../../support/cli.js";
import { environmentFile, shell, up } from "../../support/lab.js";
import { example, IS_LAB, leftovers, snapshotsOf, TIMEOUT } from "./account.js";

const SITE = IS_LAB ? "packages.test" : "example.org";

test(
  "N1 passes as an export, installs its gateway, lets through only what is allowed, tells what was refused, and leaves only its snapshot",
  async () => {
    const file = example("n1", "listed", undefined, { allow: [SITE, `*.files.${SITE}`, "**.deep.test"] });
    if (IS_LAB) file.ec2.gateway.resolvers = ["203.0.113.53"];
    const run = await up(environmentFile(file));
    onTestFinished(async () => void (await sandfleet(["destroy", run, "--discard"])), TIMEOUT);

    const state = { PULUMI_BACKEND_URL: `file://${homePath("state")}` };
    const exported = await execa("pulumi", ["stack", "export", "--stack", `organization/sandfleet/${run}`], {
      env: state,
    });
    const flags = ["--profile", file.profile, ...file.allow.flatMap((name: string) => ["--allow", name])];
    const checked = await sandfleet([
      "check",
      join(scratch({ "stack.json": exported.stdout }), "stack.json"),
      ...flags,
    ]);
    expect(checked.exitCode, checked.stdout + checked.stderr).toBe(0);

    // On a real account this is the first evidence that the resolver follows DNS Firewall's CNAME.
    expect((await shell(run, `getent ahostsv4 ${SITE}`)).stdout).toMatch(/^10\.213\.128\.10 /);
    const urls = [`https://${SITE}`, `http://a.b.files.${SITE}`, "http://other.example.net", "http://a.b.deep.test"];
    const { stdout } = await shell(
      run,
      urls.map((url) => `curl -m 30 -so /dev/null -w '%{http_code} ' ${url}`).join("; "),
    );
    expect(stdout).toMatch(IS_LAB ? "200 403 000 200 " : "200 403 000 ");
    const denied = async () => (await sandfleet(["denied", run])).stdout;
    await expect
      .poll(denied, { timeout: IS_LAB ? 60_000 : 600_000, interval: 5000 })
      .toMatch(/^(?=[\s\S]*listed-0 .* other\.example\.net)[\s\S]*listed-0 .* a\.b\.files\./);

    const result = await sandfleet(["destroy", run]);
    expect(result.exitCode, result.stderr).toBe(0);
    expect(await leftovers(run)).toEqual([]);
    expect(await snapshotsOf(run)).toHaveLength(1);
  },
  TIMEOUT,
);
