import { planFile } from "../../review/plan.js";
import { print } from "../output.js";

export default async function (file: string, options: { platform?: boolean; out?: string }): Promise<void> {
  const preview = await planFile(file, options);
  if (options.out === undefined) print({ format: "json" }, preview, String);
}
