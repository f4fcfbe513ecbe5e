// usage: main.js VERSION PACKAGE TERRAFORM_PROVIDER
import { serveProvider } from "../provider-server.js";
import { BridgedProvider } from "./bridged-provider.js";
import type { PackageTables } from "./package-tables.js";

const [version, name, binary] = process.argv.slice(2);
if (!version || !name || !binary) throw new Error("This plugin is started by the launcher that lab/run writes.");

const { tables }: { tables: PackageTables } = await import(`./packages/${name}.js`);
serveProvider(version, new BridgedProvider(tables, binary));
