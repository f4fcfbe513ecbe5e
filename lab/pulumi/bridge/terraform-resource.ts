import { PartialFailure, type Resource } from "../provider.js";
import { type Properties, revealSecrets } from "../values.js";
import { toPulumi, toTerraform } from "./convert.js";
import { pack, unpack } from "./dynamic-value.js";
import { changedFields, proposeState } from "./planning.js";
import type { Field, ObjectShape } from "./shape.js";
import { describeErrors, type TerraformClient } from "./terraform-client.js";

interface State {
  /** Null when the resource does not exist. */
  object: Properties | null;
  /** The provider's own notes, such as timeouts. */
  private?: Uint8Array;
}

export interface Plan {
  prior: State;
  config: Properties;
  planned: State;
  changed: Field[];
  replaces: Field[];
}

/** One Terraform resource type, operated with Pulumi's properties. */
export class TerraformResource {
  constructor(
    private readonly client: TerraformClient,
    private readonly typeName: string,
    private readonly shape: ObjectShape,
  ) {}

  async validate(inputs: Properties): Promise<void> {
    const { typeName, shape } = this;
    await this.client.call("ValidateResourceConfig", { typeName, config: pack(toTerraform(shape, inputs, typeName)) });
  }

  async plan(old: Resource | undefined, inputs: Properties): Promise<Plan> {
    const prior = old ? this.toState(old) : { object: null };
    const config = toTerraform(this.shape, inputs, this.typeName);
    const response = await this.client.call("PlanResourceChange", {
      typeName: this.typeName,
      priorState: pack(prior.object),
      priorPrivate: prior.private,
      proposedNewState: pack(proposeState(this.shape, prior.object, config)),
      config: pack(config),
    });

    const planned = { object: unpack(response.plannedState), private: response.plannedPrivate };
    const changed = changedFields(this.shape, prior.object ?? {}, config, planned.object ?? {});
    const forcing = new Set(response.requiresReplace.map(({ steps }) => steps[0]?.attributeName));
    return { prior, config, planned, changed, replaces: changed.filter(({ terraform }) => forcing.has(terraform)) };
  }

  preview({ planned }: Plan): Resource {
    return this.toResource(planned);
  }

  async apply({ prior, config, planned }: Plan): Promise<Resource> {
    const response = await this.client.attempt("ApplyResourceChange", {
      typeName: this.typeName,
      priorState: pack(prior.object),
      plannedState: pack(planned.object),
      plannedPrivate: planned.private,
      config: pack(config),
    });
    const state = { object: unpack(response.newState), private: response.private };
    const errors = describeErrors(response.diagnostics);
    if (!state.object) throw new Error(errors || `the provider returned no state for ${this.typeName}`);
    const applied = this.toResource(state);
    if (errors) throw new PartialFailure(errors, applied);

    // Applying leaves nulls where a read gives zero values, and the next plan would take those for changes.
    // The resource exists whether or not it can be read.
    return (await this.read(applied).catch(() => undefined)) ?? applied;
  }

  async read(old: Resource): Promise<Resource | undefined> {
    const current = this.toState(old);
    const response = await this.client.call("ReadResource", {
      typeName: this.typeName,
      currentState: pack(current.object),
      private: current.private,
    });
    const object = unpack(response.newState);
    return object ? this.toResource({ object, private: response.private }) : undefined;
  }

  async delete(old: Resource): Promise<void> {
    const prior = this.toState(old);
    await this.client.call("ApplyResourceChange", {
      typeName: this.typeName,
      priorState: pack(prior.object),
      plannedState: pack(null),
      plannedPrivate: prior.private,
      config: pack(null),
    });
  }

  private toState({ id, outputs }: Resource): State {
    const object = toTerraform(this.shape, revealSecrets(outputs) as Properties, this.typeName);
    if ("id" in object) object.id ??= id;
    return { object, private: typeof outputs.__meta === "string" ? Buffer.from(outputs.__meta) : undefined };
  }

  private toResource(state: State): Resource {
    const outputs = toPulumi(this.shape, state.object ?? {});
    if (state.private?.length) outputs.__meta = Buffer.from(state.private).toString();
    // Pulumi needs an id even for a type that has none in Terraform.
    return { id: String(state.object?.id ?? this.typeName), outputs };
  }
}
