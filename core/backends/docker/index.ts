import { z } from "zod";
import { AddressSet, isIpv4Range, NON_PUBLIC } from "../../addresses.js";
import type { DoorForm } from "../../door.js";
import type { Environment } from "../../environment/environment.js";
import { advice, ipv4Range, partName, text } from "../../environment/fields.js";
import type { Fault } from "../../environment/validate.js";
import { parseBytes } from "../../quantities.js";
import { networksOf, processOf, type SandboxNetwork, SERVICE_DEFAULTS, type Service } from "../../service.js";
import type { BoundaryNote } from "../index.js";
import { isEngineVersion } from "./engine.js";
import { hostsOf } from "./hosts.js";

export const host = "H1";

const hostSettings = z.strictObject({
  name: partName,
  url: z
    .string()
    .refine(
      (url) => /^(unix:\/\/\/.|(ssh|tcp):\/\/\w)/.test(url) && !URL.parse(url)?.password && URL.canParse(url),
      advice("is not a daemon's address", "Write unix:///path, ssh://user@host or tcp://host:2376, with no password."),
    )
    .optional()
    .describe("Defaults to the daemon that the docker command would use."),
  certPath: text.optional().describe("For tcp://: a folder with ca.pem, cert.pem and key.pem."),
  addressRange: ipv4Range
    .refine(
      (range) => !isIpv4Range(range) || NON_PUBLIC.contains(AddressSet.of(range)),
      advice("is not a private range", "Use a part of 10.0.0.0/8, 172.16.0.0/12 or 192.168.0.0/16."),
    )
    .optional()
    .describe("Where sandboxes' subnets come from."),
  addresses: z.array(z.ipv4()).optional().describe("The host's public addresses, which gateways then refuse."),
});

export const settings = z.strictObject({
  hosts: z.array(hostSettings).min(1).optional().describe("The daemons that sandboxes are spread over."),
  runtime: z.enum(["runc", "runsc"]).optional().describe("runsc puts each service in gVisor."),
  engineVersion: z
    .string()
    .refine(isEngineVersion, advice("is not a version of Docker Engine", 'Write one such as "28.1".'))
    .optional()
    .describe("The oldest Docker Engine that will run the files, for rules that depend on it."),
});

export const doorForms: readonly DoorForm[] = ["deep-wildcards", "inspection", "setup", "setup-at-n2", "learning"];

export type DockerHostSettings = z.output<typeof hostSettings>;

/** The networks in use that lead to the gateway at N0 and N1. */
export function outwardNetworks(services: Record<string, Service>, networks: Record<string, SandboxNetwork>): string[] {
  return [...new Set(Object.values(services).flatMap(networksOf))].filter((name) => !networks[name]?.internal);
}

/** Compose passes empty words and lists on, so they hold where only a harness makes sandboxes. */
function* providerFaults(name: string, service: Service): Generator<Fault> {
  const process = processOf(service);
  for (const key of ["command", "entrypoint"] as const) {
    if (process[key]?.length === 0 || process[key]?.includes("")) {
      const message = "is or has an empty value, which the Docker provider cannot pass on";
      yield { path: ["services", name, key], message, fix: "Give it a word, or wrap it in `sh -c`." };
    }
  }
}

function* serviceFaults(name: string, service: Service): Generator<Fault> {
  const at = (key: string): string[] => ["services", name, key];
  const { memory = SERVICE_DEFAULTS.memory, memorySwap = memory } = service;
  if ((parseBytes(memorySwap) ?? 0) < (parseBytes(memory) ?? 0)) {
    const fix = "Raise it: it counts memory and swap together.";
    yield { path: at("memorySwap"), message: `is less than the memory limit, ${memory}`, fix };
  }
  if (Object.keys(service.labels ?? {}).some((label) => label.startsWith("sandfleet."))) {
    yield { path: at("labels"), message: "uses the reserved prefix `sandfleet.`", fix: "Rename the label." };
  }
  if (service.networkMode?.startsWith("service:")) {
    const fix = "Remove it; services of one sandbox reach each other by name.";
    yield { path: at("networkMode"), message: "shares another service's network, which cannot be built", fix };
  }
}

