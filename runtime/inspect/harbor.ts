/** Harbor's adapter, which Python loads from PYTHONPATH as it starts. */
import { delimiter, join } from "node:path";
import { execa } from "execa";
import { InputError } from "../../core/errors.js";
import { PACKAGE_ROOT } from "../../core/package-root.js";

const ADAPTER = join(PACKAGE_ROOT, "inspect-plugin", "harbor-adapter");

/** For every command, since any script may start Harbor. The adapter does nothing until Harbor is imported. */
export function harborVariables(): Record<string, string> {
  const others = (process.env.PYTHONPATH ?? "").split(delimiter).filter((folder) => folder && folder !== ADAPTER);
  return { PYTHONPATH: [ADAPTER, ...others].join(delimiter) };
}

/** Asked to, the adapter names itself and ends the process before Harbor loads. */
export async function requireHarborAdapter(file: string): Promise<void> {
  const env = { ...harborVariables(), SANDFLEET_ADAPTER_CHECK: "1" };
  const { stdout } = await execa(file, ["--version"], { env, stdin: "ignore", reject: false });
  if (stdout === "sandfleet adapter") return;
  throw new InputError({
    message: `${file} does not load sandfleet's adapter from PYTHONPATH, so its trials would not be guarded`,
    fix: `Start it with its own Python and without -E, -I or -S: \`sandfleet run ENV --harness -- PYTHON ${file} run …\`.`,
  });
}
