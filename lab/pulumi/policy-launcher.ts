// Stands in for pulumi-analyzer-policy. The engine starts it in the folder of the policy pack.
import { createRequire } from "node:module";
import { exitWithParent } from "./parent.js";

const require = createRequire(import.meta.url);
const runner = require.resolve("@pulumi/pulumi/cmd/run-policy-pack", { paths: [process.cwd()] });

exitWithParent();
process.argv[1] = runner;
require(runner);
