import { createHash } from "node:crypto";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { z } from "zod";
import { BACKEND_NAMES } from "../backends/index.js";
import { composeEnvironment } from "../compose/environment.js";
import { parseSource, type SourceDocument, type Workspace } from "../document.js";
import { InputError, type Position } from "../errors.js";
import { parseBytes, parseDuration } from "../quantities.js";
import { credentialIn } from "../secrets.js";
import { defaultServiceOf, type Service } from "../service.js";
import { backendsFor, environmentFaults, keyFaults } from "./consistency.js";
import type { Environment, LoadedEnvironment } from "./environment.js";
import { partName } from "./fields.js";
import { loadDoor } from "./load-door.js";
import { environmentSchema, networksSchema, servicesSchema } from "./schema.js";
import { type Fault, problemOf, validate } from "./validate.js";

export const sandboxSchema = z.strictObject({
  services: servicesSchema,
  networks: networksSchema.optional(),
  defaultService: partName.optional(),
});

function refuse(faults: Iterable<Fault>, locate: SourceDocument["locate"]): void {
  const problems = [...faults].map((fault) => problemOf(fault, locate));
  if (problems.length > 0) throw new InputError(problems);
}

function settleService(service: Service, folder: string, home: string | undefined): Service {
  const absolute = (path: string): string => resolve(folder, home ? path.replace(/^~(?=\/|$)/, () => home) : path);
  const credentials = Object.entries(service.environment ?? {}).filter(([name, value]) =>
    credentialIn(`${name}=${value}`),
  );
  const secretVariables = [...new Set([...(service.secretVariables ?? []), ...credentials.map(([name]) => name)])];
  return {
    ...service,
    ...(service.build && { build: { ...service.build, context: absolute(service.build.context) } }),
    ...(service.volumes && {
      volumes: service.volumes.map((mount) =>
        mount.type === "bind" ? { ...mount, source: absolute(mount.source ?? "") } : mount,
      ),
    }),
    ...(secretVariables.length > 0 && { secretVariables }),
  };
}

/** Reads an environment file and the files that it names. Throws `InputError` with every problem of the first bad step. */
export function loadEnvironment(file: string, outside: Workspace): LoadedEnvironment {
  const hash = createHash("sha256");
  const workspace: Workspace = {
    variables: outside.variables,
    read(path) {
      const text = outside.read(path);
      if (text !== undefined) hash.update(`${text.length}:${text}`);
      return text;
    },
  };
  const beside = (path: string): string => (isAbsolute(path) ? path : join(dirname(file), path));
  const missing = (path: string, from: Position): never => {
    throw new InputError({
      ...from,
      message: `${path} does not exist`,
      fix: "Correct the path; it starts at this file.",
    });
  };

  const text = workspace.read(file);
  if (text === undefined) {
    throw new InputError({ file, message: "no such file", fix: "Check the path, or write one with `sandfleet init`." });
  }
  const document = parseSource(text, file);
  const written = validate(environmentSchema, document);
  refuse(keyFaults(written), document.locate);

  const backend = written.backend ?? backendsFor(written.profile)[0];
  const door = loadDoor(written, backend, {
    locate: document.locate,
    read(name, path) {
      const named = beside(name);
      return { file: named, text: workspace.read(named) ?? missing(named, document.locate(path)) };
    },
  });

  const composeFile = written.compose === undefined ? undefined : beside(written.compose);
  if (composeFile !== undefined && outside.read(composeFile) === undefined) {
    missing(composeFile, document.locate(["compose"]));
  }
  const compose = composeFile === undefined ? undefined : composeEnvironment(composeFile, workspace);
  const sandbox = compose ? validate(sandboxSchema, compose) : written;
  const services = Object.fromEntries(
    Object.entries(sandbox.services ?? {}).map(([name, service]) => [
      name,
      settleService(service, dirname(file), workspace.variables.HOME),
    ]),
  );

  const environment: Environment = {
    name: written.name,
    profile: written.profile,
    backend,
    ...door,
    mirrors: written.mirrors,
    tools: written.tools,
    ttlSeconds: parseDuration(written.ttl) ?? 0,
    count: written.count,
    services,
    networks: sandbox.networks ?? {},
    defaultService: written.defaultService ?? sandbox.defaultService ?? defaultServiceOf(services),
    compose: composeFile && resolve(composeFile),
    samples: written.samples,
    exceptions: written.exceptions,
    tripwires: written.tripwires,
    notify: written.notify,
    verifyEverySeconds: parseDuration(written.verify.every) ?? 0,
    snapshot: {
      paths: written.snapshot.paths,
      maxBytes: parseBytes(written.snapshot.maxSize) ?? 0,
      retainSeconds: parseDuration(written.snapshot.retain ?? ""),
    },
    settings: Object.fromEntries(BACKEND_NAMES.map((name) => [name, written[name]])),
    folder: resolve(dirname(file)),
  };
  const locate: SourceDocument["locate"] = (path) =>
    (compose && (path[0] === "services" || path[0] === "networks") ? compose : document).locate(path);
  refuse(environmentFaults(environment), locate);
  return { environment, file, hash: hash.digest("hex"), locate };
}
