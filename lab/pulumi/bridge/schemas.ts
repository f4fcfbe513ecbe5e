import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { deserialize, serialize } from "node:v8";
import type { PackageTables } from "./package-tables.js";
import type { TerraformClient } from "./terraform-client.js";
import type { Schemas } from "./terraform-messages.js";

function pick<Value>(all: Record<string, Value>, names: string[]): Record<string, Value> {
  return Object.fromEntries(Object.entries(all).filter(([name]) => names.includes(name)));
}

/** The schemas that the tables name. AWS's provider takes seconds to send all of its own, so a lab asks only once. */
export async function schemasOf(client: TerraformClient, binary: string, tables: PackageTables): Promise<Schemas> {
  const file = join(process.env.SANDFLEET_LAB_DIR ?? "/run", `${basename(binary)}.schemas`);
  if (existsSync(file)) return deserialize(readFileSync(file));

  const { provider, resourceSchemas, dataSourceSchemas } = await client.call("GetProviderSchema", {});
  const schemas: Schemas = {
    provider,
    resourceSchemas: pick(
      resourceSchemas,
      Object.values(tables.resources).map(({ terraform }) => terraform),
    ),
    dataSourceSchemas: pick(dataSourceSchemas, Object.values(tables.functions)),
  };
  writeFileSync(`${file}.${process.pid}`, serialize(schemas));
  renameSync(`${file}.${process.pid}`, file);
  return schemas;
}
