import { open } from "../api/index.js";
import { type FormatOption, print } from "../output.js";

export default async function (
  id: string,
  options: FormatOption & { discard?: boolean; forget?: boolean; maxSize?: number },
): Promise<void> {
  const { discard, forget, maxSize: maxBytes } = options;
  const run = await open(id);
  print(options, await run.destroy({ discard, forget, maxBytes }), () => run.folder);
}
