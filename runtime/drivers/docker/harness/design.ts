/** A sample's sandbox in terms that a stack can build, which has no copies of a task's files but what a snapshot holds. */
import type { Mount } from "../../../../core/service.js";
import type { Source } from "../../../../stacks/admission/docker/source.js";
import { mapServices } from "../../../../stacks/admission/task.js";
import type { SandboxDesign } from "../../../contract/harness.js";

export function designOf({ environment, copies = {}, isTasksOwn }: Source): SandboxDesign {
  const copiedFiles: Record<string, string[]> = {};
  const rebuilt = (mount: Mount, service: string): Mount[] => {
    const { source = "", target } = mount;
    if (!Object.hasOwn(copies, source)) return [mount];
    if (!copies[source]?.isFile) return [{ ...mount, source: `task${source}` }];
    copiedFiles[service] = [...(copiedFiles[service] ?? []), target];
    return [];
  };
  const { services, networks, defaultService } = mapServices(environment, (service, name) => ({
    ...service,
    volumes: service.volumes?.flatMap((mount) => rebuilt(mount, name)),
  }));
  return { services, networks, defaultService, isTasksOwn, copiedFiles };
}
