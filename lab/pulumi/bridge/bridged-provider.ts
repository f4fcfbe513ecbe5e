import type { Changes, Provider, Resource, Target } from "../provider.js";
import type { Properties } from "../values.js";
import { isAutoNamed, withAutoName } from "./auto-name.js";
import { parseSettings, toPulumi, toTerraform } from "./convert.js";
import { withDefaults } from "./defaults.js";
import { pack, unpack } from "./dynamic-value.js";
import type { PackageTables } from "./package-tables.js";
import { schemasOf } from "./schemas.js";
import { type ObjectShape, shapeOf } from "./shape.js";
import { TerraformClient } from "./terraform-client.js";
import type { Block, Schemas } from "./terraform-messages.js";
import { TerraformResource } from "./terraform-resource.js";

/** A Pulumi provider whose work is done by a Terraform provider. */
export class BridgedProvider implements Provider {
  private session?: { client: TerraformClient; schemas: Schemas; settings: Properties };
  private readonly shapes = new Map<Block, ObjectShape>();

  constructor(
    private readonly tables: PackageTables,
    private readonly binary: string,
  ) {}

  async configure(settings: Properties): Promise<void> {
    const client = await TerraformClient.start(this.binary);
    const schemas = await schemasOf(client, this.binary, this.tables);
    const shape = shapeOf(schemas.provider.block, "provider", this.tables);
    const config = pack(toTerraform(shape, parseSettings(shape, settings), "provider"));
    const { preparedConfig } = await client.call("ValidateProviderConfig", { config });
    await client.call("ConfigureProvider", {
      terraformVersion: "1.5.7",
      config: preparedConfig && unpack(preparedConfig) ? preparedConfig : config,
    });
    this.session = { client, schemas, settings: parseSettings(shape, settings) };
  }

  async check(target: Target, inputs: Properties, oldInputs: Properties, seed: Uint8Array): Promise<Properties> {
    const property = this.tables.resources[target.type]?.autoName;
    const named = property ? withAutoName(inputs, { property, logicalName: target.name, oldInputs, seed }) : inputs;
    const { typeName, shape } = this.lookUp(
      "resourceSchemas",
      target.type,
      this.tables.resources[target.type]?.terraform,
    );
    const attributes = shape.fields.map(({ pulumi }) => pulumi);
    const settings = this.session?.settings ?? {};
    const checked = withDefaults(
      named,
      this.tables.defaults?.({ terraform: typeName, attributes, inputs, settings }) ?? {},
    );
    await this.resource(target).validate(this.forTerraform(checked));
    return checked;
  }

  private forTerraform(inputs: Properties): Properties {
    return Object.fromEntries(Object.entries(inputs).filter(([key]) => !this.tables.computedInputs?.includes(key)));
  }

  async diff(target: Target, old: Resource, inputs: Properties): Promise<Changes> {
    const plan = await this.resource(target).plan(old, this.forTerraform(inputs));
    const replaces = plan.replaces.map((field) => field.pulumi);
    const name = this.tables.resources[target.type]?.autoName;
    const keepsItsName = name !== undefined && inputs[name] === old.outputs[name] && !isAutoNamed(inputs, name);
    return {
      changed: plan.changed.map((field) => field.pulumi),
      replaces,
      deleteBeforeReplace: replaces.length > 0 && keepsItsName,
    };
  }

  create(target: Target, inputs: Properties, preview: boolean): Promise<Resource> {
    return this.update(target, undefined, inputs, preview);
  }

  async update(target: Target, old: Resource | undefined, inputs: Properties, preview: boolean): Promise<Resource> {
    const resource = this.resource(target);
    const plan = await resource.plan(old, this.forTerraform(inputs));
    return preview ? resource.preview(plan) : resource.apply(plan);
  }

  read(target: Target, old: Resource): Promise<Resource | undefined> {
    return this.resource(target).read(old);
  }

  delete(target: Target, old: Resource): Promise<void> {
    return this.resource(target).delete(old);
  }

  async invoke(token: string, args: Properties): Promise<Properties> {
    const { client, typeName, shape } = this.lookUp("dataSourceSchemas", token, this.tables.functions[token]);
    const { state } = await client.call("ReadDataSource", {
      typeName,
      config: pack(toTerraform(shape, args, typeName)),
    });
    return toPulumi(shape, unpack(state) ?? {});
  }

  private resource({ type }: Target): TerraformResource {
    const { client, typeName, shape } = this.lookUp("resourceSchemas", type, this.tables.resources[type]?.terraform);
    return new TerraformResource(client, typeName, shape);
  }

  private lookUp(
    kind: "resourceSchemas" | "dataSourceSchemas",
    token: string,
    typeName: string | undefined,
  ): { client: TerraformClient; typeName: string; shape: ObjectShape } {
    if (!this.session) throw new Error("the provider is not configured");
    if (!typeName) throw new Error(`${token} is not in its package's table in lab/pulumi/bridge/packages`);
    const block = this.session.schemas[kind][typeName]?.block;
    if (!block) throw new Error(`${token} maps to ${typeName}, which the lab's Terraform provider lacks`);

    const shape = this.shapes.get(block) ?? shapeOf(block, typeName, this.tables);
    this.shapes.set(block, shape);
    return { client: this.session.client, typeName, shape };
  }
}
