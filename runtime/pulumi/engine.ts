/** One Pulumi stack, driven through the Automation API. */
import { join } from "node:path";
import { type EngineEvent, LocalWorkspace, Stack } from "@pulumi/pulumi/automation/index.js";
import type { Ceiling } from "../../core/ceiling.js";
import { InfrastructureError, RejectedError } from "../../core/errors.js";
import { PACKAGE_ROOT } from "../../core/package-root.js";
import { packConfig } from "../../policy-packs/pack-ceiling.js";
import type { ResourceState } from "../../policy-packs/sources/pulumi.js";
import { isRecord } from "../../policy-packs/values.js";
import type { Diagnostic, Driver } from "../contract/driver.js";
import { privateFolder, writeJson } from "../system/home.js";
import { EngineFailure, pulumiCli } from "./pulumi-cli.js";
import { engineVariables, PROJECT } from "./state-store.js";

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

/** A message of the engine as one line, without its colour marks and its list of one error. */
function tidy(message: string): string {
  return message
    .replace(/<\{%.*?%\}>/g, "")
    .replace(/\d+ errors? occurred:\s*\*/, "")
    .replace(/\s+/g, " ")
    .trim();
}

function reveal(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(reveal);
  if (!isRecord(value)) return value;
  if ("4dabf18193072939515e22adb298388d" in value && typeof value.plaintext === "string")
    return reveal(JSON.parse(value.plaintext));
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
    envVars: { ...(await driver?.engineVariables?.()), ...engineVariables(stateUrl) },
    pulumiCommand: await pulumiCli(),
  });
}

function stateFailure({ message }: EngineFailure): InfrastructureError {
  return new InfrastructureError({
    message: `Pulumi cannot use its state: ${message}`,
    fix: "Check PULUMI_BACKEND_URL and the credentials for it, or else SANDFLEET_HOME, and try again.",
  });
}

export class Engine {
  private constructor(private readonly stack: Stack) {
    // After each operation the API fetches outputs and history, with three more CLI calls. Nothing here uses them.
    stack.outputs = async () => ({});
    stack.info = async () => undefined;
  }

  static async create(name: string, place: StackPlace): Promise<Engine> {
    try {
      return new Engine(await Stack.create(name, await openWorkspace(place)));
    } catch (error) {
      throw error instanceof EngineFailure ? stateFailure(error) : error;
    }
  }

  /** Undefined if the state holds no such stack. */
  static async select(name: string, place: StackPlace): Promise<Engine | undefined> {
    try {
      return new Engine(await Stack.select(name, await openWorkspace(place)));
    } catch (error) {
      if (!(error instanceof EngineFailure)) throw error;
      if (/no stack named/.test(error.output)) return undefined;
      throw stateFailure(error);
    }
  }

  private async watch(
    operation: (onEvent: (event: EngineEvent) => void) => Promise<unknown>,
    onResource?: () => void,
  ): Promise<void> {
    const diagnostics: Diagnostic[] = [];
    const violations = new Set<string>();
    try {
      await operation(({ diagnosticEvent: diagnostic, policyEvent: policy, resOutputsEvent }) => {
        if (resOutputsEvent) onResource?.();
        if (policy?.enforcementLevel === "mandatory")
          violations.add(tidy(policy.message).replace(/^.*?profile\. /, ""));
        if (diagnostic?.severity !== "error" || /^(update|preview) (failed|cancel+ed)$/.test(tidy(diagnostic.message)))
          return;
        const resource = diagnostic.urn?.includes("::pulumi:pulumi:Stack::")
          ? undefined
          : diagnostic.urn?.split("::")[3];
        diagnostics.push({ resource, message: tidy(diagnostic.message) });
      });
    } catch (error) {
      if (violations.size > 0) {
        throw new RejectedError(
          [...violations].map((violation) => {
            const [message = "", fix = "See docs/rules.md."] = violation.split(". Fix: ");
            return { message, fix };
          }),
        );
      }
      if (!(error instanceof EngineFailure)) throw error;
      throw new UpdateFailure(diagnostics.length > 0 ? diagnostics : [{ message: error.message }], error.output);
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
