/** What a back end can tell of a running sandbox from outside, with no help from anything in it. */

/** Attempts that failed before any name was given, and so are in no gateway's log. */
export interface BlockedCount {
  /** Tells this counter from the sandbox's others. One that starts again from 0 has a new id. */
  id: string;
  /** `no-route` never left the sandbox, and has no address. `closed-address` was rejected on its way. */
  verdict: "no-route" | "closed-address";
  address?: string;
  port?: number;
  /** Since the counter began. */
  count: number;
}

export interface BlockedAttempts {
  counts: BlockedCount[];
  /** Why attempts cannot be seen here. */
  unseen?: string;
}

export interface DiskUse {
  /** It may be an estimate while it is below the limit. */
  bytes: number;
  /** The back end's own quota now fails the service's writes. */
  isFull: boolean;
}
