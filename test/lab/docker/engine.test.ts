import * as docker from "@pulumi/docker";
import { expect, test } from "vitest";
import { ceilingOf } from "../../../core/ceiling.js";
import { parseProfile } from "../../../core/profile.js";
import { Engine } from "../../../runtime/pulumi/engine.js";
import { scratch } from "../../support/cli.js";
import { IMAGE, requireLab } from "../../support/lab.js";

requireLab("docker");

test("what the pack rejects comes back with its message and its fix apart, whatever a name holds", async () => {
  const engine = await Engine.create("rejected", { folder: scratch(), stateUrl: `file://${scratch()}` });
  const name = "odd. Fix: profile. name";
  const program = async () => ({ id: new docker.Container(name, { image: IMAGE, privileged: true }).id });
  const ceiling = ceilingOf({ profile: parseProfile("T0.H1.N2") });

  const { problems } = await engine.preview({ program, ceiling }).catch((error) => error);
  expect(problems).toContainEqual({
    message: expect.stringMatching(/^exceeds \[[\w-]+\] odd\. Fix: profile\. name \(privileged\): /),
    fix: expect.not.stringMatching(/name \(privileged\)|docs\/rules\.md/),
  });
});
