/** Engine 28 gives this error to one of two runs that build the same image at once. */
import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { explainFailure } from "../../../runtime/drivers/docker/failures.js";
import { Images } from "../../../runtime/drivers/docker/harness/images.js";
import { scratch } from "../../support/cli.js";

const LOST = 'failed to solve: image "sandfleet-build:ed361ed4609f": already exists';
const BROKEN = "failed to solve: mkdir /app: already exists";

test("a stack that loses the race for an image's name starts again, and a broken build does not", () => {
  const explain = (message: string) => explainFailure([{ message }], { services: {} } as never, () => "");
  expect(explain(LOST)).toBe("collision");
  expect(explain(BROKEN)).toBeUndefined();
});

test.each([
  [LOST, 1, 2, "sha256:built"],
  [LOST, 9, 4, "could not be built"],
  [BROKEN, 1, 1, "could not be built"],
])("a sample's build that says `%s` %i times is run %i times", async (error, failures, builds, outcome) => {
  const folder = scratch({
    docker: `#!/bin/sh\ncd "$(dirname "$0")"; echo >>builds\n[ $(wc -l <builds) -gt ${failures} ] || { echo '${error}' >&2; exit 1; }`,
  });
  chmodSync(join(folder, "docker"), 0o755);
  vi.stubEnv("PATH", `${folder}:${process.env.PATH}`);
  onTestFinished(() => void vi.unstubAllEnvs());
  const daemon = { host: { url: "unix:///absent" }, call: async () => ({ Id: "sha256:built" }) };

  const ids = new Images(daemon as never).idsOf({ default: { image: "x", build: { context: folder }, volumes: [] } });
  expect(await ids.then((found) => found.default, String)).toContain(outcome);
  expect(readFileSync(join(folder, "builds"), "utf8")).toHaveLength(builds);
});
