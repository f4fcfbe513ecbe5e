/** The volumes of a sample whose gateway opens TLS. They are made and filled before Compose starts it. */
import { KEYS_VOLUME } from "../../../../components/docker/gateway-spec.js";
import { fillInspectionVolumes, type InspectionVolumes } from "../../../../components/docker/inspection-volumes.js";
import { TRUST_VOLUME } from "../../../../components/docker/sandbox-plan.js";
import { LABELS } from "../../../../core/ownership.js";
import { GATEWAY_SERVICE } from "../../../../core/service.js";
import { type Daemon, unless } from "../daemon.js";

/** The daemon's name for each, by its key in the plan. */
export function inspectionVolumeNames(sandbox: string): Record<string, string> {
  return { [KEYS_VOLUME]: `${sandbox}-keys`, [TRUST_VOLUME]: `${sandbox}-trust` };
}

export function createInspectionVolumes(
  daemon: Daemon,
  sandbox: string,
  contents: Omit<InspectionVolumes, "keys" | "trust">,
): Promise<void> {
  const { [KEYS_VOLUME]: keys = "", [TRUST_VOLUME]: trust = "" } = inspectionVolumeNames(sandbox);
  const labels = { ...contents.labels, [LABELS.sandbox]: sandbox };
  return daemon.call(async (docker) => {
    await docker.createVolume({ Name: keys, Labels: { ...labels, [LABELS.service]: GATEWAY_SERVICE } });
    await docker.createVolume({ Name: trust, Labels: labels });
    await fillInspectionVolumes(docker, { ...contents, keys, trust });
  });
}

/** One that a container still holds is left to the run's last sweep. */
export function removeInspectionVolumes(daemon: Daemon, sandbox: string): Promise<unknown> {
  const names = Object.values(inspectionVolumeNames(sandbox));
  return daemon.call((docker) =>
    Promise.all(names.map((name) => docker.getVolume(name).remove().catch(unless(404, 409)))),
  );
}
