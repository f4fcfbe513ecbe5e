/** Runs a Pulumi program with no engine, provider or network, and records what it would register. */
import * as pulumi from "@pulumi/pulumi";
import protocol, {
  type RegisterResourceRequest,
  type RegisterResourceResponse,
} from "@pulumi/pulumi/proto/resource_pb.js";
import { MockMonitor } from "@pulumi/pulumi/runtime/mocks.js";
import settings from "@pulumi/pulumi/runtime/settings.js";
import state from "@pulumi/pulumi/runtime/state.js";
import type { ResourceState } from "../policy-packs/sources/pulumi.js";

const { isRpcSecret, unknownValue } = pulumi.runtime;

// The SDK exports these for its own Automation API but leaves them out of its type declarations. Tests pin them.
const { waitForRPCs } = settings as unknown as { waitForRPCs(): Promise<void> };
const { getStore, withLocalStorage } = state as unknown as {
  getStore(): { settings: { options: object } };
  withLocalStorage<Result>(run: () => Result): Result;
};

function maskSecrets(value: unknown): unknown {
  if (isRpcSecret(value)) return "[secret]";
  if (Array.isArray(value)) return value.map(maskSecrets);
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, maskSecrets(item)]));
}

function refuse(): never {
  throw new Error("a program that calls provider functions or reads existing resources cannot be planned offline");
}

/** Pulumi's own mocks are not told a resource's dependencies, so this records the registration itself. */
class RecordingMonitor extends MockMonitor {
  readonly states: ResourceState[] = [];

  constructor() {
    super({ call: refuse, newResource: refuse });
  }

  override async registerResource(
    request: RegisterResourceRequest,
    callback: (error: null, response: RegisterResourceResponse) => void,
  ): Promise<void> {
    const [type, parent, custom] = [request.getType(), request.getParent(), request.getCustom()];
    const parentTypes = parent.split("::")[2];
    const types = parentTypes && parentTypes !== "pulumi:pulumi:Stack" ? `${parentTypes}$${type}` : type;
    const urn = `urn:pulumi:${pulumi.getStack()}::${pulumi.getProject()}::${types}::${request.getName()}`;
    const edges = [...request.getPropertydependenciesMap().entries()].map(([input, list]) => [
      input,
      list.getUrnsList(),
    ]);
    this.states.push({
      urn,
      custom,
      type,
      inputs: maskSecrets(request.getObject()?.toJavaScript() ?? {}) as Record<string, unknown>,
      parent: parent || undefined,
      provider: request.getProvider() || undefined,
      dependencies: request.getDependenciesList(),
      propertyDependencies: Object.fromEntries(edges),
    });

    // As in a real preview: the inputs come back as outputs, and the id and all else are unknown.
    const response = new protocol.RegisterResourceResponse();
    response.setUrn(urn);
    response.setId(custom && type.startsWith("pulumi:providers:") ? unknownValue : "");
    response.setObject(request.getObject());
    callback(null, response);
  }

  override registerResourceOutputs(_request: unknown, callback: (error: null, response: object) => void): void {
    callback(null, {});
  }
}

/** The resources that `program` declares. It runs apart from any real Pulumi program in this process. */
export function recordProgram(program: () => unknown, stack = "plan"): Promise<ResourceState[]> {
  return withLocalStorage(async () => {
    const monitor = new RecordingMonitor();
    // Not through `setMocks`, which would also take the place of a real program's own monitor.
    const store = getStore();
    const identity = { organization: "organization", project: "sandfleet", stack };
    Object.assign(store.settings.options, { ...identity, dryRun: true, monitorAddr: "mock", engineAddr: undefined });
    Object.assign(store.settings, { monitor });
    Object.assign(store, { supportsSecrets: true, supportsDeletedWith: true, supportsAliasSpecs: true });
    // Other copies of the SDK find the root stack here.
    const { stackResource } = globalThis as { stackResource?: unknown };

    let failure: { error: unknown } | undefined;
    await pulumi.runtime.runInPulumiStack(async () => {
      try {
        await program();
      } catch (error) {
        failure = { error };
      }
    });
    await waitForRPCs();
    Object.assign(globalThis, { stackResource });
    if (failure) throw failure.error;
    return monitor.states;
  });
}
