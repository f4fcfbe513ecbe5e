/** Arranges `--help` by job, and gives it examples and the exit statuses. */
import type { Command } from "commander";

const GROUPS: Record<string, string[]> = {
  "Before a run, offline:": ["init", "check", "explain", "diff", "plan", "approve"],
  "Start and end a run:": ["run", "up", "destroy", "stop", "learn"],
  "While it lives:": ["ls", "watch", "exec", "cp", "env", "verify", "denied"],
  "Afterwards:": ["snapshot", "restore", "audit", "evidence"],
  "Set up and maintain:": ["doctor", "platform", "reap", "completion"],
};

const EXAMPLES: Record<string, string[]> = {
  init: ["init --allow packages.example.org --image python:3.12-slim", "init --from compose.yaml"],
  check: ["check env.yaml", "check compose.yaml --profile T0.H1.N2", "check tasks/ --under env.yaml"],
  explain: ["explain env.yaml", "explain --rule docker-network-internal"],
  diff: ["diff old.yaml env.yaml"],
  plan: ["plan env.yaml --out plan.json"],
  run: ["run env.yaml --out run -- python3 -V", "run env.yaml --harness -- inspect eval task.py"],
  up: ["up env.yaml --out run"],
  destroy: ["destroy RUN", "destroy RUN --max-size 50g"],
  exec: ["exec RUN -- cat /etc/os-release", "exec RUN --sandbox 1 --service db -- ps"],
  cp: ["cp data/ RUN:/root", "cp RUN:/root/result.json ."],
  snapshot: ["snapshot RUN", "snapshot ls"],
  audit: ["audit RUN logs/"],
  evidence: ["evidence run", "evidence run --sign ~/.ssh/id_ed25519", "evidence run --signers allowed_signers"],
  stop: ["stop RUN", "stop --all --keep"],
  watch: ["watch", "watch RUN --format json"],
  reap: ["reap --dry-run"],
  completion: ["completion bash >> ~/.bashrc"],
};

const PROFILE = `A profile such as T0.H1.N2 is the most that a sandbox may have:
  Tooling  T0 any code       T1 listed tools only   T2 no tools
  Host     H0 no sandbox     H1 containers          H2 gVisor pods   H3 virtual machines
  Network  N0 the internet   N1 listed names only   N2 no network`;

const STATUSES = `Exit status:
  0  fine
  1  rejected, or the boundary is broken
  2  bad input
  3  the daemon, cluster or account failed`;

const COMMAND_STATUSES = `Exit status: the command's own, or
  124  the time limit was reached
  125  a rejection, a broken boundary or a failure of sandfleet's own
  137  a process was killed for memory`;

/** These return their command's own status, so every failure of sandfleet's own is 125. */
export const PASS_STATUS_ON = ["run", "exec", "learn"];

function examplesText(examples: string[]): string {
  return ["Examples:", ...examples.map((example) => `  sandfleet ${example}`)].join("\n");
}

/** Call it once every command has been added. */
export function arrangeHelp(program: Command): void {
  const order = Object.values(GROUPS).flat();
  // Commander lists groups and commands in the order of this array, and has no setting for it.
  (program.commands as Command[]).sort((a, b) => order.indexOf(a.name()) - order.indexOf(b.name()));
  for (const command of program.commands) {
    const name = command.name();
    const heading = Object.keys(GROUPS).find((candidate) => GROUPS[candidate]?.includes(name));
    if (heading) command.helpGroup(heading);
    const examples = EXAMPLES[name];
    const statuses = PASS_STATUS_ON.includes(name) ? COMMAND_STATUSES : STATUSES;
    command.addHelpText("after", ["", ...(examples ? [examplesText(examples), ""] : []), statuses].join("\n"));
  }
  program.commandsGroup("Set up and maintain:").helpCommand("help [command]", "show a command's options and examples");
  program.configureHelp({ subcommandTerm: (command) => command.name() });
  const first = [
    "init --from compose.yaml",
    "check sandfleet.yaml",
    "run sandfleet.yaml --harness -- inspect eval task.py",
  ];
  program.addHelpText("after", `\n${[PROFILE, examplesText(first), STATUSES].join("\n\n")}`);
}
