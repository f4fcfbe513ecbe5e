import { describe, expect, test } from "vitest";
import { LABELS } from "../../../../core/ownership.js";
import { ruleSet } from "../../../../policy-packs/rules/docker/index.js";
import { HARBOR_NETWORK, NETWORK } from "../../../../policy-packs/rules/docker/types.js";
import { objections, reviewOf } from "../../review/memory.js";
import { BRIDGE, changed, cleanStack, container, LATER, state, verdicts } from "./fixture.js";

const SEALED = { [`${BRIDGE}.inhibit_ipv4`]: "true" };
const KEY = `AKIA${"EXAMPLE2".repeat(2)}`;
const bind = (source: string): object => ({ mounts: [{ type: "bind", source, target: "/x", readOnly: true }] });
const options = (...more: string[]): object => ({ securityOpts: ["no-new-privileges:true", ...more] });
const adds = (name: string): object => ({ capabilities: { drops: ["ALL"], adds: [name] } });

/** A resource, the change to it, and every finding at T1.H1.N2, with `docker-` left off the rule. */
const CHANGES: [string, object, ...string[]][] = [
  ["box", { networkMode: "bridge", networksAdvanced: [] }, "exceeds network-mode networkMode"],
  ["box", { networksAdvanced: [] }, "exceeds network-mode networkMode"],
  ["box", { networkMode: "host" }, "exceeds network-mode networkMode", "exceeds no-host-namespaces networkMode"],
  ["box", { networkMode: LATER }, "unproven network-mode networkMode"],
  ["box", { networkMode: "container:stranger" }, "unproven network-mode networkMode"],
  ["box", { networksAdvanced: [{ name: "net" }, { name: "bridge" }] }, "exceeds network-mode networksAdvanced.1.name"],
  ["box", { networksAdvanced: [{ name: "elsewhere" }] }, "unproven network-mode networksAdvanced.0.name"],
  ["box", { networksAdvanced: [{ name: LATER }] }, "unproven network-mode networksAdvanced.0.name"],
  ["box", { networksAdvanced: LATER }, "unproven network-mode networksAdvanced.name"],
  ["net", { internal: false }, "exceeds network-internal internal"],
  ["net", { internal: undefined }, "exceeds network-internal internal"],
  ["net", { internal: "true" }, "unproven network-internal internal"],
  ["net", { internal: LATER }, "unproven network-internal internal"],
  ["net", { options: {} }, "exceeds network-no-host options"],
  ["net", { options: { [`${BRIDGE}.inhibit_ipv4`]: "false" } }, "exceeds network-no-host options"],
  ["net", { options: { [`${BRIDGE}.inhibit_ipv4`]: LATER } }, "unproven network-no-host options"],
  ["net", { options: { [`${BRIDGE}.gateway_mode_ipv4`]: "isolated" } }, "unproven network-no-host options"],
  ["box", { hosts: [{ host: "host", ip: "host-gateway" }] }, "exceeds network-no-host hosts.0"],
  ["net", { driver: "macvlan" }, "exceeds network-driver driver"],
  ["net", { driver: "plugin" }, "unproven network-driver driver"],
  ["net", { driver: LATER }, "unproven network-driver driver"],
  ["net", { ipamDriver: "dhcp" }, "unproven network-driver ipamDriver"],
  ["net", { options: { ...SEALED, [`${BRIDGE}.name`]: "docker0" } }, "exceeds network-driver options"],
  ["net", { options: { ...SEALED, [`${BRIDGE}.gateway_mode_ipv4`]: "routed" } }, "unproven network-driver options"],
  ["net", { ipv6: true }, "exceeds no-ipv6 ipv6"],
  ["net", { ipv6: LATER }, "unproven no-ipv6 ipv6"],
  ["box", { sysctls: {} }, "exceeds no-ipv6 sysctls"],
  [
    "box",
    { sysctls: { "net.ipv6.conf.all.disable_ipv6": "1", "net/ipv6/conf/eth0/disable_ipv6": "0" } },
    "exceeds no-ipv6 sysctls",
  ],
  ["box", { sysctls: LATER }, "unproven no-ipv6 sysctls"],
  [
    "box",
    { networksAdvanced: [{ name: "net", driverOpts: ["a=b"] }] },
    "unproven no-ipv6 networksAdvanced.0.driverOpts",
  ],
  ["box", { dns: [] }, "exceeds dns dns"],
  ["box", { dns: ["127.0.0.1", "192.0.2.53"] }, "exceeds dns dns.1"],
  ["box", { dns: [LATER] }, "unproven dns dns.0"],
  ["box", { ports: [{ internal: 80, ip: "127.0.0.1" }] }, "exceeds no-published-ports ports.0"],
  ["box", { ports: LATER }, "unproven no-published-ports ports"],
  ["box", { publishAllPorts: true }, "exceeds no-published-ports publishAllPorts"],
  ["box", { publishAllPorts: LATER }, "unproven no-published-ports publishAllPorts"],
  ["box", { logDriver: "syslog" }, "exceeds local-logs logDriver"],
  ["box", { logDriver: LATER }, "unproven local-logs logDriver"],
  ["box", { privileged: true }, "exceeds no-privileged privileged"],
  ["box", { privileged: "true" }, "unproven no-privileged privileged"],
  ["box", { privileged: LATER }, "unproven no-privileged privileged"],
  ["box", adds("cap_sys_admin"), "exceeds capabilities capabilities.adds.0"],
  ["box", adds("ALL"), "exceeds raw-sockets capabilities.adds.0", "exceeds capabilities capabilities.adds.0"],
  ["box", adds("NET_RAW"), "exceeds raw-sockets capabilities.adds.0", "exceeds capabilities capabilities.adds.0"],
  ["box", adds(LATER), "unproven raw-sockets capabilities.adds.0", "unproven capabilities capabilities.adds.0"],
  ["box", { capabilities: { drops: ["NET_RAW"] } }, "exceeds capabilities capabilities.drops"],
  [
    "box",
    { capabilities: LATER },
    "unproven raw-sockets capabilities.drops",
    "unproven capabilities capabilities.adds",
  ],
  ["box", options("seccomp=unconfined"), "exceeds security-options securityOpts.1"],
  ["box", options("label:disable"), "exceeds security-options securityOpts.1"],
  ["box", options("no-new-privileges:false"), "exceeds security-options securityOpts"],
  ["box", options("seccomp={}"), "unproven security-options securityOpts.1"],
  ["box", options(LATER), "unproven security-options securityOpts.1"],
  ["box", { securityOpts: [] }, "exceeds security-options securityOpts"],
  ...["pidMode", "ipcMode", "usernsMode", "cgroupnsMode", "utsMode"].flatMap((input): (typeof CHANGES)[number][] => [
    ["box", { [input]: "host" }, `exceeds no-host-namespaces ${input}`],
    ["box", { [input]: LATER }, `unproven no-host-namespaces ${input}`],
  ]),
  ["box", { pidMode: "container:stranger" }, "unproven no-host-namespaces pidMode"],
  ["box", { cgroupParent: "/" }, "unproven no-host-namespaces cgroupParent"],
  ["box", bind("/home"), "exceeds no-host-mounts mounts.0"],
  ["box", bind(LATER), "unproven no-host-mounts mounts.0"],
  ["box", { mounts: LATER }, "unproven no-host-mounts mounts"],
  ["box", { mounts: [{ type: "volume", source: "elsewhere" }] }, "unproven no-host-mounts mounts.0"],
  [
    "box",
    { mounts: [{ type: "volume", volumeOptions: { driverOptions: { o: "bind", device: "/" } } }] },
    "exceeds no-host-mounts mounts.0",
  ],
  ["box", { volumes: [{ hostPath: "/etc" }] }, "exceeds no-host-mounts volumes.0"],
  ["box", { volumes: [{ volumeName: "/etc" }] }, "exceeds no-host-mounts volumes.0"],
  ["box", { volumes: [{ fromContainer: "stranger" }] }, "unproven no-host-mounts volumes.0"],
  ["box", { uploads: [{ source: "/etc/passwd" }] }, "unproven no-host-mounts uploads.0"],
  ["data", { driverOpts: { type: "none", o: "bind", device: "/" } }, "exceeds no-host-mounts driverOpts"],
  ["data", { driverOpts: { type: "tmpfs", device: "tmpfs", o: "rbind" } }, "exceeds no-host-mounts driverOpts"],
  ["data", { driverOpts: LATER }, "unproven no-host-mounts driverOpts"],
  ["data", { driver: "plugin" }, "unproven no-host-mounts driver"],
  ...["/var/run/docker.sock", "/run/", "/tmp/../", "/run/containerd/containerd.sock"].map(
    (path): (typeof CHANGES)[number] => [
      "box",
      bind(path),
      "exceeds no-host-mounts mounts.0",
      "exceeds no-runtime-socket mounts.0",
    ],
  ),
  ["box", { devices: [{ hostPath: "/dev/kvm" }] }, "exceeds no-devices devices"],
  ["box", { gpus: "all" }, "exceeds no-devices gpus"],
  ["box", { deviceCgroupRules: LATER }, "unproven no-devices deviceCgroupRules"],
  ["box", { runtime: "other" }, "unproven runtime runtime"],
  ["box", { runtime: LATER }, "unproven runtime runtime"],
  ["box", { user: "00:5" }, "exceeds t1-hardening user"],
  ["box", { user: undefined }, "exceeds t1-hardening user"],
  ["box", { user: "agent" }, "unproven t1-hardening user"],
  ["box", { user: LATER }, "unproven t1-hardening user"],
  ["box", { readOnly: false }, "exceeds t1-hardening readOnly"],
  ["image", { build: { networkMode: "host" } }, "exceeds contained-build build.networkMode"],
  ["image", { build: { networkMode: LATER } }, "unproven contained-build build.networkMode"],
  ["image", { build: { securityOpts: ["x"] } }, "unproven contained-build build.securityOpts"],
  ["daemon", { host: "tcp://daemon.test:2375" }, "exceeds daemon-authentication host"],
  ["daemon", { host: LATER }, "unproven daemon-authentication host"],
  ["box", { nextYearsSetting: "on" }, "unproven known-inputs nextYearsSetting"],
  ["net", { nextYearsSetting: LATER }, "unproven known-inputs nextYearsSetting"],
  ["box", { memory: undefined }, "exceeds resource-limits memory"],
  ["box", { cpus: "0" }, "exceeds resource-limits cpus"],
  ["box", { cpus: LATER }, "unproven resource-limits cpus"],
  ["box", { memorySwap: -1 }, "exceeds resource-limits memorySwap"],
  ["box", { memorySwap: LATER }, "unproven resource-limits memorySwap"],
  ["box", { envs: [`ID=${KEY}`] }, "exceeds no-secrets envs.0"],
  ["box", { command: ["login", KEY] }, "exceeds no-secrets command.1"],
  ["box", { uploads: [{ contentBase64: btoa(KEY) }] }, "exceeds no-secrets uploads.0.contentBase64"],
  ["image", { build: { buildArgs: { ID: KEY } } }, "exceeds no-secrets build.buildArgs.ID"],
  ["box", { envs: ["[secret]"] }, "unproven no-secrets envs.0"],
  ["box", { envs: [LATER] }, "unproven no-secrets envs.0"],
  ["box", { envs: ["SERVICE_TOKEN=0123456789abcdef0123"] }, "advice no-secrets envs.0"],
  // These change nothing that matters.
  ["box", { networkMode: "none", networksAdvanced: [], dns: [], sysctls: {} }],
  ["box", { networkMode: "bridge" }],
  ["box", { image: LATER, hostname: LATER, runtime: "runsc", ipcMode: "private", privileged: false }],
  ["box", { envs: ["DB_PASSWORD=example", "MAX_TOKEN_COUNT=1234567890abcdefgh"] }],
  ["data", { driverOpts: { type: "tmpfs", device: "tmpfs", o: "size=1m" } }],
  ["daemon", { host: "tcp://daemon.test:2376", certPath: "/certificates" }],
];

