import { resolve } from "node:path";
import { z } from "zod";
import { backendSettings } from "../core/backends/index.js";
import { type Ceiling, ceilingOf } from "../core/ceiling.js";
import { requestRule } from "../core/environment/allow-schema.js";
import * as field from "../core/environment/fields.js";
import { validate } from "../core/environment/validate.js";
import { InputError } from "../core/errors.js";
import { PACKAGE_ROOT } from "../core/package-root.js";
import { formatProfile } from "../core/profile.js";

/** The policy that a `--policy-pack-config` file configures. */
export const POLICY_NAME = "sandfleet";

const ceilingSchema = z.strictObject({
  profile: field.profile,
  allow: z.array(field.domainPattern).optional(),
  inspected: z.array(requestRule).optional(),
  mirrors: z.array(field.mirror).optional(),
  exceptions: z.array(field.exception).optional(),
  settings: backendSettings.optional(),
  unhardened: z.array(field.partName).optional(),
});

/** The content of a `--policy-pack-config` file that sets this ceiling. */
export function packConfig(ceiling: Ceiling): object {
  return { [POLICY_NAME]: { ...ceiling, profile: formatProfile(ceiling.profile) } };
}

function parseList(json: string | undefined): unknown {
  try {
    return json === undefined ? undefined : JSON.parse(json);
  } catch {
    return json;
  }
}

/** The reviewer's pack configuration if there is one. Otherwise what the stack's own configuration declares. */
export async function packCeiling(
  policyConfig: object,
  stackConfig: Record<string, string>,
  project: string,
): Promise<Ceiling> {
  const from = (file: string, value: unknown): Ceiling =>
    ceilingOf(validate(ceilingSchema, { value, locate: () => ({ file }) }));
  if (Object.keys(policyConfig).length > 0) return from("--policy-pack-config", policyConfig);

  const setting = (key: string): string | undefined => stackConfig[`sandfleet:${key}`];
  if (setting("profile") !== undefined) {
    const lists = ["allow", "inspected", "mirrors", "exceptions", "unhardened"].map((key) => [
      key,
      parseList(setting(key)),
    ]);
    return from("the stack's configuration", { profile: setting("profile"), ...Object.fromEntries(lists) });
  }
  const environment = project === "sandfleet" ? setting("environment") : undefined;
  if (environment !== undefined) {
    // A pack starts for each preview and update, and most never need the readers of YAML and Compose.
    const [{ loadEnvironment }, { disk }] = await Promise.all([
      import("../core/environment/load.js"),
      import("./sources/disk.js"),
    ]);
    return ceilingOf(loadEnvironment(resolve(PACKAGE_ROOT, environment), disk).environment);
  }

  throw new InputError({
    message: "no profile is set, so nothing can be shown to stay within it",
    fix: `Pass --policy-pack-config with {"${POLICY_NAME}": {"profile": "T0.H1.N2"}}, or run \`pulumi config set sandfleet:profile T0.H1.N2\`.`,
  });
}

/** Names a file to which a pack adds each violation as a line of JSON, for the program that started the engine. */
export const VIOLATIONS_VARIABLE = "SANDFLEET_VIOLATIONS_FILE";
