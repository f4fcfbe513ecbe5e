import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { loadEnvironment } from "../../../../core/environment/load.js";
import { PACKAGE_ROOT } from "../../../../core/package-root.js";
import { disk } from "../../../../policy-packs/sources/disk.js";
import type { ResourceState } from "../../../../policy-packs/sources/pulumi.js";
import { planEnvironment } from "../../../../stacks/plan.js";
import { BRIDGE, changed, LATER, verdicts } from "./fixture.js";

type Level = "N0" | "N1" | "N2";
const plans = {} as Record<Level, ResourceState[]>;
const ALLOW = ["packages.example.org", "*.files.example.org"];

beforeAll(async () => {
  for (const level of ["N0", "N1", "N2"] as const) {
    const file = join(import.meta.dirname, `../../../../stacks/examples/docker-${level.toLowerCase()}.yaml`);
    plans[level] = await planEnvironment({
      ...loadEnvironment(file, disk).environment,
      inspected: undefined,
      count: 2,
    });
  }
});

const inputsOf = (level: Level, name: string, last = false): Record<string, never> =>
  plans[level][last ? "findLast" : "find"](({ urn }) => urn.endsWith(name))?.inputs as Record<string, never>;
const uplink = (level: Level): ResourceState => plans[level].find(({ urn }) => urn.includes("uplink")) as ResourceState;
const judged = (level: Level, stack: ResourceState[], allow = ALLOW): string[] =>
  verdicts(stack, `T0.H1.${level}`, { allow }).filter((line) => line !== "advice docker-gateway envs");
const rules = (level: Level, name: string, inputs: Record<string, unknown>): string[] => [
  ...new Set(
    judged(level, changed(plans[level], name, inputs))
      .filter((line) => !line.startsWith("advice"))
      .map((line) => line.split(" ")[1] as string),
  ),
];
const joining = (level: Level, name: string, network: unknown): Record<string, unknown> => ({
  networksAdvanced: [...(inputsOf(level, name).networksAdvanced as object[]), { name: network }],
});

test("each example passes at its own level and the weaker ones, and fails at the stricter", () => {
  for (const built of ["N0", "N1", "N2"] as const) {
    const accepted = (["N0", "N1", "N2"] as const).filter((level) => judged(level, plans[built]).length === 0);
    expect(accepted).toEqual(["N0", "N1", "N2"].filter((level) => level <= built));
  }
});

describe.each(["N0", "N1", "N2"] as const)("a widened %s plan", (level) => {
  test.each([
    ["/default", { privileged: true }, "docker-no-privileged"],
    ["/default", { networkMode: "host" }, "docker-no-host-namespaces"],
    ["/default", { capabilities: { drops: ["ALL"], adds: ["NET_ADMIN"] } }, "docker-capabilities"],
    ["/default", { mounts: [{ type: "bind", source: "/run/docker.sock" }] }, "docker-no-runtime-socket"],
    ["/default", { ports: [{ internal: 22 }] }, "docker-no-published-ports"],
    ["/default-network", { driver: "macvlan" }, "docker-network-driver"],
    ["/default-network", { options: {} }, level === "N0" ? "docker-public-only" : "docker-network-no-host"],
    ["/default-network", { ipv6: true }, level === "N0" ? "docker-public-only" : "docker-no-ipv6"],
    [
      "/default",
      { sysctls: { "net.ipv6.conf.all.disable_ipv6": "0" } },
      level === "N0" ? "docker-public-only" : "docker-no-ipv6",
    ],
  ])("%s with %j", (name, inputs, rule) => {
    expect(rules(level, name, inputs)).toContain(rule);
  });

  test.each(["bridge", "elsewhere", LATER])("a service that also joins %s", (network) => {
    expect(rules(level, "/default", joining(level, "/default", network))).not.toEqual([]);
  });

  test("a service that also joins the other sandbox's network", () => {
    const other = inputsOf(level, "/default-network", true).name;
    expect(rules(level, "/default", joining(level, "/default", other))).toEqual(["docker-sandbox-isolation"]);
  });
});

