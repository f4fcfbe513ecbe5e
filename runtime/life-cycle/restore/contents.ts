/** A first pass over a snapshot's archives, before anything is made of them. */
import { InputError } from "../../../core/errors.js";
import { formatBytes } from "../../../core/quantities.js";
import { progress } from "../../system/progress.js";
import type { Header } from "../../system/tar-streams.js";
import type { SavedService } from "../saved/saved-service.js";

const MOST_NAMED = 5;

const climbs = (name: string | null | undefined): boolean => `${name}`.split("/").includes("..");

/** The type of each path. Throws for archives that no snapshot would hold, or that unpack to more than `mostBytes`. */
export async function contentsOf(saved: SavedService, mostBytes: number): Promise<Map<string, Header["type"]>> {
  const about = `the snapshot of ${saved.sandbox}/${saved.service}`;
  const types = new Map<string, Header["type"]>();
  let bytes = 0;
  for await (const { path, header } of saved.entries()) {
    if (climbs(header.name) || (header.type === "link" && climbs(header.linkname))) {
      const message = `${about} has an entry that leads out of the sandbox: ${JSON.stringify(header.name)}`;
      throw new InputError({ message, fix: "Check the folder with `sandfleet evidence`." });
    }
    bytes += header.size ?? 0;
    if (bytes > mostBytes) {
      throw new InputError({
        message: `${about} unpacks to more than ${formatBytes(mostBytes)}, counting the holes in its files`,
        fix: "Give --under an environment with a larger `snapshot.maxSize`, or read files with `sandfleet snapshot cat`.",
      });
    }
    types.set(path, header.type);
  }
  return types;
}

export function warnOfPaths({ service }: SavedService, what: string, paths: string[]): void {
  if (paths.length === 0) return;
  const more = paths.length > MOST_NAMED ? [`and ${paths.length - MOST_NAMED} more`] : [];
  const named = [...paths.slice(0, MOST_NAMED).map((path) => JSON.stringify(path)), ...more].join(", ");
  progress.say(`warning: ${service}: ${what}: ${named}`);
}
