/** The entries of `allow`. */
import { z } from "zod";
import type { RequestRule } from "../door.js";
import * as field from "./fields.js";
import { validate } from "./validate.js";

const MOST_METHODS = 20;
const MOST_PATHS = 50;

const method = z
  .string()
  .toUpperCase()
  .refine(
    (name) => /^[A-Z][A-Z-]{0,19}$/.test(name) && name !== "CONNECT",
    field.advice("is not a method that the gateway passes on", "Write one such as GET, POST or PUT."),
  );

/** The gateway compares paths once they are normalised, so a pattern that is not could never match. */
function isPathPattern(pattern: string): boolean {
  const isWellFormed = /^\/(?:[\w.~!&()+,:=@/-]|%[0-9A-F]{2}){0,500}\*?$/.test(pattern);
  const hasNeedlessEscape = /%(?:2[5DE]|3\d|[46][1-9A-F]|[57][0-9A]|5[CF]|7[EF]|[01].)/.test(pattern);
  return isWellFormed && !hasNeedlessEscape && !/\/\.\.?(?:\/|$)/.test(pattern);
}

const path = z
  .string()
  .transform((pattern) => pattern.replace(/%[0-9a-f]{2}/gi, (escaped) => escaped.toUpperCase()))
  .refine(
    isPathPattern,
    field.advice(
      "is not a path that the gateway can match",
      "Write a whole path such as /v1/messages, or its start and then * as in /v1/models/*, with no query or dot segment.",
    ),
  );

/** They say where a request goes or where it ends. */
const FRAMING_HEADERS = ["connection", "content-length", "host", "te", "trailer", "transfer-encoding", "upgrade"];

const credential = z.strictObject({
  header: z
    .string()
    .toLowerCase()
    .refine(
      (name) => /^[a-z][a-z0-9_-]{0,63}$/.test(name) && !FRAMING_HEADERS.includes(name),
      field.advice("is not a header that can carry a credential", "Write one such as authorization or x-api-key."),
    ),
  from: z
    .string()
    .refine(
      (name) => /^[A-Za-z_]\w{0,63}$/.test(name),
      field.advice(
        "is not the name of a variable",
        "Write the name alone, such as MODEL_API_KEY, and never the value.",
      ),
    )
    .describe("The variable of sandfleet's own process that holds the value."),
  scheme: z
    .string()
    .refine(
      (word) => /^[A-Za-z][\w-]{0,31}$/.test(word),
      field.advice("is not one word", "Write a scheme such as Bearer, with no space."),
    )
    .optional()
    .describe("A word that goes before the value, such as Bearer."),
});

const limits = {
  access: z.literal("read").optional().describe("Only GET and HEAD with no body, and git's fetch."),
  methods: z.array(method).min(1).max(MOST_METHODS).optional(),
  paths: z.array(path).min(1).max(MOST_PATHS).optional().describe("Whole paths, or the start of one and then *."),
  credential: credential.optional().describe("A header that the gateway adds, over verified TLS only."),
};

type Entry = { name?: string; include?: string } & z.output<z.ZodObject<typeof limits>>;

function checkCombination(entry: Entry, context: z.RefinementCtx): void {
  const refuse = (keys: string[], message: string, fix: string): void =>
    context.addIssue({ code: "custom", path: keys, message, params: { fix } });
  if ((entry.name === undefined) === (entry.include === undefined)) {
    refuse([], "needs either `name` or `include`", "Give each entry one of the two.");
  }
  if (entry.access && entry.methods) {
    refuse(["methods"], "cannot stand beside `access`", "Keep one of the two, or write two entries for the name.");
  }
  if (entry.credential && (entry.include !== undefined || entry.name?.startsWith("*"))) {
    refuse(["credential"], "would go to more than one name", "Give it in an entry that has an exact `name`.");
  }
}

export const requestRule = z.strictObject({ name: field.domainPattern, ...limits }).superRefine(checkCombination);

const longEntry = z
  .strictObject({
    name: field.domainPattern.optional(),
    include: field.text.optional().describe("A file with one name a line."),
    ...limits,
  })
  .superRefine(checkCombination);

export const allowSchema = z.array(z.union([field.domainPattern, longEntry])).default([]);
export type AllowEntries = z.output<typeof allowSchema>;

export const setupSchema = z.strictObject({
  allow: allowSchema.describe("What may be reached as well, until the agent's first action."),
  command: z.array(field.scalarText).min(1).optional().describe("Runs in the default service."),
});

/** For a rule that a program gives to a component, and so no environment file has checked. */
export function parseRequestRule(rule: RequestRule): RequestRule {
  return validate(requestRule, { value: rule, locate: () => ({ file: "inspected" }) });
}
