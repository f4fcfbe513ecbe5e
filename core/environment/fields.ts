import { z } from "zod";
import { AddressSet, isIpv4Range } from "../addresses.js";
import { isOpenWildcard } from "../domain-risks.js";
import { parseDomainPattern } from "../domains.js";
import { InputError } from "../errors.js";
import { parseProfile } from "../profile.js";
import { parseBytes, parseDuration } from "../quantities.js";

/** The second argument of `refine`, for a message that comes with its fix. */
export function advice(message: string, fix: string): { error: string; params: { fix: string } } {
  return { error: message, params: { fix } };
}

/** Text read by a parser that throws `InputError`. */
function parsedBy<Value>(parse: (text: string) => Value): z.ZodType<Value, string> {
  return z.string().transform((text, context) => {
    try {
      return parse(text);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      for (const { message, fix } of error.problems) context.addIssue({ code: "custom", message, params: { fix } });
      return z.NEVER;
    }
  });
}

export const text = z.string().trim().min(1);

/** YAML reads `8080` and `true` as a number and a boolean, where people mean text. */
export const scalarText = z.union([z.string(), z.number(), z.boolean()]).transform(String);

export const partName = z
  .string()
  .refine(
    (name) => /^[a-zA-Z0-9][\w.-]{0,62}$/.test(name),
    advice("is not a usable name", "Use up to 63 letters, digits, dots, hyphens and underscores."),
  );

export const absolutePath = z
  .string()
  .refine((path) => path.startsWith("/"), advice("is not an absolute path", "Start the path with /."));

export const duration = scalarText.refine(
  (value) => parseDuration(value) !== undefined,
  advice("is not a duration", "Write a number with a unit, such as 90s, 30m or 4h."),
);

export const positiveDuration = duration.refine(
  (value) => (parseDuration(value) ?? 1) >= 1 && (parseDuration(value) ?? 1) <= 365 * 86_400,
  advice("is out of range", "Write a duration between 1s and 365d."),
);

export const size = scalarText.refine(
  (value) => parseBytes(value) !== undefined,
  advice("is not a size", "Write a number with a unit, such as 512m or 2g."),
);

export const port = z.int().min(1).max(65_535);

export const ipv4Range = z
  .string()
  .refine(isIpv4Range, advice("is not an IPv4 range", "Write an address and a prefix length, such as 10.20.0.0/16."));

export const profile = parsedBy(parseProfile);

export const domainPattern = parsedBy(parseDomainPattern).refine(
  (pattern) => !isOpenWildcard(pattern),
  advice("is a wildcard over names that anyone can register", "List the exact names that the sandbox needs."),
);

const NEVER_A_MIRROR = AddressSet.of("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "168.63.129.16", "224.0.0.0/3");

export const mirror = z.strictObject({
  name: parsedBy(parseDomainPattern).refine(
    (name) => !name.startsWith("*"),
    advice("is a wildcard", "Give the mirror's exact name."),
  ),
  range: ipv4Range.refine(
    (range) => !isIpv4Range(range) || !NEVER_A_MIRROR.overlaps(AddressSet.of(range)),
    advice("includes loopback, link-local or multicast addresses", "Give the narrowest range that holds the mirror."),
  ),
  port: port.refine(
    (value) => value !== 53,
    advice("is the gateway's DNS port", "Use the mirror's HTTP or HTTPS port."),
  ),
});

export const exception = z.strictObject({
  rule: text,
  resource: text,
  reason: text,
  owner: text,
  expires: z.iso.date({ error: "is not a date such as 2027-01-31" }),
});
