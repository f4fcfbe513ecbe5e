import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { Client, credentials } from "@grpc/grpc-js";
import { loadSync, type ServiceDefinition } from "@grpc/proto-loader";
import { tiedToThisProcess } from "../parent.js";
import type { Diagnostic, Methods } from "./terraform-messages.js";

// The compiler does not copy this file into lab/dist.
const PROTO = fileURLToPath(new URL("../../../pulumi/bridge/tfplugin.proto", import.meta.url));

const VERSION_5_NAMES: Partial<Record<keyof Methods, string>> = {
  GetProviderSchema: "GetSchema",
  ValidateProviderConfig: "PrepareProviderConfig",
  ConfigureProvider: "Configure",
  ValidateResourceConfig: "ValidateResourceTypeConfig",
};

const ERROR_SEVERITY = 1;

/** A running Terraform provider, speaking protocol 5 or 6. */
export class TerraformClient {
  private constructor(
    private readonly client: Client,
    private readonly service: ServiceDefinition,
    private readonly version: string,
  ) {}

  static async start(binary: string): Promise<TerraformClient> {
    const provider = spawn(...tiedToThisProcess(binary), {
      stdio: ["ignore", "pipe", "ignore"],
      env: {
        ...process.env,
        TF_PLUGIN_MAGIC_COOKIE: "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
        PLUGIN_PROTOCOL_VERSIONS: "5,6",
        // A killed provider leaves its socket behind, and the lab's /run ends with the lab.
        PLUGIN_UNIX_SOCKET_DIR: "/run",
        TF_LOG_PROVIDER: "off",
        TF_LOG_SDK: "off",
      },
    });
    const service = loadSync(PROTO, { arrays: true, longs: Number }).Provider as ServiceDefinition;
    const handshake = await new Promise<string>((resolve, reject) => {
      createInterface(provider.stdout).once("line", resolve);
      provider.once("error", reject).once("exit", (code) => reject(new Error(`${binary} exited with status ${code}`)));
    });

    const [, version, , socket] = handshake.split("|");
    if (version !== "5" && version !== "6") throw new Error(`${binary} sent an unknown handshake: ${handshake}`);
    const client = new Client(`unix://${socket}`, credentials.createInsecure(), {
      "grpc.max_receive_message_length": -1,
    });
    return new TerraformClient(client, service, version);
  }

  /** Throws the errors that the provider reports. */
  async call<Name extends keyof Methods>(name: Name, request: Methods[Name][0]): Promise<Methods[Name][1]> {
    const response = await this.attempt(name, request);
    const errors = describeErrors(response.diagnostics);
    if (errors) throw new Error(errors);
    return response;
  }

  /** Leaves the errors in the response, for a caller that needs the rest of it as well. */
  attempt<Name extends keyof Methods>(name: Name, request: Methods[Name][0]): Promise<Methods[Name][1]> {
    const spoken = (this.version === "5" && VERSION_5_NAMES[name]) || name;
    const method = this.service[spoken] ?? this.service[name];
    if (!method) throw new Error(`tfplugin.proto lacks ${name}`);
    const path = `/tfplugin${this.version}.Provider/${spoken}`;
    return new Promise((resolve, reject) => {
      this.client.makeUnaryRequest(
        path,
        method.requestSerialize,
        method.responseDeserialize,
        request,
        (error, reply) => (error ? reject(error) : resolve(reply as Methods[Name][1])),
      );
    });
  }
}

/** Empty when there are no errors. */
export function describeErrors(diagnostics: Diagnostic[]): string {
  return diagnostics
    .filter(({ severity }) => severity === ERROR_SEVERITY)
    .map(({ attribute, summary, detail }) => {
      const path = attribute?.steps.flatMap((step) => step.attributeName ?? []).join(".");
      return [path, summary, detail].filter(Boolean).join(": ");
    })
    .join("\n");
}
