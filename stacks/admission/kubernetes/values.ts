/** An environment's services as values for Inspect's chart. */

import { type Container, podParts } from "../../../components/kubernetes/pod-spec.js";
import { capabilityName, isHardened } from "../../../core/capabilities.js";
import { wildcardOf } from "../../../core/domains.js";
import type { Environment } from "../../../core/environment/environment.js";
import { InputError } from "../../../core/errors.js";
import { networksOf, type Service } from "../../../core/service.js";
import { isUnset } from "../../../policy-packs/values.js";
import { INSPECT_DEFAULT } from "../task.js";

function requireExpressible({ services, networks, profile }: Environment): void {
  const problems = Object.entries(services).flatMap(([name, service]) => {
    const keys = (["extraHosts", "labels", "tty", "stdinOpen"] as const).filter((key) => !isUnset(service[key]));
    const joined = networksOf(service);
    const isInner =
      profile.network !== "N2" && joined.length > 0 && joined.every((network) => networks[network]?.internal);
    return [
      ...keys.map((key) => `has \`${key}\`, which Inspect's chart cannot express`),
      ...(isInner ? ["is only on internal networks, but the chart gives every service the same way out"] : []),
      ...(service.secretVariables?.length ? ["holds a secret, which a run does not store or give to a chart"] : []),
    ].map((message) => ({ message: `the service ${name} ${message}`, fix: "Remove that from the service." }));
  });
  if (problems.length > 0) throw new InputError(problems);
}

/** The chart opens ports 80 and 443 of every listed name, a mirror's too. */
export function networkValues({ profile, allow, mirrors }: Environment): Record<string, unknown> {
  if (profile.network === "N0") return { allowEntities: ["world"] };
  const deep = allow.find((pattern) => wildcardOf(pattern) === "**.");
  if (deep) {
    throw new InputError({
      message: `Inspect's chart would hold ${deep} to one label on port 80`,
      fix: "List each level with `*.`, such as *.a.example.org.",
    });
  }
  const ports = mirrors
    .filter(({ port }) => port !== 80 && port !== 443)
    .map(({ name, port }) => ({ domain: name, port, protocol: "TCP" }));
  return { allowDomains: [...new Set([...allow, ...mirrors.map(({ name }) => name)])], allowDomainsPorts: ports };
}

/** A task's own service keeps the runtime's capabilities and setuid, as under Inspect's own conversion. */
function unhardened(
  { securityContext }: Omit<Container, "name">,
  { capAdd, capDrop }: Service,
): Container["securityContext"] {
  const capabilities = { add: capAdd?.map(capabilityName), drop: capDrop?.map(capabilityName) };
  return { ...securityContext, allowPrivilegeEscalation: undefined, capabilities };
}

export function chartValues(environment: Environment): object {
  requireExpressible(environment);
  const own = Object.keys(environment.services).length > 0 ? environment.services : { default: INSPECT_DEFAULT };
  // The chart would otherwise add a `default` of its own.
  const renamed = Object.hasOwn(own, "default") ? "default" : environment.defaultService;
  if ((environment.defaultService ?? renamed) !== renamed) {
    throw new InputError({
      message: "Inspect's chart runs commands in the service named default",
      fix: "Rename that service, or make it the default.",
    });
  }
  const services = Object.entries(own).map(([name, service]) => {
    const { container, volumes } = podParts(service, environment.profile);
    const networks = networksOf(service);
    const values = {
      ...container,
      ...(!isHardened(service, environment.profile) && { securityContext: unhardened(container, service) }),
      // Null takes the chart's own command away.
      command: container.command ?? null,
      volumes,
      networks,
      networkIsolated: networks.length === 0,
      dnsRecord: Object.keys(own).length > 1,
      additionalDnsRecords: name === renamed && name !== "default" ? [name] : undefined,
      nodeSelector: environment.settings.kubernetes?.nodeSelector,
    };
    return [name === renamed ? "default" : name, values];
  });
  const networks = Object.values(own)
    .flatMap(networksOf)
    .map((name) => [name, { driver: "k8s" }]);
  return {
    services: Object.fromEntries(services),
    networks: Object.fromEntries(networks),
    ...networkValues(environment),
  };
}
