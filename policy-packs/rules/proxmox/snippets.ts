/** Which file of the stack a VM's cloud-init data comes from. */
import type { Graph, Resource } from "../../graph.js";
import { field, flag, isUnset, text } from "../../values.js";
import { DOWNLOADS, FILE } from "./types.js";

/** A file with no name of its own takes the end of its path or URL. */
function mayBeNamed({ props }: Resource, name: string): boolean {
  const { sourceRaw, sourceFile, fileName, url } = props;
  const names = [field(sourceRaw, "fileName"), field(sourceFile, "fileName"), field(sourceFile, "path"), fileName, url];
  const given = names.map(text).find((candidate) => candidate !== undefined);
  return typeof given !== "string" || /[?#%]/.test(given) || given.split(/[/\\]/).includes(name);
}

/** The one file whose text a volume id such as `local:snippets/a.yaml` surely has, whichever provider writes last. */
export function snippetAt(graph: Graph, vm: Resource, volume: unknown): Resource | undefined {
  if (typeof volume !== "string") return undefined;
  const name = volume.slice(volume.lastIndexOf("/") + 1);
  const snippets = graph
    .ofType(FILE, ...DOWNLOADS)
    .filter(({ props }) => !["iso", "import"].includes(props.contentType as string));
  const [file, rival] = snippets.filter((candidate) => mayBeNamed(candidate, name));
  if (!file || rival) return undefined;

  const { nodeName, datastoreId, contentType, sourceRaw, sourceFile, overwrite } = file.props;
  const isOnItsNode = file.provider === vm.provider && nodeName === vm.props.nodeName;
  const isThere = volume === `${String(datastoreId)}:snippets/${String(field(sourceRaw, "fileName"))}`;
  const isSnippet = (text(contentType) ?? "snippets") === "snippets";
  const isWrittenWhole = (flag(overwrite) ?? true) === true && isUnset(field(sourceRaw, "resize"));
  return isOnItsNode && isThere && isSnippet && isWrittenWhole && isUnset(sourceFile) ? file : undefined;
}
