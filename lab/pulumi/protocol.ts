import { createRequire } from "node:module";

// Messages must come from the SDK's own copy of google-protobuf, which is older than the project's.
const require = createRequire(createRequire(import.meta.url).resolve("@pulumi/pulumi"));

interface Modules {
  "./proto/language_grpc_pb.js": typeof import("@pulumi/pulumi/proto/language_grpc_pb.js");
  "./proto/language_pb.js": typeof import("@pulumi/pulumi/proto/language_pb.js");
  "./proto/plugin_pb.js": typeof import("@pulumi/pulumi/proto/plugin_pb.js");
  "./proto/provider_grpc_pb.js": typeof import("@pulumi/pulumi/proto/provider_grpc_pb.js");
  "./proto/provider_pb.js": typeof import("@pulumi/pulumi/proto/provider_pb.js");
  "./proto/status_pb.js": typeof import("@pulumi/pulumi/proto/status_pb.js");
  "google-protobuf/google/protobuf/any_pb.js": typeof import("google-protobuf/google/protobuf/any_pb.js");
  "google-protobuf/google/protobuf/empty_pb.js": typeof import("google-protobuf/google/protobuf/empty_pb.js");
  "google-protobuf/google/protobuf/struct_pb.js": typeof import("google-protobuf/google/protobuf/struct_pb.js");
}

/** Loads one module of Pulumi's plugin protocol. The whole SDK would take most of a second. */
export function protocol<Name extends keyof Modules>(name: Name): Modules[Name] {
  return require(name);
}
