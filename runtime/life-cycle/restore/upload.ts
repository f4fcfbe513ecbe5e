/** Where a snapshot is some paths of a running service, they are unpacked over those of a new one. */
import type { Readable } from "node:stream";
import type { Environment } from "../../../core/environment/environment.js";
import type { Run } from "../../runs/run.js";
import { progress } from "../../system/progress.js";
import { addEntry, packed } from "../../system/tar-streams.js";
import { pathInSandbox, type SavedService } from "../saved/saved-service.js";
import { contentsOf, warnOfPaths } from "./contents.js";
import type { Restoration } from "./index.js";

/** The saved folders themselves, such as /tmp, need not be the service's user's to change. */
function filesBelow(saved: SavedService, tops: string[]): Readable {
  return packed(async (pack) => {
    for await (const { path, header, content } of saved.entries()) {
      if (header.type === "directory" && tops.includes(path)) continue;
      await addEntry(pack, { ...header, name: path.slice(1), pax: undefined }, content);
    }
  });
}

export async function byUpload(services: SavedService[], { snapshot }: Environment): Promise<Restoration> {
  for (const saved of services) {
    await contentsOf(saved, snapshot.maxBytes);
    warnOfPaths(saved, "not in the snapshot", (await saved.state()).notSaved);
  }
  const tops = snapshot.paths.map(pathInSandbox);
  async function afterStart(run: Run): Promise<void> {
    progress.say(`Only ${tops.join(", ")} were saved. What was deleted from the image is back, and owners are lost.`);
    for (const saved of services)
      await run.driver.upload(await run.target({ service: saved.service }), "/", filesBelow(saved, tops));
  }
  return { afterStart };
}
