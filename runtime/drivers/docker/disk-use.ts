/** How much a container has written, and whether its daemon can hold that to a limit by itself. */
import type Dockerode from "dockerode";
import { MIB } from "../../../core/quantities.js";
import type { DiskUse } from "../../contract/usage.js";
import { Collector } from "../../system/collector.js";
import { ArchiverUnsupported } from "../shared/archive.js";
import { type Reader, SOURCE, upperFolderOf } from "./changed-files.js";
import { unless } from "./daemon.js";
import { HELPER_IMAGE, startHelper } from "./helper-container.js";

const MEASURE_MS = 120_000;
/** A quota fails a write a little before the last block is used. */
const QUOTA_SLACK = 2 * MIB;

type Details = Dockerode.ContainerInspectInfo & { SizeRw?: number };

/** Only overlay2 on XFS with project quotas has a `size` that means what was written. Only trying shows whether they are on. */
export async function hasDiskQuota({ docker, labels }: Reader): Promise<boolean> {
  const { Driver, DriverStatus } = await docker.info();
  if (Driver !== "overlay2" || Object.fromEntries(DriverStatus ?? [])["Backing Filesystem"] !== "xfs") return false;
  const HostConfig = { StorageOpt: { size: "64m" } };
  try {
    const trial = await startHelper(docker, { Entrypoint: ["true"], Labels: labels, HostConfig });
    await trial.follow({ stdout: new Collector(0), stderr: new Collector(0) });
    return true;
  } catch {
    return false;
  }
}

/** The bytes in use under each mount. Unlike the daemon's own figure, this does not count the holes of a sparse file. */
async function blocksUnder(
  { docker, labels }: Reader,
  mounts: Omit<Dockerode.MountSettings, "Target">[],
): Promise<number[]> {
  const Mounts = mounts.map((mount, index) => ({ ...mount, Target: `${SOURCE}/${index}`, ReadOnly: true }));
  const helper = await startHelper(docker, {
    Entrypoint: ["du", "--summarize", "--block-size=1", ...Mounts.map(({ Target }) => Target)],
    Labels: labels,
    HostConfig: {
      Mounts,
      CapAdd: ["DAC_OVERRIDE"],
      SecurityOpt: ["no-new-privileges:true", "label=disable"],
      Memory: 512 * MIB,
    },
  });
  const stdout = new Collector(MIB);
  // It complains of each file that goes while it counts.
  await helper.follow({ stdout, stderr: new Collector(0), signal: AbortSignal.timeout(MEASURE_MS) });
  const sizes = [...stdout.text.matchAll(/^\d+/gm)].map(Number);
  if (sizes.length !== mounts.length) throw new Error(`\`du\` of ${HELPER_IMAGE} did not run to its end`);
  return sizes;
}

/** The container's own layer and the volumes that it may write. A container is started only where the daemon's figure will not do. */
export async function diskUseOf(reader: Reader, id: string, limitBytes: number): Promise<DiskUse> {
  const container = reader.docker.getContainer(id);
  // The daemon gives up at a path that is too deep, with an error or a size of -1.
  const sized: Details | undefined = await container.inspect({ size: true } as object).catch(unless(500));
  const details: Details = sized ?? (await container.inspect());
  const estimate = details.SizeRw !== undefined && details.SizeRw >= 0 ? details.SizeRw : undefined;
  const VolumeOptions = { NoCopy: true } as Dockerode.MountSettings["VolumeOptions"];
  const volumes = details.Mounts.filter(({ Type, RW }) => Type === "volume" && RW).map(
    ({ Name = "" }) => ({ Type: "volume", Source: Name, VolumeOptions }) as const,
  );
  const nearLimit = limitBytes - QUOTA_SLACK;
  if (volumes.length === 0 && estimate !== undefined && estimate < nearLimit) return { bytes: estimate, isFull: false };

  const upper = await upperFolderOf(reader, details).catch((error: unknown) => {
    if (!(error instanceof ArchiverUnsupported) || estimate === undefined) throw error;
  });
  const mounts = upper ? [{ Type: "bind", Source: upper } as const, ...volumes] : volumes;
  const measured = mounts.length > 0 ? await blocksUnder(reader, mounts) : [];
  const [layer = 0, ...ofVolumes] = upper ? measured : [estimate, ...measured];
  const hasQuota = details.HostConfig.StorageOpt?.size !== undefined;
  // What the quota lets through is within the limit, however the file system rounds it.
  const own = hasQuota ? Math.min(layer, nearLimit) : layer;
  return {
    bytes: ofVolumes.reduce((sum: number, bytes = 0) => sum + bytes, own),
    isFull: hasQuota && layer >= nearLimit,
  };
}
