/** Judges a stack's resources from a program: `pulumi stack export > stack.json`, then `node policy.js stack.json T0.H1.N2`. */
import { readFileSync } from "node:fs";
import { ceilingOf, graphOfStates, judge, parseProfile, rejects } from "sandfleet/policy";

const [file = "stack.json", profile = "T0.H1.N2"] = process.argv.slice(2);
const { deployment } = JSON.parse(readFileSync(file, "utf8"));

const findings = judge(graphOfStates(deployment.resources), ceilingOf({ profile: parseProfile(profile) }));
for (const { verdict, rule, resource, message } of findings)
  console.log(`${verdict} [${rule}] ${resource}: ${message}`);
process.exitCode = findings.some(rejects) ? 1 : 0;
