import { unhonouredKeys } from "../backends/honours.js";
import { BACKEND_NAMES, BACKENDS, type BackendName } from "../backends/index.js";
import { buildsSandbox, formatProfile, type Profile } from "../profile.js";
import { DEFAULT_NETWORK, GATEWAY_SERVICE, networksOf, startOrder } from "../service.js";
import { tripwireFaults } from "../tripwires.js";
import type { Environment } from "./environment.js";
import type { EnvironmentFile } from "./schema.js";
import type { Fault } from "./validate.js";

export function backendsFor(profile: Profile): BackendName[] {
  return buildsSandbox(profile) ? BACKEND_NAMES.filter((name) => BACKENDS[name].host === profile.host) : [];
}

/** Keys that contradict the profile or one another. */
export function* keyFaults(file: EnvironmentFile): Generator<Fault> {
  const { profile } = file;
  const label = formatProfile(profile);
  const unused = (key: string, why: string, fix: string): Fault => ({
    path: [key],
    message: `has no effect at ${label}, ${why}`,
    fix: `Remove it, or ${fix}.`,
  });

  for (const key of ["allow", "mirrors"] as const) {
    const why = profile.network === "N0" ? "which allows the whole internet" : "which allows nothing outside";
    if (profile.network !== "N1" && file[key].length > 0) yield unused(key, why, "use N1");
  }
  if (profile.tooling !== "T1" && file.tools.length > 0) {
    yield unused("tools", profile.tooling === "T0" ? "which allows any tool" : "which allows none", "use T1");
  }

  if (!buildsSandbox(profile)) {
    for (const key of [
      "backend",
      "services",
      "networks",
      "compose",
      "defaultService",
      "samples",
      ...BACKEND_NAMES,
    ] as const) {
      if (file[key] !== undefined) yield unused(key, "which builds no sandbox", "use T0 or T1 with H1 or higher");
    }
    return;
  }

  if (profile.host === "H3" && file.samples !== undefined) {
    yield unused("samples", "where every sample gets the environment's machines", "use H1 or H2");
  }
  if (profile.host === "H2" && file.samples?.limits?.disk !== undefined) {
    const fix = "Use `kubernetes.disk`, which limits every container.";
    yield { path: ["samples", "limits", "disk"], message: "cannot be honoured on Kubernetes", fix };
  }
  if (profile.tooling === "T1" && file.samples?.harden === false) {
    yield { path: ["samples", "harden"], message: "is false, but T1 is always hardened", fix: "Remove it, or use T0." };
  }

  const candidates = backendsFor(profile);
  const backend = file.backend ?? (candidates.length === 1 ? candidates[0] : undefined);
  if (backend === undefined || !candidates.includes(backend)) {
    const message = backend ? `is ${backend}, which builds ${BACKENDS[backend].host}` : "is missing";
    const fix = `Write ${candidates.map((name) => `\`backend: ${name}\``).join(" or ")} for ${profile.host}.`;
    yield { path: ["backend"], message, fix };
    return;
  }
  for (const name of BACKEND_NAMES.filter((other) => other !== backend && file[other] !== undefined)) {
    yield unused(name, `on the ${backend} back end`, "change the back end");
  }
  if (file.samples?.warm && profile.host === "H2") {
    const message = `has no effect on the ${backend} back end, which cannot start a sandbox ahead of its sample`;
    yield { path: ["samples", "warm"], message, fix: "Remove it, or use H1." };
  }
  for (const key of ["services", "networks"] as const) {
    if (file.compose !== undefined && file[key] !== undefined) {
      yield { path: [key], message: "cannot stand beside `compose`", fix: "Keep one of the two." };
    }
  }
}

function* serviceFaults({ profile, services, networks }: Environment): Generator<Fault> {
  const order = startOrder(services);
  const allExist = Object.values(services).every(({ dependsOn = {} }) =>
    Object.keys(dependsOn).every((other) => Object.hasOwn(services, other)),
  );
  for (const [name, service] of Object.entries(services)) {
    const at = (...path: string[]): string[] => ["services", name, ...path];
    if (name === GATEWAY_SERVICE) yield { path: at(), message: "is the gateway's name", fix: "Rename the service." };
    if (service.image === undefined && service.build === undefined) {
      yield { path: at(), message: "has no image", fix: "Add `image` or `build`." };
    }
    if (profile.tooling === "T1" && service.harden === false) {
      yield { path: at("harden"), message: "is false, but T1 is always hardened", fix: "Remove it, or use T0." };
    }
    if (service.networkMode !== undefined && service.networks !== undefined) {
      yield { path: at("networkMode"), message: "cannot stand beside `networks`", fix: "Keep one of the two." };
    }
    for (const network of networksOf(service)) {
      if (network === DEFAULT_NETWORK || Object.hasOwn(networks, network)) continue;
      yield { path: at("networks"), message: `names "${network}"`, fix: "Declare it under the top-level `networks`." };
    }
    for (const other of Object.keys(service.dependsOn ?? {}).filter((key) => !Object.hasOwn(services, key))) {
      yield { path: at("dependsOn"), message: `names "${other}", which is not a service`, fix: "Correct the name." };
    }
    if (allExist && !order.includes(name)) {
      yield { path: at("dependsOn"), message: "leads into a cycle", fix: "Remove one of the dependencies." };
    }
  }
}

/** What is wrong with the environment as a whole, once its other files have been read. */
export function* environmentFaults(environment: Environment): Generator<Fault> {
  const { backend, services, defaultService } = environment;
  yield* tripwireFaults(environment);
  if (backend === undefined) return;
  if (Object.keys(services).length === 0 && environment.count > 0) {
    const fix = "Add a service with an `image`, name a `compose` file, or write `count: 0` for a harness.";
    yield { path: ["services"], message: "is missing or empty", fix };
  }
  if (defaultService !== undefined && !Object.hasOwn(services, defaultService)) {
    yield { path: ["defaultService"], message: "is not a service", fix: "Name one of the services." };
  }
  yield* serviceFaults(environment);
  yield* unhonouredKeys(services, BACKENDS[backend].honours);
  yield* BACKENDS[backend].faults(environment);
}
