import pluralize from "pluralize";
import type { Naming } from "./package-tables.js";
import { type Attribute, type Block, Nesting } from "./terraform-messages.js";

/** A Terraform type, with the Pulumi name of each field in it. */
export type Shape =
  { kind: "string" | "number" | "bool" | "dynamic" } | { kind: "list" | "set" | "map"; element: Shape } | ObjectShape;

export interface ObjectShape {
  kind: "object";
  fields: Field[];
}

export interface Field {
  terraform: string;
  pulumi: string;
  shape: Shape;
  /** An unset block is empty, where an unset attribute is null. */
  emptyWhenUnset: boolean;
  /** A list or set in Terraform, and its only element in Pulumi. */
  single: boolean;
  jsonString: boolean;
  computed: boolean;
  sensitive: boolean;
}

type TypeJson =
  | "string"
  | "number"
  | "bool"
  | "dynamic"
  | ["list" | "set" | "map", TypeJson]
  | ["object", Record<string, TypeJson>]
  | ["tuple", TypeJson[]];

type Member = Pick<Field, "terraform" | "shape"> & Partial<Field>;

/** `path` is the Terraform name of the block, as the tables in `naming` spell it. */
export function shapeOf(block: Block, path: string, naming: Naming): ObjectShape {
  const blocks = block.blockTypes.map(
    ({ typeName, block, nesting, maxItems }): Member => ({
      terraform: typeName,
      shape: nest(shapeOf(block, `${path}.${typeName}`, naming), nesting),
      emptyWhenUnset: nesting !== Nesting.single,
      single: maxItems === 1,
    }),
  );
  const attributes = block.attributes.map(
    (attribute): Member => ({
      terraform: attribute.name,
      shape: attributeShape(attribute, `${path}.${attribute.name}`, naming),
      computed: attribute.computed,
      sensitive: attribute.sensitive,
    }),
  );
  return objectShape([...attributes, ...blocks], path, naming);
}

function attributeShape({ type, nestedType }: Attribute, path: string, naming: Naming): Shape {
  if (!nestedType) return typeShape(JSON.parse(new TextDecoder().decode(type)), path, naming);
  return nest(shapeOf({ attributes: nestedType.attributes, blockTypes: [] }, path, naming), nestedType.nesting);
}

function typeShape(type: TypeJson, path: string, naming: Naming): Shape {
  if (typeof type === "string") return { kind: type };
  if (type[0] === "tuple") return { kind: "dynamic" };
  if (type[0] !== "object") return { kind: type[0], element: typeShape(type[1], path, naming) };
  const members = Object.entries(type[1]).map(
    ([terraform, member]): Member => ({ terraform, shape: typeShape(member, `${path}.${terraform}`, naming) }),
  );
  return objectShape(members, path, naming);
}

function nest(element: ObjectShape, nesting: number): Shape {
  const kind = (["list", "set", "map"] as const).find((name) => Nesting[name] === nesting);
  return kind ? { kind, element } : element;
}

function objectShape(members: Member[], path: string, naming: Naming): ObjectShape {
  const taken = new Set(members.map(({ terraform }) => terraform));
  const fields = members.map(({ terraform, shape, ...flags }): Field => {
    const listedIn = (list: string[] = []): boolean =>
      list.includes(`${path}.${terraform}`) || list.includes(terraform);
    const sequence = shape.kind === "list" || shape.kind === "set";
    const single = sequence && (flags.single || listedIn(naming.singles));
    const plural = sequence && !single ? terraform.replace(/[^_]+$/, (word) => pluralize(word)) : terraform;
    const usual = camelCase(taken.has(plural) ? terraform : plural);
    return {
      terraform,
      pulumi: naming.names?.[`${path}.${terraform}`] ?? naming.names?.[terraform] ?? usual,
      shape,
      emptyWhenUnset: flags.emptyWhenUnset ?? false,
      single,
      jsonString: shape.kind === "string" && listedIn(naming.jsonStrings),
      computed: flags.computed ?? false,
      sensitive: flags.sensitive ?? false,
    };
  });
  return { kind: "object", fields };
}

function camelCase(name: string): string {
  return name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
}
