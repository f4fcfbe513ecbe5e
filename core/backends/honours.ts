import type { Fault } from "../environment/validate.js";
import type { Service } from "../service.js";

/** The keys of a service that a back end can build. */
export interface Honours {
  keys: readonly (keyof Service)[];
  refusal(key: string): Omit<Fault, "path">;
}

/** Whether a value asks for nothing: it is absent, empty, or what the key means when it is left out. */
function isIdle(key: string, value: unknown): boolean {
  if (value === undefined || (key === "privileged" && value === false)) return true;
  // An empty list of networks means none, and an empty command takes the image's away.
  if (["networks", "command", "entrypoint"].includes(key)) return false;
  return typeof value === "object" && Object.keys(value ?? {}).length === 0;
}

export function* unhonouredKeys(services: Record<string, Service>, honours: Honours | undefined): Generator<Fault> {
  if (honours === undefined) return;
  for (const [name, service] of Object.entries(services)) {
    for (const [key, value] of Object.entries(service)) {
      if (honours.keys.some((honoured) => honoured === key) || isIdle(key, value)) continue;
      yield { path: ["services", name, key], ...honours.refusal(key) };
    }
  }
}