const full = (finding: string): string => finding.replace(" ", " docker-");

test.each(["T1.H1.N2", "T0.H1.N1", "T0.H1.N0", "T0.H0.N0"])("the clean stack is within %s", (profile) => {
  expect(verdicts(cleanStack(), profile)).toEqual([]);
});

test.each(CHANGES)("%s with %j", (name, inputs, ...expected) => {
  expect(verdicts(changed(cleanStack(), `::${name}`, { ...inputs }), "T1.H1.N2")).toEqual(expected.map(full));
});

test("a container is not H2 or H3, even in gVisor", () => {
  const stack = changed(cleanStack(), "::box", { runtime: "runsc" });
  for (const level of ["H2", "H3"]) expect(verdicts(stack, `T0.${level}.N2`)).toEqual(["exceeds docker-host-level"]);
});

test("a type that no rule understands is unproven", () => {
  const stack = [...cleanStack(), state("command:local:Command", "script", {})];
  expect(verdicts(stack, "T0.H1.N0")).toEqual(["unproven known-resource-type"]);
});

test("a network of the same name on another daemon is not this stack's", () => {
  const [box, ...rest] = cleanStack().reverse();
  const moved = { ...box, provider: "urn:pulumi:test::hand-written::pulumi:providers:docker::other::1" } as typeof box;
  expect(verdicts([...rest, moved as (typeof rest)[number]], "T0.H1.N2")).toContain(
    "unproven docker-network-mode networksAdvanced.0.name",
  );
});

