/** One Pulumi stack, driven through the Automation API. */
import { rmSync } from "node:fs";
import { join } from "node:path";
import { type DiagnosticEvent, type EngineEvent, LocalWorkspace, Stack } from "@pulumi/pulumi/automation/index.js";
import type { Ceiling } from "../../core/ceiling.js";
import { InfrastructureError, type Problem, RejectedError } from "../../core/errors.js";
import { PACKAGE_ROOT } from "../../core/package-root.js";
import { packConfig, VIOLATIONS_VARIABLE } from "../../policy-packs/pack-ceiling.js";
import type { ResourceState } from "../../policy-packs/sources/pulumi.js";
import { isRecord } from "../../policy-packs/values.js";
import type { Diagnostic, Driver } from "../contract/driver.js";
import { privateFolder, writeJson } from "../system/home.js";
import { readLines } from "../system/json-lines.js";
import { EngineFailure, pulumiCli } from "./pulumi-cli.js";
import { DamagedState, engineVariables, PROJECT, removeCutOffSidecars, requireSoundState } from "./state-store.js";

/** Providers spend most of their time waiting, so the engine's default of four steps for each core is too few. */
const parallel = 32;

export type Program = () => Promise<Record<string, unknown>>;

export interface GatedOptions {
  program: Program;
  ceiling: Ceiling;
  signal?: AbortSignal;
  /** Called as each resource is finished. */
  onResource?(): void;
}

/** An operation failed for a reason other than policy. */
export class UpdateFailure extends Error {
  constructor(
    readonly diagnostics: Diagnostic[],
    readonly output: string,
  ) {
    super(diagnostics.map(({ resource, message }) => (resource ? `${resource}: ${message}` : message)).join("\n"));
  }
}

/** A message of the engine as one line, without its colour marks, its list of one error, and a bridged provider's framing. */
export function plainMessage(message: string): string {
  return message
    .replace(/<\{%.*?%\}>/g, "")
    .replace(/\d+ errors? occurred:\s*\*/, "")
    .replace(/^.*?sdk\.helper_schema: /s, "")
    .replace(/\s+/g, " ")
    .trim()
    .replace(/: provider=[\w-]+@\S+$/, "");
}

/** What Pulumi says of a state that it cannot load. */
const DAMAGED_STATE =
  /failed to load checkpoint: (unexpected end|invalid character|json:|could not unmarshal)|snapshot integrity failure/;
/** The key by which Pulumi marks a secret's envelope. */
const SECRET_SIGNATURE = "4dabf18193072939515e22adb298388d";
const VIOLATIONS_FILE = "violations.jsonl";

function reveal(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(reveal);
  if (!isRecord(value)) return value;
  if (SECRET_SIGNATURE in value && typeof value.plaintext === "string") return reveal(JSON.parse(value.plaintext));
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, reveal(item)]));
}

/** A stack's outputs, from its exported resources. */
export function outputsOf(resources: ResourceState[]): Record<string, unknown> {
  return reveal(resources.find(({ type }) => type === "pulumi:pulumi:Stack")?.outputs ?? {}) as Record<string, unknown>;
}

export interface StackPlace {
  /** Holds the workspace's files. */
  folder: string;
  stateUrl: string;
  /** Has a say in the engine's variables, which its providers inherit. */
  driver?: Driver;
}

/** A workspace with no program: the stack can be destroyed by a process that never loaded one. */
export async function openWorkspace({ folder, stateUrl, driver }: StackPlace): Promise<LocalWorkspace> {
  writeJson(join(privateFolder(folder), "Pulumi.json"), { name: PROJECT, runtime: "nodejs" });
  return LocalWorkspace.create({
    workDir: folder,
    envVars: {
      ...(await driver?.engineVariables?.()),
      ...engineVariables(stateUrl),
      [VIOLATIONS_VARIABLE]: join(folder, VIOLATIONS_FILE),
    },
    pulumiCommand: await pulumiCli(),
  });
}

function stateFailure({ message }: EngineFailure): InfrastructureError {
  return new InfrastructureError({
    message: `Pulumi cannot use its state: ${message}`,
    fix: "Check PULUMI_BACKEND_URL and the credentials for it, or else SANDFLEET_HOME, and try again.",
  });
}

/** Undefined for anything but an error with a cause. */
function diagnosticOf({ severity, urn, message }: DiagnosticEvent): Diagnostic | undefined {
  const text = plainMessage(message);
  if (severity !== "error" || /^(update|preview) (failed|cancel+ed)$/.test(text)) return undefined;
  const [, , type, name] = urn?.split("::") ?? [];
  return { resource: type === "pulumi:pulumi:Stack" ? undefined : name, message: text };
}

