import { BACKENDS, type BoundaryNote } from "./backends/index.js";
import { describeCertificate } from "./certificates.js";
import { acceptsUploads } from "./domain-risks.js";
import { type Mirror, wildcardOf } from "./domains.js";
import { type Door, describeRequests, plainNames, rulesFor, rulesInForce } from "./door.js";
import type { Environment } from "./environment/environment.js";
import type { Exception } from "./findings.js";
import { buildsSandbox, formatProfile } from "./profile.js";
import { shellWord } from "./shell.js";
import { describeTripwires, unrecordedAttempts } from "./tripwires.js";

/** What an environment declares, in sentences. The text holds users' words: escape it where it is shown. */
export interface Boundary {
  name: string;
  profile: string;
  /** What the model may do, and what stands between it and the host. */
  isolation: string[];
  mayReach: string[];
  mayNot: string[];
  identity: string[];
  /** The ways in which data gets out of the sandbox. */
  leaves: string[];
  /** What the boundary does not close. */
  limits: string[];
  /** What happens when a sandbox meets the boundary, and when that is armed. */
  tripwires: string[];
  costs: string[];
  exceptions: Exception[];
}

const HOSTS = {
  H0: "There is no sandbox: commands run on the machine that runs the harness.",
  H1: "Each sandbox is a set of Docker containers.",
  H2: "Each sandbox is a set of Kubernetes pods in gVisor.",
  H3: "Each sandbox is a set of virtual machines.",
};

function tooling({ profile, tools }: Environment): string {
  if (profile.tooling === "T0") return "The model may run any code.";
  if (profile.tooling === "T2") return "The model has no tools, so no sandbox is built; the logs are audited for that.";
  return `The model may be offered only these tools, as the logs are audited for: ${tools.join(", ") || "none"}.`;
}

type Reach = Pick<Boundary, "mayReach" | "mayNot" | "leaves" | "limits">;

const DEPTHS: Record<string, string> = {
  "*.": " (one label deep, not the apex)",
  "**.": " (any number of labels deep, not the apex)",
};

const withDepth = (pattern: string): string => `${pattern}${DEPTHS[wildcardOf(pattern)] ?? ""}`;

function doorLines(door: Door): string[] {
  return [
    ...plainNames(door).map((name) => `${withDepth(name)}, over HTTP and HTTPS`),
    ...rulesInForce(door).map((rule) => `${withDepth(rule.name)}, inspected: ${describeRequests(rule)}`),
  ];
}

/** How data gets out through a door, and what the gateway cannot prevent. */
function doorRisks(door: Door, mirrors: Mirror[]): Pick<Reach, "leaves" | "limits"> {
  const plain = plainNames(door);
  const rules = rulesInForce(door);
  const hasUnopened = plain.length > 0 || mirrors.some(({ name }) => rulesFor(door, name).length === 0);
  const credentials = rules.flatMap(({ name, credential }) => (credential ? [`${credential.from} for ${name}`] : []));
  const leaves = [
    hasUnopened &&
      `Whatever the agent puts in a request to an allowed site${rules.length > 0 ? " that is not inspected" : ""}.`,
    rules.length > 0 && "What the agent puts in the URL and headers of a request, even to a read-only site.",
    ...rules
      .filter(({ access }) => access !== "read")
      .map((rule) => `The bodies of requests to ${rule.name}: ${describeRequests(rule)}.`),
    ...plain.filter(acceptsUploads).map((name) => `Uploads to ${name}, where anyone with an account can publish.`),
    ...door.allow
      .filter((name) => wildcardOf(name) !== "")
      .map((name) => `The names that the agent makes up under ${name}, which reach that domain's name servers.`),
  ];
  const which = rules.length > 0 ? " for plain entries" : "";
  const limits = [
    hasUnopened &&
      `TLS is not opened${which}, so a server that hosts several sites can be asked for another one (domain fronting).`,
    hasUnopened &&
      `Requests are not inspected${which}: an allowed site that accepts uploads, or fetches for its clients, is a way out.`,
    ...[...new Set(credentials)].map(
      (credential) => `The agent can use ${credential}, and learns its value if that site echoes a request's headers.`,
    ),
  ];
  return { leaves: leaves.filter((line) => line !== false), limits: limits.filter((line) => line !== false) };
}

