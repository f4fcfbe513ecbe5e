/** What differs between a task's sandbox as it is written and as sandfleet builds it. */

export const ChangeKind = {
  /** An open network became the profile's, or a name or port leads nowhere. */
  Network: "network",
  /** The task asks for domains that the environment does not allow. */
  Domains: "domains",
  /** A capability was dropped or added, or setuid programs gain nothing. */
  Privileges: "privileges",
  /** A limit on CPUs, memory, swap or processes that the task does not state. */
  Limits: "limits",
  /** A read-only root, or a copy in place of a bind. */
  Files: "files",
  /** Another key was left out or replaced. */
  Setting: "setting",
} as const;
export type ChangeKind = (typeof ChangeKind)[keyof typeof ChangeKind];

export interface Change {
  kind: ChangeKind;
  /** Absent if the change is to the whole sandbox. */
  service?: string;
  /** The key of the task's file that it concerns, such as `cap_add` or `mem_limit`. */
  key: string;
  /** The capabilities, domains, ports or paths concerned, or a limit's new value. */
  values?: string[];
  /** For people, without the service's name or a full stop. @example "NET_RAW is dropped, so ping may fail" */
  message: string;
}

export function formatChange({ service, message }: Change): string {
  return service === undefined ? message : `${service}: ${message}`;
}
