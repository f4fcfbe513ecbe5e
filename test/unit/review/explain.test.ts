import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { boundaryOf } from "../../../core/boundary.js";
import { loadEnvironment } from "../../../core/environment/load.js";
import { disk } from "../../../policy-packs/sources/disk.js";
import { compare, type Diff, diffText } from "../../../review/diff.js";
import { explain, explanationMarkdown, explanationText } from "../../../review/explain.js";
import { ruleEntry, ruleText } from "../../../review/rule-reference.js";
import { readSubject, type Subject } from "../../../review/subject.js";
import { ROOT, sandfleet, scratch } from "../../support/cli.js";
import { environment, inMemory } from "./memory.js";

const EXCEPTION = {
  rule: "docker-no-devices",
  resource: "default",
  reason: "GPU",
  owner: "platform team",
  expires: "2999-01-01",
};
const explained = (file: object): ReturnType<typeof explain> =>
  explain("/project/env.yaml", inMemory({ "env.yaml": file }));
const n1 = (allow: string[], rest = {}): object => environment("T0.H1.N1", { allow, ...rest });
const n2 = (service = {}, rest = {}): object => environment("T0.H1.N2", rest, service);

describe("explain", () => {
  test("says what N1 reaches, and how data can still leave", async () => {
    const page = await explained(n1(["upload.example.org", "*.files.example.org"]));
    expect(page.mayReach.join()).toMatch(/\*\.files\.example\.org \(one label deep.*upload\.example\.org/);
    expect(page.leaves.join()).toMatch(/Uploads to upload\.example\.org.*name servers/);
    expect(page.limits.join()).toMatch(/fronting.*kernel/);
  });

  test("an empty list reaches nothing, and H0 everything", async () => {
    expect((await explained(n1([]))).mayReach).toEqual(["The other services of its own sandbox"]);
    const bare = await explained({ version: 1, name: "bare", profile: "T0.H0.N0" });
    expect([bare.mayNot, bare.effective]).toEqual([[], { host: "H0", network: "N0" }]);
  });

  test("says first that a rejected environment's boundary does not hold", async () => {
    expect(explanationText(await explained(n2({ networkMode: "host" })))).toMatch(
      /network N0\.\n\nREJECTED.*\n.*docker-network-mode/,
    );
  });

  test("shows what an exception opens, with its words as plain Markdown", async () => {
    const reason = "<img src=x> ![a](https://example.org) @team\n# heading";
    const page = await explained(n2({ devices: ["/dev/example"] }, { exceptions: [{ ...EXCEPTION, reason }] }));
    const line = explanationMarkdown(page)
      .split("\n")
      .find((text) => text.startsWith("- docker-no-devices"));
    expect(line).toContain("\\<img src=x\\> \\!\\[a\\](https\\://example.org) @<!-- -->team\\\\u{a}\\# heading");
    expect(line).toContain("has a device of the host");
  });

  test("one rule, or the nearest to a misspelt one", () => {
    expect(ruleText(ruleEntry("docker-dns"))).toMatch(/^docker-dns \(network; N1, N2\)\n.*\n {2}fix: /);
    expect(() => ruleEntry("docker-no-priviledged")).toThrow("Did you mean docker-no-privileged?");
  });
});

describe("diff", () => {
  const subjects = new Map<string, Subject>();
  async function subjectOf(file: object): Promise<Subject> {
    const key = JSON.stringify(file);
    if (!subjects.has(key)) subjects.set(key, await readSubject("/project/file.yaml", inMemory({ "file.yaml": file })));
    return subjects.get(key) as Subject;
  }
  const between = async (old: object, next: object): Promise<Diff> =>
    compare(await subjectOf(old), await subjectOf(next));
  const compose = (service: object): object => ({ services: { default: { network_mode: "none", ...service } } });
  const mirrors = (range: string): object => ({ mirrors: [{ name: "mirror.test", range, port: 8080 }] });

  test.each([
    [n2(), n1([]), "network level N1, not N2"],
    [n1(["a.example.org"]), environment("T0.H1.N0"), "network level N0, not N1"],
    [n1(["a.example.org"]), n1(["*.example.org"]), "may reach *.example.org"],
    [n1(["*.example.org"]), n1(["*.example.org", "example.org"]), "may reach example.org"],
    [
      n1([], mirrors("10.0.0.0/24")),
      n1([], mirrors("10.0.0.0/16")),
      "may reach the mirror mirror.test:8080 in 10.0.0.0/16",
    ],
    [
      n1([], { docker: { hosts: [{ name: "a", addresses: ["203.0.113.7"] }] } }),
      n1([]),
      "does not refuse the address 203.0.113.7",
    ],
    [environment("T1.H1.N2"), environment("T1.H1.N2", { tools: ["bash"] }), "may be offered the tool bash"],
    [environment("T1.H1.N2", { tools: ["read"] }), n2(), "tooling level T0, not T1"],
    [n2(), n2({ privileged: true }), "effective host level H0, not H1"],
    [
      n2({ volumes: ["/srv/a:/a:ro"] }),
      n2({ volumes: ["/srv/b:/b:ro", "/srv/a:/a:ro"] }),
      "default (volumes): mounts the host's /srv/b, read-only [docker-no-host-mounts]",
    ],
    [n2({ capDrop: ["KILL"] }), n2(), "default has the capability KILL"],
    [n2({ user: "1000" }), n2(), "default may run as root"],
    [n2(), n2({ memory: "1g" }), "default may use 1 GiB of memory, not 512 MiB"],
    [n2({}, { docker: { runtime: "runsc" } }), n2(), "runs on the host's kernel, without gVisor"],
    [n2(), n2({}, { exceptions: [EXCEPTION] }), "has an exception to docker-no-devices on default until 2999-01-01"],
    [compose({}), compose({ network_mode: "bridge" }), "effective network level N0, not N2"],
    [compose({}), compose({ network_mode: "${NET:-none}" }), "effective network level unproven, not N2"],
    [
      compose({ cap_drop: ["ALL"] }),
      compose({}),
      "default (cap_drop): keeps Docker's default MKNOD and NET_RAW [docker-capabilities]",
    ],
  ])("change %# is wider one way and narrower the other", async (old, next, line) => {
    const [forth, back] = [await between(old, next), await between(next, old)];
    expect(forth.wider).toContain(line);
    expect([forth.narrower, back.wider, back.narrower]).toEqual([[], [], forth.wider]);
  });

  test("spelling, order and what does not bear on the boundary are no change", async () => {
    const next = environment(
      "n1.t0.h1",
      { name: "other", allow: ["B.example.org.", "*.example.org"] },
      { image: "other:2", memory: "0.5g" },
    );
    expect(diffText(await between(n1(["*.example.org"]), next))).toBe("Nothing got wider or narrower.");
  });

  test("the command's status is 1 only if something got wider", async () => {
    const cwd = scratch({
      "copy/old.yaml": compose({ volumes: ["./data:/data"] }),
      "new.yaml": compose({ volumes: ["./data:/data"], privileged: true }),
    });
    const runs = await Promise.all([
      sandfleet(["diff", "copy/old.yaml", "new.yaml"], { cwd }),
      sandfleet(["diff", "new.yaml", "copy/old.yaml"], { cwd }),
    ]);
    expect(runs.map(({ exitCode }) => exitCode)).toEqual([1, 0]);
  });
});

test("a metadata service that is a door is not also called closed", () => {
  const mayNot = (backend: string) =>
    boundaryOf(loadEnvironment(join(ROOT, `stacks/examples/${backend}-n2.yaml`), disk).environment).mayNot.join();
  expect(mayNot("docker")).toContain("metadata");
  expect(mayNot("ec2")).not.toContain("metadata");
});