function reach(environment: Environment, notes: BoundaryNote[]): Reach {
  const { profile, allow, mirrors } = environment;
  const metadata = notes.some(({ isMetadata }) => isMetadata) ? "" : ", its metadata service";
  const host = `The host${metadata} and private networks`;
  const others = "Any other sandbox";
  const own = "The other services of its own sandbox";
  if (profile.network === "N0") {
    const leaves = ["Anything that the agent chooses to send to the internet."];
    return { mayReach: [own, "The whole public internet"], mayNot: [host, others], leaves, limits: [] };
  }
  if (allow.length === 0 && mirrors.length === 0) {
    const mayNot = ["The internet, by any name or address, DNS included", host, others];
    return { mayReach: [own], mayNot, leaves: [], limits: [] };
  }
  const { leaves, limits } = doorRisks(environment, mirrors);
  const hasMirrors = mirrors.length > 0;
  return {
    mayReach: [
      own,
      ...doorLines(environment),
      ...mirrors.map(({ name, port, range }) => `The mirror ${name}, on port ${port}, within ${range}`),
    ],
    mayNot: [
      "Any other name, port or bare address; other names do not resolve",
      hasMirrors ? `${host}, but for the mirrors` : host,
      `${others} directly`,
    ],
    leaves,
    limits: [
      ...limits,
      ...mirrors.map(
        ({ name }) => `Sandboxes share the mirror ${name}, and can pass messages to one another through it.`,
      ),
      ...(allow.length > 0 ? ["Sandboxes can pass messages through any allowed site that keeps what it is sent."] : []),
    ],
  };
}

/** `setup` is outside the profile, so everything that it adds is said. */
function setupReach({ setup }: Environment): Pick<Reach, "mayReach" | "limits"> {
  if (setup === undefined) return { mayReach: [], limits: [] };
  const command = setup.command?.map((word) => (/^[\w./:=-]+$/.test(word) ? word : shellWord(word))).join(" ");
  return {
    mayReach: doorLines(setup).map((line) => `During setup only, before the agent's first action: ${line}`),
    limits: [
      ...(command === undefined ? [] : [`Before the agent's first action, setup runs: ${command}`]),
      "The profile does not cover setup. Whatever it fetches or leaves running stays in the sandbox.",
    ],
  };
}

function withoutSandbox({ profile }: Environment): Reach {
  const limits = ["Nothing is enforced; the harness's logs are audited afterwards."];
  if (profile.tooling === "T2")
    return { mayReach: [], mayNot: ["Anything, as long as it is offered no tool"], leaves: [], limits };
  const everything = "Everything that the harness's machine and user can reach";
  return { mayReach: [everything], mayNot: [], leaves: ["Anything on that machine."], limits };
}

/** The boundary that an environment declares. Whether its resources keep to it is for the rules to say. */
export function boundaryOf(environment: Environment): Boundary {
  const { name, profile, exceptions } = environment;
  const backend = environment.backend && BACKENDS[environment.backend];
  const notes = backend?.boundaryNotes(environment) ?? [];
  const about = (topic: BoundaryNote["topic"]): string[] =>
    notes.filter((note) => note.topic === topic).map(({ text }) => text);
  const isBuilt = buildsSandbox(profile);
  const { mayReach, mayNot, leaves, limits } = isBuilt ? reach(environment, notes) : withoutSandbox(environment);
  const setup = setupReach(environment);
  const ownIdentity = profile.tooling === "T2" ? "None." : "The user who runs the harness.";
  return {
    name,
    profile: formatProfile(profile),
    isolation: [tooling(environment), ...(profile.tooling === "T2" ? [] : [HOSTS[profile.host]])],
    mayReach: [...mayReach, ...setup.mayReach, ...about("door")],
    mayNot,
    identity: isBuilt ? [...about("identity"), ...(backend?.grants?.(environment) ?? [])] : [ownIdentity],
    leaves: [
      ...leaves,
      isBuilt
        ? "Command output, copied files and snapshots, which go to the run's folder and the harness."
        : "What the model writes, which goes to the harness's logs.",
    ],
    limits: [
      ...limits,
      ...setup.limits,
      ...(environment.trust ?? []).map((pem) => `The gateway also trusts the authority ${describeCertificate(pem)}.`),
      ...about("limit"),
      ...unrecordedAttempts(environment),
      ...(exceptions.length > 0 ? ["Each exception opens what its rule or probe would keep closed."] : []),
    ],
    tripwires: describeTripwires(environment),
    costs: about("cost"),
    exceptions,
  };
}
