import { isOpenWildcard } from "../core/domain-risks.js";
import { parseDomainPattern } from "../core/domains.js";
import { InputError } from "../core/errors.js";
import type { Exception } from "../core/findings.js";
import { type Profile, parseProfile } from "../core/profile.js";
import { disk } from "../policy-packs/sources/disk.js";
import type { Limits } from "./review.js";

/** The values of `--allow`, each of which may list several names with commas. */
export function parseAllow(written: readonly string[], profile: Profile | undefined): string[] {
  if (profile && profile.network !== "N1" && written.length > 0) {
    throw new InputError({ message: `--allow has no effect at ${profile.network}`, fix: "Remove it, or use N1." });
  }
  const patterns = written
    .flatMap((list) => list.split(","))
    .filter((name) => name.trim() !== "")
    .map(parseDomainPattern);
  const open = patterns.find(isOpenWildcard);
  if (open) {
    throw new InputError({
      message: `${open} is a wildcard over names that anyone can register`,
      fix: "List the exact names.",
    });
  }
  return [...new Set(patterns)];
}

async function readExceptions(file: string): Promise<Exception[]> {
  const [{ z }, { parseSource }, { exception }, { validate }] = await Promise.all([
    import("zod"),
    import("../core/document.js"),
    import("../core/environment/fields.js"),
    import("../core/environment/validate.js"),
  ]);
  const text = disk.read(file);
  if (text === undefined)
    throw new InputError({ file, message: "no such file", fix: "Check the path after --exceptions." });
  return validate(z.strictObject({ exceptions: z.array(exception) }), parseSource(text, file)).exceptions;
}

export async function parseLimits(flags: { profile?: string; allow?: string[]; exceptions?: string }): Promise<Limits> {
  const profile = flags.profile === undefined ? undefined : parseProfile(flags.profile);
  return {
    profile,
    allow: flags.allow && parseAllow(flags.allow, profile),
    exceptions: flags.exceptions === undefined ? undefined : await readExceptions(flags.exceptions),
  };
}
