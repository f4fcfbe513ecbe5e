import {
  type handleUnaryCall,
  Metadata,
  Server,
  ServerCredentials,
  type ServiceDefinition,
  status,
  type UntypedServiceImplementation,
} from "@grpc/grpc-js";
import { exitWithParent } from "./parent.js";
import { protocol } from "./protocol.js";

const { PluginInfo } = protocol("./proto/plugin_pb.js");

/** A failure that carries more for the engine than a message. */
export class DetailedError extends Error {
  constructor(
    message: string,
    readonly metadata: Metadata,
  ) {
    super(message);
  }
}

/** Serves a Pulumi plugin, and tells the engine its port. Methods that are left out answer UNIMPLEMENTED. */
export function servePlugin(service: ServiceDefinition, version: string, methods: UntypedServiceImplementation): void {
  exitWithParent();
  const server = new Server({ "grpc.max_receive_message_length": -1 });
  server.addService(service, { getPluginInfo: unary(() => new PluginInfo().setVersion(version)), ...methods });
  server.bindAsync("127.0.0.1:0", ServerCredentials.createInsecure(), (error, port) => {
    if (error) throw error;
    console.log(port);
  });
}

export function unary<Request, Response>(
  handle: (request: Request) => Response | Promise<Response>,
): handleUnaryCall<Request, Response> {
  return async (call, done) => {
    try {
      done(null, await handle(call.request));
    } catch (error) {
      done({
        code: status.UNKNOWN,
        details: error instanceof Error ? error.message : String(error),
        metadata: error instanceof DetailedError ? error.metadata : new Metadata(),
      });
    }
  };
}
