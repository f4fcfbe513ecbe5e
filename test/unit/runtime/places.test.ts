import { afterEach, expect, test, vi } from "vitest";
import { hostAddresses } from "../../../components/docker/host-addresses.js";
import { plainMessage } from "../../../runtime/pulumi/engine.js";
import { findRuns } from "../../../runtime/runs/find-runs.js";
import { requireSamePlaces } from "../../../runtime/runs/places.js";
import { writeWhole } from "../../../runtime/system/home.js";
import { scratch } from "../../support/cli.js";

afterEach(() => vi.unstubAllEnvs());

test.each([
  [{ address: "a", id: "1" }, { address: "b", id: "1" }, true],
  [{ address: "a", id: "1" }, { address: "a", id: "2" }, false],
  [{ address: "a" }, { address: "a", id: "2" }, true],
  [{ address: "a", id: "1" }, { address: "b" }, false],
])("whether %j is the same place as %j", (recorded, found, isSame) => {
  const check = () => requireSamePlaces("run", [{ name: "x", ...recorded }], [{ name: "x", ...found }]);
  if (isSame) expect(check).not.toThrow();
  else expect(check).toThrow("lives on");
});

test("a default daemon with no socket is passed over, and one that does not answer is reported", async () => {
  const folder = scratch({ "stale.sock": "" });
  vi.stubEnv("SANDFLEET_HOME", folder);
  vi.stubEnv("DOCKER_HOST", `unix://${folder}/absent.sock`);
  expect((await findRuns()).warnings).toEqual([]);
  vi.stubEnv("DOCKER_HOST", `unix://${folder}/stale.sock`);
  expect((await findRuns()).warnings).toEqual([expect.stringContaining("stale.sock")]);
});

test("a daemon behind a tunnel has no loopback address for the probes to take for its host's", async () => {
  expect(await hostAddresses({ url: "tcp://127.0.0.1:2376" })).toEqual([]);
  expect(await hostAddresses({ url: "tcp://192.0.2.7:2376" })).toEqual(["192.0.2.7"]);
});

test("a provider's error reads the same in both of the forms that the bridge prints", () => {
  const forms = [
    "  sdk-v2/provider2.go:572: sdk.helper_schema: Unable to create container: no room: provider=docker@5.2.0\n",
    "1 error occurred:\n\t* Unable to create container: no room\n\n",
  ];
  expect(forms.map(plainMessage)).toEqual(Array(2).fill("Unable to create container: no room"));
});

test("a file that cannot be written is named, with a fix", () => {
  const folder = scratch({ "last-reap/inner": "" });
  expect(() => writeWhole(`${folder}/last-reap`, "now")).toThrow(/last-reap: .*fix: Choose a folder/s);
});
