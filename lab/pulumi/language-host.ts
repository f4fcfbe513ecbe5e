// Stands in for pulumi-language-nodejs. The engine's address is the last argument.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import type { RunRequest, RunResponse } from "@pulumi/pulumi/proto/language_pb.js";
import { tiedToThisProcess } from "./parent.js";
import { servePlugin, unary } from "./plugin-server.js";
import { protocol } from "./protocol.js";

const messages = protocol("./proto/language_pb.js");

/** The SDK's exit status for a failure that it has already shown to the user. */
const ALREADY_REPORTED = 32;

async function run(request: RunRequest): Promise<RunResponse> {
  const info = request.getInfo();
  const directory = info?.getProgramDirectory() || request.getPwd();
  const flags = {
    monitor: request.getMonitorAddress(),
    engine: process.argv.at(-1),
    organization: request.getOrganization(),
    project: request.getProject(),
    stack: request.getStack(),
    pwd: directory,
    parallel: request.getParallel(),
  };
  const args = [
    createRequire(import.meta.url).resolve("@pulumi/pulumi/cmd/run", { paths: [directory] }),
    ...Object.entries(flags).flatMap(([flag, value]) => (value ? [`--${flag}`, String(value)] : [])),
    ...(request.getDryrun() ? ["--dry-run"] : []),
    info?.getEntryPoint() || ".",
    ...request.getArgsList(),
  ];
  const typescript = info?.getOptions()?.toJavaScript().typescript !== false;
  const program = spawn(...tiedToThisProcess(process.execPath, args), {
    stdio: ["ignore", "inherit", "inherit"],
    env: {
      ...process.env,
      PULUMI_CONFIG: JSON.stringify(Object.fromEntries(request.getConfigMap().toArray())),
      PULUMI_CONFIG_SECRET_KEYS: JSON.stringify(request.getConfigsecretkeysList()),
      ...(typescript && { PULUMI_NODEJS_TYPESCRIPT: "true" }),
    },
  });

  const [code, signal] = await once(program, "exit");
  const response = new messages.RunResponse();
  if (code === 0) return response;
  if (code === ALREADY_REPORTED) return response.setBail(true);
  return response.setError(`Program exited with non-zero exit code: ${code ?? signal}`);
}

servePlugin(protocol("./proto/language_grpc_pb.js").LanguageRuntimeService, "3.125.0", {
  // The engine still loads each provider when a resource first needs it.
  getRequiredPlugins: unary(() => new messages.GetRequiredPluginsResponse()),
  run: unary(run),
});