export function* faults(environment: Environment): Generator<Fault> {
  const { profile, services, networks } = environment;
  const hosts = hostsOf(environment);
  for (const [index, { name, url, certPath }] of hosts.entries()) {
    const path = ["docker", "hosts", index];
    if (hosts.findIndex((other) => other.name === name || other.url === url) < index) {
      yield { path, message: "repeats an earlier host's name or address", fix: "List each daemon once." };
    }
    if ((certPath !== undefined) !== (url?.startsWith("tcp://") ?? false)) {
      yield {
        path,
        message: "needs `certPath` with tcp://, and only then",
        fix: "Use TLS with tcp://, or use ssh://.",
      };
    }
  }
  const hasGateway = profile.network !== "N2" || Boolean(environment.setup?.allow.length);
  if (hasGateway && outwardNetworks(services, networks).length > 1) {
    const fix = "Mark all but one as `internal: true`; the services that need the outside join that one.";
    yield { path: ["networks"], message: "has more than one network that leads to the gateway", fix };
  }
  if (hasGateway && environment.settings.docker?.runtime === "runsc") {
    const message = "is runsc, which cannot reach Docker's resolver, so no outside name would resolve";
    yield {
      path: ["docker", "runtime"],
      message,
      fix: "Use N2 and no `setup.allow` with runsc, or remove the runtime.",
    };
  }
  for (const [name, service] of Object.entries(services)) {
    if (environment.count > 0) yield* providerFaults(name, service);
    yield* serviceFaults(name, service);
  }
}

function diskNotes(services: Record<string, Service>, ofSamples: string | undefined): string[] {
  const limits = [
    ...Object.entries(services).flatMap(([name, { disk }]) => (disk === undefined ? [] : `${name} to ${disk}`)),
    ...(ofSamples === undefined ? [] : [`a task's services to ${ofSamples}`]),
  ];
  if (limits.length === 0) return ["Disk use is not limited."];
  return [
    `Disk use is limited only for these: ${limits.join(", ")}.`,
    "Where the daemon has no quota, and for volumes, a service can pass its disk limit until sandfleet next looks. After `up`, only `watch`, `exec` and a harness look.",
  ];
}

export function boundaryNotes({ profile, settings, services, samples, count }: Environment): BoundaryNote[] {
  const limits = [
    settings.docker?.runtime === "runsc"
      ? "Services run in gVisor, on a host whose kernel the Docker daemon shares."
      : "Services share the host's kernel: a kernel exploit leaves the sandbox.",
    ...diskNotes(services, samples?.limits?.disk),
    "A host with reverse-path filtering off receives UDP from a sandbox, one way; verify tests for this on a local daemon.",
  ];
  const unhardened = [
    ...Object.keys(services).filter((name) => services[name]?.harden === false),
    ...(profile.tooling === "T0" && (count === 0 || samples) && !samples?.harden ? ["a task's own services"] : []),
  ];
  if (unhardened.length > 0) {
    limits.push(`Docker's default capabilities and setuid programs are left to: ${unhardened.join(", ")}.`);
  }
  if (profile.network !== "N2") {
    limits.push("A public address of the host is refused only if it is on an interface here or listed in `addresses`.");
  }
  return [
    { topic: "identity", text: "No cloud identity, and no access to the Docker daemon." },
    ...limits.map((limit) => ({ topic: "limit" as const, text: limit })),
  ];
}

export function closedAddresses(environment: Environment): string[] {
  return hostsOf(environment).flatMap(({ addresses = [] }) => addresses);
}

export function weaknesses({ settings }: Environment): string[] {
  return settings.docker?.runtime === "runsc" ? [] : ["runs on the host's kernel, without gVisor"];
}