describe("at N0", () => {
  test.each([
    ["net", { internal: false, options: {} }, "advice public-only networksAdvanced.0.name"],
    ["box", { networksAdvanced: [{ name: LATER }] }, "unproven public-only networksAdvanced.0.name"],
    ["box", { networksAdvanced: [{ name: "elsewhere" }] }, "unproven sandbox-isolation networksAdvanced.0.name"],
    ["box", { ports: [{ internal: 80 }] }, "exceeds no-published-ports ports.0"],
    ["box", { ports: [{ internal: 80, ip: "127.0.0.1" }] }, "advice no-published-ports ports.0"],
    ["box", { networkMode: "host" }, "exceeds no-host-namespaces networkMode"],
  ])("%s with %j", (name, inputs, expected) => {
    expect(verdicts(changed(cleanStack(), `::${name}`, inputs), "T0.H1.N0")).toEqual([full(expected)]);
  });
});

describe("two sandboxes", () => {
  const of = (sandbox: string): object => ({ labels: [{ label: LABELS.sandbox, value: sandbox }] });
  const apart = { networkMode: "none", networksAdvanced: [], mounts: [], ...of("two") };

  test.each([
    [{}, []],
    [{ networksAdvanced: [{ name: "net" }] }, ["exceeds sandbox-isolation"]],
    [{ networkMode: "container:box" }, ["exceeds sandbox-isolation", "exceeds sandbox-isolation networkMode"]],
    [{ mounts: [{ type: "volume", source: "data", readOnly: true }] }, ["exceeds sandbox-isolation"]],
    [{ volumes: [{ fromContainer: "box" }] }, ["exceeds sandbox-isolation volumes.0"]],
    [{ pidMode: "container:box" }, ["unproven no-host-namespaces pidMode"]],
  ])("the second with %j", (inputs, expected) => {
    const stack = [...changed(cleanStack(), "::box", { ...of("one") }), container("other", { ...apart, ...inputs })];
    expect(verdicts(stack, "T0.H1.N2")).toEqual(expected.map(full));
  });
});

