/** What a driver reports of a sandbox's traffic at N1. Every name in it was chosen by the sandbox, and is kept as it came. */

export interface EgressRequest {
  /** ISO 8601, by the clock of whatever saw it. */
  time: string;
  /** `connection` is one TLS connection or one HTTP request. */
  kind: "dns" | "connection";
  /** Empty if the request had none. For a packet that was dropped by its address, that address. */
  name: string;
  /** The connection gave no name, and this is the one that its client had just looked up. */
  isNameInferred?: boolean;
  port?: number;
  /** Of a request that the gateway could read. The path has no query, and is cut at 512 bytes. */
  method?: string;
  path?: string;
  /** The type of a DNS query, such as `A`. */
  queryType?: string;
  /**
   * `allowed`, or the check that failed: `not-listed`, `wrong-port`, `unresolved`, `private-address`, `no-name`,
   * `wrong-request`, `fronted`, `too-many`; or what went wrong after the checks: `unreachable`, `bad-certificate`, `handshake`.
   * A lookup that has none is judged against the environment's list.
   */
  verdict?: string;
  /** It was a probe's. Only a driver whose log loses the probes' own mark, the case of their names, says so. */
  probe?: true;
}

/** Where a probe sends something, and the name that it offers or looks up there. */
export interface ProbeAim {
  address: string;
  port: number;
  name?: string;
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
