import { Metadata, status } from "@grpc/grpc-js";
import type * as pb from "@pulumi/pulumi/proto/provider_pb.js";
import type { Struct } from "google-protobuf/google/protobuf/struct_pb.js";
import { ignoreChanges } from "./ignore-changes.js";
import { DetailedError, servePlugin, unary } from "./plugin-server.js";
import { protocol } from "./protocol.js";
import { PartialFailure, type Provider, type Resource, type Target } from "./provider.js";
import { type Properties, revealSecrets } from "./values.js";

const messages = protocol("./proto/provider_pb.js");
const structs = protocol("google-protobuf/google/protobuf/struct_pb.js");
const { Empty } = protocol("google-protobuf/google/protobuf/empty_pb.js");

/** Serves `provider` as a Pulumi resource plugin. */
export function serveProvider(version: string, provider: Provider): void {
  servePlugin(protocol("./proto/provider_grpc_pb.js").ResourceProviderService, version, {
    cancel: unary(() => new Empty()),
    checkConfig: unary((request: pb.CheckRequest) => new messages.CheckResponse().setInputs(request.getNews())),
    diffConfig: unary(() => new messages.DiffResponse()),

    configure: unary(async (request: pb.ConfigureRequest) => {
      const { version: _version, pluginDownloadURL: _url, ...settings } = decode(request.getArgs());
      await provider.configure(settings);
      return new messages.ConfigureResponse().setSupportspreview(true).setAcceptsecrets(false);
    }),

    check: unary(async (request: pb.CheckRequest) => {
      const [inputs, oldInputs] = [decode(request.getNews()), decode(request.getOlds())];
      const checked = await provider.check(target(request), inputs, oldInputs, request.getRandomseed_asU8());
      return new messages.CheckResponse().setInputs(encode(checked));
    }),

    diff: unary(async (request: pb.DiffRequest) => {
      const { changed, replaces, deleteBeforeReplace } = await provider.diff(target(request), ...change(request));
      const { DIFF_NONE, DIFF_SOME } = messages.DiffResponse.DiffChanges;
      return new messages.DiffResponse()
        .setChanges(changed.length > 0 ? DIFF_SOME : DIFF_NONE)
        .setDiffsList(changed)
        .setReplacesList(replaces)
        .setDeletebeforereplace(deleteBeforeReplace);
    }),

    create: unary(async (request: pb.CreateRequest) => {
      const { id, outputs } = await provider
        .create(target(request), decode(request.getProperties()), request.getPreview())
        .catch(reportPartialState);
      return new messages.CreateResponse().setId(request.getPreview() ? "" : id).setProperties(encode(outputs));
    }),

    update: unary(async (request: pb.UpdateRequest) => {
      const { outputs } = await provider
        .update(target(request), ...change(request), request.getPreview())
        .catch(reportPartialState);
      return new messages.UpdateResponse().setProperties(encode(outputs));
    }),

    read: unary(async (request: pb.ReadRequest) => {
      const found = await provider.read(target(request), existing(request));
      const response = new messages.ReadResponse();
      if (!found) return response;
      return response.setId(found.id).setProperties(encode(found.outputs)).setInputs(request.getInputs());
    }),

    delete: unary(async (request: pb.DeleteRequest) => {
      await provider.delete(target(request), existing(request));
      return new Empty();
    }),

    invoke: unary(async (request: pb.InvokeRequest) => {
      const result = await provider.invoke(request.getTok(), decode(request.getArgs()));
      return new messages.InvokeResponse().setReturn(encode(result));
    }),
  });
}

function decode(struct: Struct | undefined): Properties {
  return revealSecrets((struct?.toJavaScript() ?? {}) as Properties) as Properties;
}

function encode(properties: Properties): Struct {
  return structs.Struct.fromJavaScript(properties);
}

function target(request: { getUrn(): string }): Target {
  const [, , types = "", ...name] = request.getUrn().split("::");
  return { type: types.slice(types.lastIndexOf("$") + 1), name: name.join("::") };
}

function existing(request: pb.ReadRequest | pb.DeleteRequest): Resource {
  return { id: request.getId(), outputs: decode(request.getProperties()) };
}

function change(request: pb.DiffRequest | pb.UpdateRequest): [old: Resource, inputs: Properties] {
  const outputs = decode(request.getOlds());
  const inputs = ignoreChanges(decode(request.getNews()), outputs, request.getIgnorechangesList());
  return [{ id: request.getId(), outputs }, inputs];
}

function reportPartialState(error: unknown): never {
  if (!(error instanceof PartialFailure)) throw error;
  const state = new messages.ErrorResourceInitFailed()
    .setId(error.resource.id)
    .setProperties(encode(error.resource.outputs))
    .setReasonsList([error.message]);
  const detail = new (protocol("google-protobuf/google/protobuf/any_pb.js").Any)();
  detail.pack(state.serializeBinary(), "pulumirpc.ErrorResourceInitFailed");
  const report = new (protocol("./proto/status_pb.js").Status)()
    .setCode(status.UNKNOWN)
    .setMessage(error.message)
    .setDetailsList([detail]);

  const metadata = new Metadata();
  metadata.set("grpc-status-details-bin", Buffer.from(report.serializeBinary()));
  throw new DetailedError(error.message, metadata);
}
