/** What an environment asks of a gateway that opens TLS, during setup or after it. */
import { doorDuringSetup, rulesInForce } from "./door.js";
import type { Environment } from "./environment/environment.js";
import { InputError } from "./errors.js";
import type { Service } from "./service.js";

export type Inspection = Pick<Environment, "allow" | "mirrors" | "inspected" | "trust" | "setup" | "logsNames">;

const LONGEST_CREDENTIAL = 4096;
/** A shorter value could stand in a variable by chance. */
const SHORTEST_RECOGNISED = 8;

function rulesOf(inspection: Inspection): ReturnType<typeof rulesInForce> {
  const door = inspection.setup ? doorDuringSetup(inspection, inspection.setup) : inspection;
  return rulesInForce({ ...door, mirrors: inspection.mirrors });
}

/** The patterns whose TLS is opened, during setup or after it. */
export function inspectedNames(inspection: Inspection): string[] {
  return [...new Set(rulesOf(inspection).map(({ name }) => name))].sort();
}

/** Each credential's value, by its variable. Throws if one cannot be used, or a service would be given it. */
export function readCredentials(
  inspection: Inspection,
  services: Record<string, Service>,
  available: Record<string, string | undefined>,
): Map<string, string> {
  const variables = new Set(rulesOf(inspection).flatMap(({ credential }) => credential?.from ?? []));
  const values = new Map([...variables].map((variable) => [variable, available[variable]?.trim() ?? ""]));
  for (const [variable, value] of values) {
    if (value === "") {
      const message = `the variable ${variable}, which holds a credential of \`allow\`, is not set`;
      throw new InputError({ message, fix: `Export ${variable} where sandfleet runs.` });
    }
    if (/[^ -~]/.test(value) || value.length > LONGEST_CREDENTIAL) {
      const message = `the value of ${variable} cannot be sent in a header`;
      throw new InputError({
        message,
        fix: `Give one line of up to ${LONGEST_CREDENTIAL} printable ASCII characters.`,
      });
    }
    const escaped = JSON.stringify(value).slice(1, -1);
    const holder = Object.keys(services).find((name) => JSON.stringify(services[name]).includes(escaped));
    if (holder !== undefined && value.length >= SHORTEST_RECOGNISED) {
      const message = `the service ${holder} would be given the value of ${variable}, which is to stay in the gateway`;
      throw new InputError({ message, fix: "Give the service a placeholder, such as `unused`." });
    }
  }
  return values;
}

/** In each service that can reach an inspecting gateway: the certificates that its clients trust. */
export const TRUST_FOLDER = "/etc/sandfleet-trust";
