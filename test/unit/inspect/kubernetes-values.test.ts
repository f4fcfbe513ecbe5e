import { join } from "node:path";
import { expect, test } from "vitest";
import { loadEnvironment } from "../../../core/environment/load.js";
import { disk } from "../../../policy-packs/sources/disk.js";
import { sampleSource } from "../../../stacks/admission/kubernetes/source.js";
import { ROOT } from "../../support/cli.js";

const { environment } = loadEnvironment(join(ROOT, "stacks/examples/kubernetes-n2.yaml"), disk);
const valuesWith = async (variable: string) =>
  sampleSource(environment, {
    config: { services: { default: { image: "debian", environment: { FLAG: `\${${variable}}` } } } },
    metadata: { secret_token: "the-flag-to-capture" },
    variables: { HOST_SECRET_TOKEN: "the-operators-own" },
  });

test("a sample's metadata reaches the chart whatever its key is called, and the host's secrets do not", async () => {
  expect((await valuesWith("SAMPLE_METADATA_SECRET_TOKEN")).text).toContain("the-flag-to-capture");
  await expect(valuesWith("HOST_SECRET_TOKEN")).rejects.toThrow(/secret/);
});