describe.each(["N0", "N1"] as const)("round the %s gateway", (level) => {
  const wayOut = level === "N0" ? "docker-public-only" : "docker-network-internal";

  test("a service on the uplink", () => {
    expect(rules(level, "/default", joining(level, "/default", uplink(level).inputs?.name))).toContain(wayOut);
  });

  test("a service in the gateway's network namespace", () => {
    const inputs = { networkMode: `container:${inputsOf(level, "/sandfleet-gateway").name}`, networksAdvanced: [] };
    expect(rules(level, "/default", inputs)).toContain(wayOut);
  });

  test("a service in the gateway's process namespace", () => {
    const pidMode = `container:${inputsOf(level, "/sandfleet-gateway").name}`;
    expect(rules(level, "/default", { pidMode })).toEqual(["docker-no-host-namespaces"]);
  });

  test("gateways that can reach each other", () => {
    expect(rules(level, uplink(level).urn, { options: { [`${BRIDGE}.enable_icc`]: "true" } })).toEqual([
      "docker-sandbox-isolation",
    ]);
  });

  test.each([
    { command: ["sh", "-c", "sleep infinity"] },
    { entrypoints: ["sh"] },
    { uploads: [{ file: "/usr/sbin/haproxy", content: "" }] },
    { hosts: [{ host: "packages.example.org", ip: "192.0.2.1" }] },
    { dns: ["192.0.2.53"] },
    { image: "example:1" },
    { envs: LATER },
  ])("a gateway with %j is no longer one", (inputs) => {
    expect(rules(level, "/sandfleet-gateway", inputs)).toContain(wayOut);
  });

  test("a gateway that is built from something else", () => {
    const image = plans[level].find(({ inputs }) => inputs?.build) as ResourceState;
    expect(rules(level, image.urn, { build: { context: PACKAGE_ROOT, dockerfile: "LICENSE" } })).toContain(wayOut);
  });
});

describe("the gateway's configuration", () => {
  function edited(level: Level, from: string | RegExp, to: string): string[] {
    const before = inputsOf(level, "/sandfleet-gateway").envs as string[];
    const envs = before.map((entry) => entry.replace(from, to));
    expect(envs).not.toEqual(before);
    return rules(level, "/sandfleet-gateway", { envs });
  }
  const LISTED = "# names";

  test.each([
    ["another name", LISTED, `${LISTED}\n  acl listed var(txn.name) -m str other.test`, "docker-gateway"],
    ["a wider wildcard", "-m str .files.example.org", "-m str .example.org", "docker-gateway"],
    ["a name below the wildcard's depth", "-m str .files.example.org", "-m str .a.files.example.org", "docker-gateway"],
    ["every address", /bind [\d.]+/, "bind 0.0.0.0", "docker-gateway"],
    [
      "a mirror",
      "  # mirrors",
      `  # mirrors\n  tcp-request content set-var(txn.verdict) str(allowed) if { var(txn.target) -m str packages.example.org:22 } { var(txn.ip) -m ip 10.0.0.0/8 }`,
      "docker-gateway",
    ],
    ["two names on a line", "-m str packages.example.org", "-m str packages.example.org other.test", "docker-gateway"],
    ["a suffix match", "-m str packages.example.org", "-m end packages.example.org", "docker-network-internal"],
    ["everything listed", LISTED, `${LISTED}\n  acl listed always_true`, "docker-gateway"],
    [
      "a name that is resolved but no mirror",
      LISTED,
      `${LISTED}\n  acl mirror var(txn.target) -m str other.test:443`,
      "docker-network-internal",
    ],
    ["the metadata range open", " 169.254.0.0/16", "", "docker-network-internal"],
    ["a check removed", /.*unless listed or mirror.*\n/, "", "docker-network-internal"],
    ["an upstream name server", "no-hosts", "no-hosts\nserver=192.0.2.53", "docker-network-internal"],
    ["queries passed on", "local=/#/\n", "", "docker-network-internal"],
  ])("N1 with %s", (_, from, to, rule) => {
    expect(edited("N1", from, to)).toContain(rule);
  });

  test.each([
    [{ sysctls: { "net.ipv4.ip_forward": "1", "net.ipv6.conf.all.disable_ipv6": "1" } }, "/sandfleet-gateway"],
    [{ internal: false }, "/default-network"],
  ])("N1 with %j", (inputs, name) => {
    expect(rules("N1", name, inputs)).toContain("docker-network-internal");
  });

  test.each([
    ["the metadata range open", /169\.254\.0\.0\/16, /, ""],
    ["half of a private range open", "10.0.0.0/8", "10.0.0.0/9"],
    ["another policy", "policy drop", "policy accept"],
  ])("N0 with %s", (_, from, to) => {
    expect(edited("N0", from, to)).toContain("docker-public-only");
  });

  test("a wildcard in the ceiling covers a name one label below it", () => {
    expect(judged("N1", plans.N1, ["*.example.org", "*.files.example.org"])).toEqual([]);
    expect(new Set(judged("N1", plans.N1, ["*.example.org"]))).toEqual(new Set(["exceeds docker-gateway envs"]));
  });
});
