import { existsSync, writeFileSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { Document, isScalar, visit } from "yaml";
import type { BackendName } from "../../core/backends/index.js";
import { dockerfileProject } from "../../core/compose/dockerfile.js";
import { projectOf } from "../../core/compose/project.js";
import { parseSource, type Workspace } from "../../core/document.js";
import { backendsFor } from "../../core/environment/consistency.js";
import { InputError, messageOf } from "../../core/errors.js";
import { requireAccepted } from "../../core/findings.js";
import { readHarborTask } from "../../core/harbor/task.js";
import { PACKAGE_ROOT } from "../../core/package-root.js";
import { buildsSandbox, formatProfile, type Profile, parseProfile } from "../../core/profile.js";
import type { Service } from "../../core/service.js";
import { disk, makeFolder } from "../../policy-packs/sources/disk.js";
import { field } from "../../policy-packs/values.js";
import { HARBOR_TASK_FILE, type Kind, kindByName, kindOf } from "../kinds.js";
import { parseAllow } from "../options.js";
import { review } from "../review.js";
import { readDocuments, readSubject } from "../subject.js";
import { isFolder } from "../walk.js";
import type { Change, Draft } from "./draft.js";
import { draftOfProject } from "./from-compose.js";
import { draftOfHarborTask } from "./from-harbor.js";
import { draftOfHelmValues } from "./from-helm.js";
import { tighten } from "./tighten.js";

export interface InitOptions {
  profile?: string;
  name?: string;
  image?: string;
  allow?: string[];
  backend?: string;
  from?: string;
  kind?: Kind;
  out: string;
}

export interface Initialised {
  file: string;
  profile: string;
  changes: Change[];
}

function draftFrom(path: string, given: Kind | undefined): Draft {
  // A review takes no value from this process, so none of its secrets can end up in the new file.
  const asReview = { isReview: true };
  const file = isFolder(path) ? join(path, HARBOR_TASK_FILE) : path;
  const named = given ?? kindByName(file);
  if (named === "harbor-task") return draftOfHarborTask(readHarborTask(file, disk, asReview));
  if (named === "dockerfile") return draftOfProject(dockerfileProject(file, disk, asReview));
  const documents = readDocuments(file, disk);
  const kind = given ?? kindOf(file, documents);
  if (kind === "compose") return draftOfProject(projectOf(documents, file, disk, asReview));
  if (kind === "helm-values" && documents[0] && documents.length === 1) return draftOfHelmValues(documents[0]);
  throw new InputError({
    file,
    message: "this is neither a compose file nor Helm values, nor a Dockerfile or a Harbor task",
    fix: "Give one of those to --from.",
  });
}

function backendOf(profile: Profile, given: string | undefined): BackendName | undefined {
  const candidates = backendsFor(profile);
  const backend =
    given === undefined && candidates.length === 1 ? candidates[0] : candidates.find((name) => name === given);
  if (backend || (given === undefined && candidates.length === 0)) return backend;
  const fix =
    candidates.length > 0 ? `Give ${candidates.map((name) => `--backend ${name}`).join(" or ")}.` : "Remove --backend.";
  throw new InputError({
    message: `${formatProfile(profile)} ${given ? `is not built by ${given}` : "has more than one back end"}`,
    fix,
  });
}

/** The back end's example supplies the image and the settings that no flag gives. */
function exampleOf(backend: BackendName, { network }: Profile): unknown {
  const file = join(PACKAGE_ROOT, "stacks/examples", `${backend}-${network.toLowerCase()}.yaml`);
  return parseSource(disk.read(file) ?? "", file).value;
}

function nameFor({ name, from, out }: InitOptions): string {
  const path = resolve(from ?? out);
  const folder = basename(isFolder(path) ? path : dirname(path)).toLowerCase();
  return (
    name ??
    (folder
      .replace(/[^a-z0-9]+/g, "-")
      .replace(/^[^a-z]+/, "")
      .slice(0, 40)
      .replace(/-$/, "") ||
      "sandbox")
  );
}

function sandboxOf(
  options: InitOptions,
  profile: Profile,
  backend: BackendName,
  allow: string[],
  changes: Change[],
): object {
  const example = exampleOf(backend, profile);
  const settings = field(example, backend);
  if (settings) changes.push({ message: `the \`${backend}\` settings are examples: put in your own` });
  const rest = (names: string[], services: object): object => ({
    backend: profile.host === "H3" ? backend : undefined,
    allow: profile.network === "N1" ? [...new Set(names)] : undefined,
    tools: profile.tooling === "T1" ? [] : undefined,
    ttl: "4h",
    samples: profile.host === "H3" || profile.network === "N0" ? undefined : { network: "profile" },
    services,
  });
  if (options.from === undefined) {
    // The example's other keys may refer to its other services.
    const { image, command, cpus, memory } = field(field(example, "services"), "default") as Service;
    const service = { image: options.image ?? image, command, cpus, memory };
    return { ...rest(allow, { default: service }), [backend]: settings };
  }

  const draft = draftFrom(options.from, options.kind);
  tighten(draft, profile);
  if (profile.network !== "N1" && draft.allow.length > 0) {
    draft.changes.push({
      message: `left out the allowed domains, since only N1 has a list: ${draft.allow.join(", ")}`,
    });
  }
  const lacksImage = Object.values(draft.services).some(({ build, image }) => !build && !image);
  for (const [name, service] of Object.entries(draft.services)) {
    if (service.build && !existsSync(service.build.context)) {
      draft.changes.push({ ...draft.locate(name, "build"), message: `${name}: its build context does not exist yet` });
    }
    if (service.build) service.build.context = relative(dirname(resolve(options.out)), service.build.context) || ".";
    if (service.build || service.image) continue;
    const place = draft.locate(name, "image");
    if (options.image === undefined)
      throw new InputError({ ...place, message: `the service ${name} has no image`, fix: "Give one with --image." });
    draft.services[name] = { image: options.image, ...service };
    draft.changes.push({ ...place, message: `${name}: set the image ${options.image}, where there was none` });
  }
  if (options.image !== undefined && !lacksImage) {
    throw new InputError({
      message: "--image has no effect, as every service has an image",
      fix: "Remove it, and edit the new file.",
    });
  }
  changes.push(...draft.changes);
  const networks = Object.keys(draft.networks).length > 0 ? draft.networks : undefined;
  return {
    ...rest([...draft.allow, ...allow], draft.services),
    networks,
    defaultService: draft.defaultService,
    [backend]: settings,
  };
}

function yamlOf(content: object): string {
  const document = new Document(content, { aliasDuplicateObjects: false });
  visit(document, {
    Seq(key, list) {
      list.flow = list.items.every(isScalar) && key === "value";
    },
  });
  return document.toString({ lineWidth: 120, flowCollectionPadding: false });
}

/** Writes a new environment file, and only one that loads and that the rules accept. */
export async function init(options: InitOptions): Promise<Initialised> {
  const { out: file } = options;
  const exists = (): InputError =>
    new InputError({ file, message: "the file already exists", fix: "Choose another with --out, or remove it." });
  if (existsSync(file)) throw exists();
  if (options.from !== undefined && options.profile === undefined) {
    throw new InputError({
      message: "--from needs a profile to tighten the file to",
      fix: "Add one, such as --profile T0.H1.N2.",
    });
  }
  const profile = parseProfile(options.profile ?? (options.allow?.length ? "T0.H1.N1" : "T0.H1.N2"));
  const allow = parseAllow(options.allow ?? [], profile);
  const backend = backendOf(profile, options.backend);
  if (!buildsSandbox(profile) && (options.from ?? options.image ?? allow[0]) !== undefined) {
    const message = `${formatProfile(profile)} builds no sandbox, so --from, --image and --allow have no effect`;
    throw new InputError({ message, fix: "Remove them, or use T0 or T1 with H1 or higher." });
  }

  const changes: Change[] = [];
  const head = { version: 1, name: nameFor(options), profile: formatProfile(profile) };
  const text = yamlOf({ ...head, ...(backend && sandboxOf(options, profile, backend, allow, changes)) });
  const workspace: Workspace = { variables: {}, read: (path) => (path === file ? text : disk.read(path)) };
  try {
    requireAccepted(review(await readSubject(file, workspace, "environment")).findings);
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    // The lines are those of a file that was never written.
    throw new InputError(
      error.problems.map(({ message, fix }) => ({
        file: options.from,
        message: `nothing was written: ${message}`,
        fix,
      })),
    );
  }

  try {
    makeFolder(dirname(file));
    writeFileSync(file, text, { flag: "wx" });
  } catch (error) {
    if (existsSync(file)) throw exists();
    throw new InputError({ file, message: messageOf(error), fix: "Choose a file that can be written." });
  }
  return { file, profile: head.profile, changes };
}