/** The engine passes on a violation as text alone, so sandfleet's pack also writes its own to a file, as data. */
function rejection(violationsFile: string, messages: string[]): RejectedError {
  const problems = new Map(readLines<Problem>(violationsFile).map((problem) => [problem.message, problem]));
  const others = messages.map((message) => ({ message, fix: "See docs/rules.md." }));
  return new RejectedError(problems.size > 0 ? [...problems.values()] : others);
}

export class Engine {
  private constructor(
    private readonly stack: Stack,
    private readonly stateUrl: string,
  ) {
    // After each operation the API fetches outputs and history, with three more CLI calls. Nothing here uses them.
    stack.outputs = async () => ({});
    stack.info = async () => undefined;
  }

  static async create(name: string, place: StackPlace): Promise<Engine> {
    removeCutOffSidecars(place.stateUrl, name);
    try {
      return new Engine(await Stack.create(name, await openWorkspace(place)), place.stateUrl);
    } catch (error) {
      throw error instanceof EngineFailure ? stateFailure(error) : error;
    }
  }

  /** Undefined if the state holds no such stack. */
  static async select(name: string, place: StackPlace): Promise<Engine | undefined> {
    requireSoundState(place.stateUrl, name);
    removeCutOffSidecars(place.stateUrl, name);
    try {
      return new Engine(await Stack.select(name, await openWorkspace(place)), place.stateUrl);
    } catch (error) {
      if (!(error instanceof EngineFailure)) throw error;
      if (/no stack named/.test(error.output)) return undefined;
      throw DAMAGED_STATE.test(error.output) ? new DamagedState(place.stateUrl, name) : stateFailure(error);
    }
  }

  private async watch(
    operation: (onEvent: (event: EngineEvent) => void) => Promise<unknown>,
    onResource?: () => void,
  ): Promise<void> {
    const diagnostics = new Map<string, Diagnostic>();
    const violations = new Set<string>();
    const violationsFile = join(this.stack.workspace.workDir, VIOLATIONS_FILE);
    rmSync(violationsFile, { force: true });
    try {
      await operation(({ diagnosticEvent, policyEvent, resOutputsEvent }) => {
        if (resOutputsEvent) onResource?.();
        if (policyEvent?.enforcementLevel === "mandatory") violations.add(plainMessage(policyEvent.message));
        const diagnostic = diagnosticEvent && diagnosticOf(diagnosticEvent);
        if (diagnostic) diagnostics.set(JSON.stringify(diagnostic), diagnostic);
      });
    } catch (error) {
      if (violations.size > 0) throw rejection(violationsFile, [...violations]);
      if (!(error instanceof EngineFailure)) throw error;
      if (DAMAGED_STATE.test(error.output)) throw new DamagedState(this.stateUrl, this.stack.name);
      throw new UpdateFailure(
        diagnostics.size > 0 ? [...diagnostics.values()] : [{ message: error.message }],
        error.output,
      );
    }
  }

  private gated(operation: "preview" | "up", { program, ceiling, signal, onResource }: GatedOptions): Promise<void> {
    const config = join(this.stack.workspace.workDir, "ceiling.json");
    writeJson(config, packConfig(ceiling));
    const packs = { policyPacks: [join(PACKAGE_ROOT, "policy-packs", "all")], policyPackConfigs: [config] };
    return this.watch((onEvent) => this.stack[operation]({ program, ...packs, parallel, signal, onEvent }), onResource);
  }

  /** Always comes before `up`: the API's `up` skips the preview, and a stack policy would then speak too late. */
  preview(options: GatedOptions): Promise<void> {
    return this.gated("preview", options);
  }

  up(options: GatedOptions): Promise<void> {
    return this.gated("up", options);
  }

  /** What the state holds now. Secrets are in the clear, inside their envelopes. */
  async resources(): Promise<ResourceState[]> {
    return (await this.stack.exportStack()).deployment?.resources ?? [];
  }

  destroy(onResource?: () => void): Promise<void> {
    return this.watch((onEvent) => this.stack.destroy({ parallel, onEvent }), onResource);
  }

  /** Deletes the stack's locks. Only for a caller who knows that their owner is dead. */
  unlock(): Promise<void> {
    return this.stack.cancel();
  }

  /** Forgets the stack, whatever its state still lists. */
  remove(): Promise<void> {
    return this.stack.workspace.removeStack(this.stack.name, { force: true });
  }
}
