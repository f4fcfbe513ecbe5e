/** Shell completion. Each shell's script asks `sandfleet complete`, so it never goes out of date. */
import { Argument, type Command } from "commander";
import { lazy } from "./lazy.js";

/** Where sandfleet offers nothing, the shell completes file names. */
const SCRIPTS: Record<string, string> = {
  bash: `_sandfleet() {
  COMPREPLY=($(sandfleet complete -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
}
complete -o default -F _sandfleet sandfleet`,
  zsh: `_sandfleet() {
  local -a offers=($(sandfleet complete -- "\${(@)words[2,CURRENT]}" 2>/dev/null))
  compadd -a offers || _files
}
compdef _sandfleet sandfleet`,
  fish: `function __sandfleet_offers
  set -l word (commandline -ct)
  sandfleet complete -- (commandline -opc)[2..] "$word" 2>/dev/null
end
complete -c sandfleet -a '(__sandfleet_offers)'`,
};

export function addCompletionCommands(program: Command): void {
  program
    .command("completion")
    .description("print a script that completes commands, options and run ids")
    .addArgument(new Argument("<shell>").choices(Object.keys(SCRIPTS)))
    .action((shell: string) => void process.stdout.write(`${SCRIPTS[shell]}\n`));
  program
    .command("complete", { hidden: true })
    .argument("[words...]", "those after `sandfleet`, up to the one being typed")
    .action(lazy(() => import("../actions/complete.js")));
}
