/** On Docker each service gets an image of its own with the snapshot on top, so that its first process finds the files. */

import { randomBytes } from "node:crypto";
import { createWriteStream, rmSync } from "node:fs";
import { join, posix } from "node:path";
import { pipeline } from "node:stream/promises";
import { InputError } from "../../../core/errors.js";
import { TRUST_FOLDER } from "../../../core/inspection.js";
import type { Service } from "../../../core/service.js";
import type { SandboxDesign } from "../../contract/harness.js";
import type { RestoredImage } from "../../contract/snapshot.js";
import type { Run } from "../../runs/run.js";
import { privateFolder } from "../../system/home.js";
import { progress } from "../../system/progress.js";
import { addEntry, type Header, packed } from "../../system/tar-streams.js";
import { ImageGate } from "../images/judge.js";
import { pathInSandbox, type SavedService } from "../saved/saved-service.js";
import { contentsOf, warnOfPaths } from "./contents.js";
import type { Restoration } from "./index.js";

/** No snapshot has these, so their absence is no news. */
const IN_MEMORY = ["/dev", "/dev/shm"];

interface Plan extends RestoredImage {
  saved: SavedService;
  /** The archives that hold one copied file, with where that belongs. */
  copiedFiles: Map<string, string>;
}

async function topOf(saved: SavedService, archive: string): Promise<string | undefined> {
  for await (const { header } of saved.read(archive)) return pathInSandbox(header.name);
  return undefined;
}

/** What is below a deleted folder, or below a folder that is now a file, is gone with it. */
function topmostDeletions(deleted: string[], types: Map<string, Header["type"]>): string[] {
  const all = new Set(deleted.map(pathInSandbox));
  const isCovered = (path: string): boolean => {
    for (let above = posix.dirname(path); above !== "/"; above = posix.dirname(above))
      if (all.has(above) || (types.get(above) ?? "directory") !== "directory") return true;
    return false;
  };
  return [...all].filter((path) => path !== "/" && !types.has(path) && !isCovered(path));
}

async function planOf(saved: SavedService, design: SandboxDesign, mostBytes: number): Promise<Plan> {
  const { image: base = "", deleted, notSaved, mayHaveDeletedMore } = await saved.state();
  if (!/^sha256:[0-9a-f]{64}$/.test(base)) {
    const message = `the snapshot of ${saved.sandbox}/${saved.service} does not say which image it began as`;
    throw new InputError({ message, fix: "Read its files with `sandfleet cp`." });
  }
  const types = await contentsOf(saved, mostBytes);
  const paths = [...types.keys()];
  const lacking = notSaved.filter((path) => !IN_MEMORY.includes(path) && path !== TRUST_FOLDER);
  warnOfPaths(saved, "not in the snapshot", lacking);
  const whiteouts = paths.filter((path) => posix.basename(path).startsWith(".wh."));
  warnOfPaths(saved, "in an image, a file of such a name hides another and is itself lost", whiteouts);
  if (mayHaveDeletedMore) progress.say(`warning: ${saved.service}: some files that were deleted may be back`);

  const mounts = design.services[saved.service]?.volumes ?? [];
  const volumes = new Set(mounts.filter(({ type }) => type === "volume").map(({ target }) => pathInSandbox(target)));
  const copiedFiles = new Map<string, string>();
  const archives = saved.archivesOf("files.tar");
  for (const archive of saved.archivesOf("volume-")) {
    const top = await topOf(saved, archive);
    if (top === undefined) continue;
    if (design.copiedFiles?.[saved.service]?.map(pathInSandbox).includes(top)) {
      copiedFiles.set(archive, top);
    } else {
      volumes.add(top);
      archives.push(archive);
    }
  }
  return {
    saved,
    copiedFiles,
    name: `sandfleet-restored:${randomBytes(8).toString("hex")}`,
    base,
    archives: archives.map((archive) => join(saved.runFolder, archive)),
    folders: new Set(paths.filter((path) => types.get(path) === "directory")),
    deleted: topmostDeletions(deleted, types),
    volumes: [...volumes],
    files: [...copiedFiles.values()],
  };
}

/** The files that the snapshot holds elsewhere than under their own names. */
async function writeOtherFiles({ saved, copiedFiles }: Plan, file: string): Promise<void> {
  const tar = packed(async (pack) => {
    for await (const { header, content } of saved.tools()) await addEntry(pack, header, content);
    for (const [archive, path] of copiedFiles) {
      for await (const { header, content } of saved.read(archive))
        if (header.type === "file") await addEntry(pack, { ...header, name: path.slice(1), pax: undefined }, content);
    }
  });
  await pipeline(tar, createWriteStream(file, { mode: 0o600 }));
}

export async function intoImages(
  saved: SavedService[],
  design: SandboxDesign,
  mostBytes: number,
): Promise<Restoration> {
  const plans: Plan[] = [];
  for (const service of saved) plans.push(await planOf(service, design, mostBytes));
  const serviceOf = ({ saved: { service }, name }: Plan): [string, Service] => [
    service,
    { ...design.services[service], image: name, build: undefined, platform: undefined },
  ];

  async function makeImages(run: Run): Promise<void> {
    const gate = new ImageGate(run);
    const others = join(privateFolder(run.workFolder), "other-files.tar");
    for (const plan of plans) {
      await writeOtherFiles(plan, others);
      await run.driver.restoreImage?.({ ...plan, archives: [...plan.archives, others] });
      rmSync(others);
      await gate.require({ service: plan.saved.service, id: plan.base, isTasksOwn: design.isTasksOwn });
    }
  }
  return {
    services: Object.fromEntries(plans.map(serviceOf)),
    beforeCreation: (run) => progress.step("Making images of the snapshot", () => makeImages(run)),
  };
}
