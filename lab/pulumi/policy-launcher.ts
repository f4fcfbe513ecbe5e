// Stands in for pulumi-analyzer-policy. The engine starts it in the folder of the policy pack.
import { createRequire } from "node:module";
import { exitWithParent } from "./parent.js";

const require = createRequire(import.meta.url);
const runner = require.resolve("@pulumi/pulumi/cmd/run-policy-pack", { paths: [process.cwd()] });

exitWithParent();
process.argv[1] = runner;
// The SDK's entry loads the TypeScript compiler even for a pack that is compiled, which takes half of its start-up.
if (process.env.SANDFLEET_LAB_NO_COMPILER) {
  const { run } = createRequire(runner)("./run.js");
  const ignore = (): void => {};
  run({ argv: { _: process.argv.slice(3) }, typeScript: false, programStarted: ignore, reportLoggedError: ignore });
} else require(runner);
