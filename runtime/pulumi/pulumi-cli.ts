import { delimiter, dirname, isAbsolute } from "node:path";
import { PulumiCommand } from "@pulumi/pulumi/automation/index.js";
import { execa } from "execa";
import { InfrastructureError, messageOf } from "../../core/errors.js";
import { homePath } from "../system/home.js";
import { withLock } from "../system/lock.js";
import { findProgram } from "../system/programs.js";
import { progress } from "../system/progress.js";

/** The engine failed. Its output is kept apart from the message, which must not grow by a page. */
export class EngineFailure extends Error {
  constructor(readonly output: string) {
    super(
      output
        .match(/^ *error: .*/gm)
        ?.map((line) => line.trim().slice(7))
        .join("; ") || output.trim().slice(-500),
    );
  }
}

/** The CLI that is on PATH or was installed earlier, if there is one. */
export async function existingCli(): Promise<PulumiCommand | undefined> {
  if (findProgram("pulumi") !== undefined) return PulumiCommand.get();
  return findProgram(homePath("pulumi", "bin", "pulumi")) !== undefined
    ? PulumiCommand.get({ root: homePath("pulumi") })
    : undefined;
}

async function findOrInstall(): Promise<PulumiCommand> {
  try {
    const install = (): Promise<PulumiCommand> =>
      withLock(homePath("locks", "pulumi-cli"), () => PulumiCommand.install({ root: homePath("pulumi") }));
    return (await existingCli()) ?? (await progress.step("Installing the Pulumi CLI", install));
  } catch (error) {
    throw new InfrastructureError({
      message: `there is no usable Pulumi CLI: ${messageOf(error).trim().split("\n")[0]}`,
      fix: "Install Pulumi 3.125 or later (pulumi.com/docs/install) and put it on PATH.",
    });
  }
}

/** `PulumiCommand.run`, which the SDK leaves out of its type declarations. */
type Runner = (
  args: string[],
  cwd: string,
  variables: Record<string, string>,
  onOutput?: unknown,
  onError?: unknown,
  signal?: AbortSignal,
) => Promise<{ stdout: string; stderr: string; code: number }>;

/**
 * The Automation API's own runner leaves the CLI in the terminal's process group, where Ctrl-C would also
 * cancel the destroy that follows it. This one starts it apart, and signals it only when asked to.
 */
function detached(cli: PulumiCommand): PulumiCommand {
  const run: Runner = async (args, cwd, variables, _onOutput, _onError, signal) => {
    signal?.throwIfAborted();
    const path = isAbsolute(cli.command) ? { PATH: `${dirname(cli.command)}${delimiter}${process.env.PATH}` } : {};
    const child = execa(cli.command, [...args, "--non-interactive"], {
      cwd,
      env: { ...variables, ...path, PULUMI_AUTOMATION_API: "true" },
      stdin: "ignore",
      detached: true,
      reject: false,
      maxBuffer: 2 ** 30,
    });
    // The first SIGINT lets running steps finish, which a slow image pull may not do; the second ends the engine.
    const interrupt = (): boolean => child.kill("SIGINT");
    let insist: NodeJS.Timeout | undefined;
    const cancel = (): void => {
      interrupt();
      insist = setTimeout(interrupt, 20_000);
    };
    signal?.addEventListener("abort", cancel);
    const { stdout, stderr, failed, shortMessage } = await child;
    signal?.removeEventListener("abort", cancel);
    clearTimeout(insist);
    if (failed) throw new EngineFailure(`${stdout}\n${stderr}`.trim() || `${shortMessage}`);
    return { stdout, stderr, code: 0 };
  };
  return Object.assign(Object.create(cli), { run });
}

let cli: Promise<PulumiCommand> | undefined;

/** The Pulumi CLI, installed under `SANDFLEET_HOME` if none is on PATH. */
export function pulumiCli(): Promise<PulumiCommand> {
  cli ??= findOrInstall().then(detached);
  return cli;
}
