/** The compose file that Inspect starts: the judged template, with what has been made for it on the daemon. */
import { type ComposeTemplate, UPLINK } from "../../../../components/docker/compose-template.js";
import { isRecord } from "../../../../policy-packs/values.js";
import type { Source } from "../../../../stacks/admission/docker/source.js";
import { FILE_IN_VOLUME } from "./copies.js";

const INSPECT_SETTINGS = "x-inspect_docker_sandbox";

export interface Prepared {
  /** Each service's image id. */
  images: Record<string, string>;
  /** The daemon's name for each volume that holds a copy. */
  copies: Record<string, string>;
  /** The same for the volumes of a gateway that opens TLS. */
  inspection: Record<string, string>;
  uplink: string;
  /** The start of the names of the sample's own networks. */
  sandbox: string;
}

function mapValues<From, To>(from: Record<string, From>, change: (value: From, key: string) => To): Record<string, To> {
  return Object.fromEntries(Object.entries(from).map(([key, value]) => [key, change(value, key)]));
}

/**
 * Inspect refuses an external volume, in case it is a bind in disguise. These are plain volumes that the run has made.
 * Where an exception has let a real bind in, Inspect's check stays on.
 */
function inspectSettings(
  { services }: ComposeTemplate,
  { extensions }: Source,
  externalVolumes: object,
): object | undefined {
  const hasBind = Object.values(services).some(({ volumes }) => volumes.some(({ type }) => type === "bind"));
  if (hasBind || Object.keys(externalVolumes).length === 0) return extensions;
  const written = extensions?.[INSPECT_SETTINGS];
  return { [INSPECT_SETTINGS]: { ...(isRecord(written) && written), unsafe_allow_writable_host_mounts: true } };
}

export function startedFile(template: ComposeTemplate, source: Source, prepared: Prepared): object {
  const { images, copies, inspection, uplink, sandbox } = prepared;
  const externalVolumes = mapValues({ ...copies, ...inspection }, (name) => ({ external: true, name }));
  const copyOptions = (volume: string): object | undefined => {
    if (!Object.hasOwn(copies, volume)) return undefined;
    return { nocopy: true, subpath: source.copies?.[volume]?.isFile ? FILE_IN_VOLUME : undefined };
  };
  return {
    ...template,
    ...inspectSettings(template, source, externalVolumes),
    services: mapValues(template.services, (service, key) => ({
      ...service,
      build: undefined,
      image: images[key],
      pull_policy: "never",
      volumes: service.volumes.map((mount) => ({ ...mount, volume: copyOptions(mount.source) })),
    })),
    networks: mapValues(template.networks, (_, key) => ({
      external: true,
      name: key === UPLINK ? uplink : `${sandbox}-${key}`,
    })),
    volumes: { ...template.volumes, ...externalVolumes },
  };
}
