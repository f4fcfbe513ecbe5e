/** What a driver reports of a sandbox's traffic at N1. Every name in it was chosen by the sandbox, and is kept as it came. */

export interface EgressRequest {
  /** ISO 8601, by the clock of whatever saw it. */
  time: string;
  /** `connection` is one TLS connection or one HTTP request. */
  kind: "dns" | "connection";
  /** Empty if the request had none. */
  name: string;
  port?: number;
  /** The type of a DNS query, such as `A`. */
  queryType?: string;
  /**
   * `allowed`, or the check that failed: `not-listed`, `wrong-port`, `unresolved`, `private-address`, `no-name`.
   * A lookup that has none is judged against the environment's list.
   */
  verdict?: string;
}

/** One read of a sandbox's log. */
export interface EgressLog {
  /** Those that no earlier read returned. */
  requests: EgressRequest[];
  /** Why requests since the earlier read may be missing for good, as when a buffer has overflowed. */
  gaps: string[];
  /** Where the next read starts. It is stored, and may be given to the driver of another process. */
  cursor: string;
}
