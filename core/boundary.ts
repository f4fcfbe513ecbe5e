import { BACKENDS, type BoundaryNote } from "./backends/index.js";
import { acceptsUploads } from "./domain-risks.js";
import type { Environment } from "./environment/environment.js";
import type { Exception } from "./findings.js";
import { buildsSandbox, formatProfile } from "./profile.js";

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

function reach(
  { profile, allow, mirrors }: Environment,
  notes: BoundaryNote[],
): Pick<Boundary, "mayReach" | "mayNot" | "leaves" | "limits"> {
  const metadata = notes.some(({ isMetadata }) => isMetadata) ? "" : ", its metadata service";
  const closed = [`The host${metadata} and private networks`, "Any other sandbox"];
  const own = "The other services of its own sandbox";
  if (profile.network === "N0") {
    const leaves = ["Anything that the agent chooses to send to the internet."];
    return { mayReach: [own, "The whole public internet"], mayNot: closed, leaves, limits: [] };
  }
  const names = [...allow, ...mirrors.map(({ name }) => name)];
  if (names.length === 0) {
    return {
      mayReach: [own],
      mayNot: ["The internet, by any name or address, DNS included", ...closed],
      leaves: [],
      limits: [],
    };
  }
  const wildcards = allow.filter((pattern) => pattern.startsWith("*."));
  return {
    mayReach: [
      own,
      ...allow.map(
        (name) => `${name}${wildcards.includes(name) ? " (one label deep, not the apex)" : ""}, over HTTP and HTTPS`,
      ),
      ...mirrors.map(({ name, port, range }) => `The mirror ${name}, on port ${port}, within ${range}`),
    ],
    mayNot: [
      "Any other name, port or bare address; other names do not resolve",
      ...closed.map((line, index) => (index === 0 && mirrors.length > 0 ? `${line}, but for the mirrors` : line)),
    ],
    leaves: [
      "Whatever the agent puts in a request to an allowed site.",
      ...allow.filter(acceptsUploads).map((name) => `Uploads to ${name}, where anyone with an account can publish.`),
      ...wildcards.map(
        (name) => `The names that the agent makes up under ${name}, which reach that domain's name servers.`,
      ),
    ],
    limits: [
      "TLS is not opened, so a server that hosts several sites can be asked for another one (domain fronting).",
      "Requests are not inspected: an allowed site that accepts uploads, or fetches for its clients, is a way out.",
    ],
  };
}

function withoutSandbox({ profile }: Environment): ReturnType<typeof reach> {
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
  const ownIdentity = profile.tooling === "T2" ? "None." : "The user who runs the harness.";
  return {
    name,
    profile: formatProfile(profile),
    isolation: [tooling(environment), ...(profile.tooling === "T2" ? [] : [HOSTS[profile.host]])],
    mayReach: [...mayReach, ...about("door")],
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
      ...about("limit"),
      ...(exceptions.length > 0 ? ["Each exception opens what its rule or probe would keep closed."] : []),
    ],
    costs: about("cost"),
    exceptions,
  };
}
