import { type Command, Option } from "commander";
import { KINDS, type Kind } from "../../review/kinds.js";
import { formatOption } from "../output.js";
import { lazy } from "./lazy.js";

const allowOption = (): Option =>
  new Option("--allow <domain>", "a domain that N1 may reach; repeat it for more").argParser(
    (name: string, earlier: string[] = []) => [...earlier, name],
  );
const kindOption = (kinds: readonly Kind[]): Option =>
  new Option("--kind <kind>", "what the file is, where its name and keys leave that open").choices(kinds);

function addInit(program: Command): void {
  program
    .command("init")
    .description("write an environment file, from flags or from a task's own file")
    .option("--profile <profile>", "the ceiling (default: T0.H1.N2, or T0.H1.N1 with --allow)")
    .option("--name <name>", "the environment's name (default: the folder's)")
    .option("--image <image>", "the image of the default service, or of the services in --from that have none")
    .addOption(allowOption())
    .option("--backend <backend>", "for H3: ec2 or proxmox")
    .option("--from <file>", "a compose file, Dockerfile, Harbor task or Helm values file to tighten")
    .addOption(kindOption(["compose", "dockerfile", "harbor-task", "helm-values"]))
    .option("--out <file>", "where to write; never over an existing file", "sandfleet.yaml")
    .addOption(formatOption())
    .action(lazy(() => import("../actions/init.js")));
}

function addCheck(program: Command): void {
  program
    .command("check")
    .description("judge environment, compose, Dockerfile, Harbor, Helm values, Kubernetes and Pulumi files, offline")
    .argument("<path...>", "files, and folders to search")
    .option("--profile <profile>", "the ceiling, such as T0.H1.N2")
    .addOption(allowOption())
    .option("--exceptions <file>", "a file with a list of `exceptions`")
    .option("--docker-engine <version>", "the oldest Docker Engine that will run the files, such as 28.1")
    .addOption(
      new Option("--approvers <file>", "an OpenSSH allowed_signers file: who may approve risky environments").env(
        "SANDFLEET_APPROVERS",
      ),
    )
    .addOption(
      new Option("--under <env>", "say what `run <env> --harness` would do with each task's file").conflicts([
        "profile",
        "allow",
        "exceptions",
        "dockerEngine",
      ]),
    )
    .addOption(kindOption(KINDS))
    .option("--skip-foreign", "pass over named files of other kinds, as in a folder")
    .option("--verbose", "show all advice with its fixes, and the files that were skipped")
    .addOption(formatOption("sarif"))
    .action(lazy(() => import("../actions/check.js")));
}

function addExplain(program: Command): void {
  program
    .command("explain")
    .description("show an environment's boundary on one page, or what a rule requires")
    .argument("[env]", "an environment file")
    .option("--rule <id>", "explain one rule")
    .option("--rules", "list every rule")
    .addOption(formatOption("markdown"))
    .action(lazy(() => import("../actions/explain.js")));
}

function addApprove(program: Command): void {
  program
    .command("approve")
    .description("sign an environment's boundary with an SSH key, into ENV.approval")
    .argument("<env>", "an environment file")
    .requiredOption("--key <file>", "an SSH private key, or the public key of one that ssh-agent holds")
    .option("--expires <date>", "the last day on which it holds, as YYYY-MM-DD (default: in 90 days)")
    .addOption(formatOption())
    .action(lazy(() => import("../actions/approve.js")));
}

function addDiff(program: Command): void {
  program
    .command("diff")
    .description("show what got wider or narrower; the status is 1 if anything got wider")
    .argument("<old>", "any file that `check` reads")
    .argument("<new>", "its new version")
    .addOption(formatOption("markdown"))
    .action(lazy(() => import("../actions/diff.js")));
}

function addPlan(program: Command): void {
  program
    .command("plan")
    .description("print the resources that an environment would create, as Pulumi preview JSON")
    .argument("<env>", "an environment file")
    .option("--platform", "include the platform stack")
    .option("--out <file>", "write to a file")
    .addOption(new Option("--format <format>", "always json").choices(["json"]))
    .action(lazy(() => import("../actions/plan.js")));
}

/** The commands that need no daemon, account or Pulumi CLI. */
export function addReviewCommands(program: Command): void {
  for (const add of [addInit, addCheck, addPlan, addExplain, addDiff, addApprove]) add(program);
}
