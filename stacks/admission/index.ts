/** The back ends on which a harness takes a sandbox's services from the task's own files. */
import type { BackendName } from "../../core/backends/index.js";
import type { Environment } from "../../core/environment/environment.js";
import type { Preview, TaskRequest } from "./task.js";

export interface TaskAdmission {
  /** The kinds of file, as `check` names them, that the back end's provider reads. */
  kinds: readonly string[];
  /** Throws `InputError` or `RejectedError` for a configuration that is refused before the rules see its sandbox. */
  preview(environment: Environment, request: TaskRequest, kind: string): Preview;
}

export const ADMISSIONS: Partial<Record<BackendName, () => Promise<TaskAdmission>>> = {
  docker: () => import("./docker/index.js"),
  kubernetes: () => import("./kubernetes/index.js"),
};
