/** The parts of Harbor's `task.toml` that decide a sandbox, as Harbor 0.26 reads them. It ignores other keys too. */
import { parse, TomlError } from "smol-toml";
import { z } from "zod";
import type { Path, SourceDocument } from "../document.js";
import { advice } from "../environment/fields.js";
import { validate } from "../environment/validate.js";
import { InputError } from "../errors.js";

const network = {
  network_mode: z.enum(["no-network", "allowlist", "public"]).optional(),
  allowed_hosts: z.array(z.string()).optional(),
};

export interface NetworkKeys {
  network_mode?: "no-network" | "allowlist" | "public";
  allowed_hosts?: string[];
}

const listsOnlyForAllowlist = ({ network_mode, allowed_hosts = [] }: NetworkKeys): boolean =>
  network_mode === "allowlist" || allowed_hosts.length === 0;
const STRAY_LIST = {
  ...advice("has no effect without an allowlist", 'Write `network_mode = "allowlist"` beside it.'),
  path: ["allowed_hosts"],
};

const environment = z
  .object({
    ...network,
    allow_internet: z.boolean().optional(),
    docker_image: z.string().optional(),
    os: z.string().toLowerCase().pipe(z.literal("linux")).optional(),
    cpus: z.number().optional(),
    memory_mb: z.int().optional(),
    /** The earlier form of `memory_mb`, such as "2G". */
    memory: z.string().optional(),
    gpus: z.int().optional(),
    env: z.record(z.string(), z.string()).default({}),
    workdir: z.string().optional(),
  })
  .refine(listsOnlyForAllowlist, STRAY_LIST);

const agent = z.object(network).refine(listsOnlyForAllowlist, STRAY_LIST).prefault({});
const verifier = z
  .object({
    ...network,
    environment_mode: z.enum(["shared", "separate"]).optional(),
    environment: environment.optional(),
  })
  .refine(listsOnlyForAllowlist, STRAY_LIST)
  .prefault({});

const taskSchema = z.object({
  environment: environment.prefault({}),
  agent,
  verifier,
  steps: z.array(z.object({ name: z.string(), agent, verifier })).default([]),
});

export type TaskFile = z.output<typeof taskSchema>;
export type TaskEnvironment = z.output<typeof environment>;

/** The parser keeps no positions. This finds a key below its table's header, and otherwise the nearest header above it. */
function lineFinder(text: string): (path: Path) => number | undefined {
  const lines = new Map<string, number>();
  const entriesOfArray = new Map<string, number>();
  let table = "";
  for (const [index, line] of text.split("\n").entries()) {
    const [, brackets, header] = /^\s*(\[\[?)([\w.-]+)\]/.exec(line) ?? [];
    if (header !== undefined) {
      const [first = "", ...rest] = header.split(".");
      if (brackets === "[[" && rest.length === 0) entriesOfArray.set(first, (entriesOfArray.get(first) ?? -1) + 1);
      table = [first, entriesOfArray.get(first), ...rest].filter((step) => step !== undefined).join(".");
    }
    const key = /^\s*([\w.-]+)\s*=/.exec(line)?.[1];
    const path = [table, key].filter(Boolean).join(".");
    if (!lines.has(path)) lines.set(path, index + 1);
  }
  return (path) => path.map((_, dropped) => lines.get(path.slice(0, path.length - dropped).join("."))).find(Boolean);
}

function parseToml(text: string, file: string): unknown {
  try {
    return parse(text);
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    // The rest of the message quotes the file, which may hold a secret.
    const [message = ""] = error.message.split("\n");
    throw new InputError({ file, line: error.line, message, fix: "Correct the file's TOML." });
  }
}

export function parseTaskFile(text: string, file: string): { task: TaskFile; locate: SourceDocument["locate"] } {
  const lineOf = lineFinder(text);
  const locate: SourceDocument["locate"] = (path) => ({ file, line: lineOf(path) });
  return { task: validate(taskSchema, { value: parseToml(text, file), locate }), locate };
}