test("every rule rejects some stack", async () => {
  const inSandbox = (name: string): object => ({ labels: [{ label: LABELS.sandbox, value: name }] });
  const found = [
    ...CHANGES.flatMap(([name, inputs]) => verdicts(changed(cleanStack(), `::${name}`, { ...inputs }), "T1.H1.N2")),
    ...verdicts(cleanStack(), "T0.H2.N2"),
    ...verdicts([state(HARBOR_NETWORK, "task", { allowedHosts: ["example.org"] })], "T0.H1.N2"),
    ...verdicts([...cleanStack(), container("one", inSandbox("one")), container("two", inSandbox("two"))], "T0.H1.N2"),
    ...verdicts(
      [state(NETWORK, "uplink", { internal: false, options: { [`${BRIDGE}.enable_icc`]: "false" } })],
      "T0.H1.N2",
    ),
    ...verdicts(changed(cleanStack(), "::box", { networksAdvanced: [{ name: LATER }] }), "T0.H1.N0"),
    ...objections(await reviewOf({ "compose.yaml": "include: [missing.yaml]" }, "T0.H1.N2")),
  ];
  const rejecting = new Set(found.filter((line) => !line.startsWith("advice")).map((line) => line.split(" ")[1]));
  expect(ruleSet.rules.map(({ id }) => id).filter((id) => !rejecting.has(id))).toEqual([]);
});
