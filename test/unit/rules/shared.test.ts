import { createHash } from "node:crypto";
import { cpSync, mkdtempSync, renameSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { ceilingOf } from "../../../core/ceiling.js";
import { parseProfile } from "../../../core/profile.js";
import { Graph, UNKNOWN } from "../../../policy-packs/graph.js";
import { judge } from "../../../policy-packs/judge.js";
import { levelsBy } from "../../../policy-packs/levels.js";
import { REVIEWED_FOLDER, readReviewed, versionAmong } from "../../../policy-packs/reviewed/index.js";
import { outlineOf } from "../../../policy-packs/reviewed/outline.js";
import { always, exceeds } from "../../../policy-packs/rule.js";

const graphOf = (type, props) => new Graph([{ urn: "one", name: "one", type, props }]);

describe("reviewed texts", () => {
  test("no released text has been edited or removed", () => {
    const released = readReviewed(REVIEWED_FOLDER).filter(
      ({ name, version }) => version === 1 && RELEASED.includes(name),
    );
    const digests = released.map(({ digest }) => digest).sort();
    expect(createHash("sha256").update(digests.join()).digest("hex")).toBe(
      "b8a666499d31d1f2872f9e94d5641d7efae935ec1ff7bbd8a7fae70a4f710f40",
    );
  });

  test("a revoked text is not recognised, even as a later version", () => {
    const folder = mkdtempSync(join(tmpdir(), "reviewed-"));
    cpSync(join(REVIEWED_FOLDER, "gateway-router.v1.txt"), join(folder, "router.v1.txt"));
    const [{ digest, text }] = readReviewed(folder);
    expect(versionAmong(readReviewed(folder), "router", digest)).toBe(1);
    expect(versionAmong(readReviewed(folder), "other", digest)).toBeUndefined();
    renameSync(join(folder, "router.v1.txt"), join(folder, "router.v1.revoked.txt"));
    writeFileSync(join(folder, "router.v2.txt"), text.replaceAll("\n", "\r\n"));
    expect(versionAmong(readReviewed(folder), "router", digest)).toBeUndefined();
    writeFileSync(join(folder, "router.v2.revokd.txt"), text);
    expect(() => readReviewed(folder)).toThrow("is not named");
  });

  test("values that differ have different outlines", () => {
    const word = fc.string({ unit: fc.constantFrom("a", "\n", "|", "-", ":", " "), maxLength: 2 });
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        word,
        fc.array(tie("value"), { maxLength: 2 }),
        fc.dictionary(word, tie("value"), { maxKeys: 1 }),
      ),
    }));
    const seen = new Map();
    for (const sample of fc.sample(value, { numRuns: 5000, seed: 1 })) {
      const outline = outlineOf([sample]);
      expect(seen.get(outline) ?? JSON.stringify(sample)).toBe(JSON.stringify(sample));
      seen.set(outline, JSON.stringify(sample));
    }
  });
});

const RELEASED =
  `docker-gateway-command docker-gateway-dockerfile docker-router-command ec2-gateway-user-data ec2-time-limit
  eks-node-user-data gateway-dnsmasq gateway-haproxy gateway-router kubernetes-network-admission kubernetes-object-admission
  kubernetes-pod-admission proxmox-gateway-user-data`.split(/\s+/);

describe("an input that no rule understands", () => {
  const unknownPaths = (type, props) =>
    judge(graphOf(type, props), ceilingOf({ profile: parseProfile("T0.H1.N2") }))
      .filter(({ message }) => message === "no rule understands this setting")
      .map(({ path }) => path);

  test.each([
    "docker:index/container:Container",
    "kubernetes:core/v1:Pod",
    "kubernetes:helm.sh/v3:Release",
    "aws:ec2/instance:Instance",
    "proxmoxve:index/vmLegacy:VmLegacy",
  ])("is unproven on %s whatever its value", (type) => {
    for (const value of [false, 0, "", {}, [], true, UNKNOWN])
      expect(unknownPaths(type, { confined: value })).toEqual(["confined"]);
    expect(unknownPaths(type, { confined: null })).toEqual([]);
  });

  test("passes only at the value that the provider fills in", () => {
    expect(unknownPaths("aws:ec2/instance:Instance", { getPasswordData: false })).toEqual([]);
    expect(unknownPaths("aws:ec2/instance:Instance", { getPasswordData: true })).toEqual(["getPasswordData"]);
  });
});

test("the effective level follows what rules declare, whatever they are called", () => {
  const levels = (ofRule, ofObservation) => {
    const rule = {
      id: "any",
      axis: "host",
      workloads: { types: ["new:index:Box"], bestLevel: "H2" },
      undermines: ofRule,
      appliesTo: always,
      check: (graph) => [{ ...exceeds(graph.resources[0], "", "has SYS_ADMIN"), undermines: ofObservation }],
    };
    return levelsBy([rule], [graphOf("new:index:Box", {})]);
  };
  expect(levels(undefined, undefined)).toEqual({ host: "H0", network: "N2" });
  expect(levels(true, undefined).network).toBe("unproven");
  expect(levels(undefined, true).network).toBe("unproven");
  expect(levels(true, false).network).toBe("N2");
});
