import type { SourceDocument, Workspace } from "../document.js";
import { InputError } from "../errors.js";

/**
 * A compose file as the `services`, `networks` and `defaultService` of an environment file, with absolute paths.
 * `locate` takes paths in that form and answers with the compose file's lines.
 */
export function composeEnvironment(file: string, _workspace: Workspace): SourceDocument {
  throw new InputError({ file, message: "this release cannot read compose files", fix: "Write `services`." });
}
