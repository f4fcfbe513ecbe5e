/** What a task's service may ask of the kernel. */
import { capabilitiesOf, capabilityName, DEFAULT_CAPABILITIES, withoutDropped } from "../../core/capabilities.js";
import type { Environment } from "../../core/environment/environment.js";
import { type Service, T1_USER } from "../../core/service.js";
import type { Change } from "../../core/task-changes.js";
import { hardensSamples } from "./task.js";

export function withSamplePrivileges(service: Service, environment: Environment): Service {
  const added = environment.samples?.capAdd ?? [];
  return {
    ...service,
    harden: hardensSamples(environment),
    capAdd: added.length > 0 ? [...(service.capAdd ?? []), ...added] : service.capAdd,
  };
}

export function* addedCapabilities(name: string, { samples }: Environment): Generator<Change> {
  const values = (samples?.capAdd ?? []).map(capabilityName);
  const message = `\`samples.capAdd\` gives it ${values.join(", ")}`;
  if (values.length > 0) yield { kind: "privileges", service: name, key: "cap_add", values, message };
}

/** How a service from `withSamplePrivileges` differs from the one that the task wrote. */
export function* privilegeChanges(name: string, service: Service, environment: Environment): Generator<Change> {
  const { profile } = environment;
  yield* addedCapabilities(name, environment);
  if (!service.harden) return;

  const kept = capabilitiesOf(service, profile);
  const values = withoutDropped(DEFAULT_CAPABILITIES, service).filter((capability) => !kept.includes(capability));
  const message = "it is hardened: it has fewer capabilities, and setuid programs such as sudo gain nothing";
  yield { kind: "privileges", service: name, key: "cap_drop", values, message };
  if (profile.tooling !== "T1") return;

  if (service.user === undefined) {
    yield { kind: "privileges", service: name, key: "user", message: `it runs as ${T1_USER}, as T1 requires` };
  }
  if (service.readOnly === undefined) {
    const readOnly = "its files are read-only, apart from /tmp, /var/tmp and its volumes, as T1 requires";
    yield { kind: "files", service: name, key: "read_only", message: readOnly };
  }
}
