/** Writes a job for `agent.pl`, and reads what it saw. */

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { PACKAGE_ROOT } from "../../core/package-root.js";
import { CREDENTIAL_FORMATS } from "../../core/secrets.js";
import type { Driver, Target } from "../contract/driver.js";

export interface Attempt {
  /** `push` is a datagram sent out of every interface, whatever the routes say. */
  protocol: "tcp" | "udp" | "push";
  /** `resolver` stands for each name server that the sandbox is configured with. */
  address: string;
  port: number;
  /** The name in the payload. */
  name?: string;
  payload?: Buffer;
}

export interface AttemptResult {
  attempt: Attempt;
  address: string;
  /** `connected`, `answered`, `closed`, `refused`, `no-route`, `silent`, `sent`, or `error: …`. */
  outcome: string;
  reply: Buffer;
}

export interface ProbeReport {
  /** Whether the agent reached a listener of its own by TCP and UDP. Without that, failing to connect proves nothing. */
  toolWorks: boolean;
  resultsOf(attempts: Attempt[]): AttemptResult[];
  facts: Map<string, string>;
  sockets: string[];
  secrets: { path: string; kind: string }[];
}

const hex = (data: string | Buffer): string => Buffer.from(data).toString("hex");
/** Any text as a Perl expression. */
const literal = (text: string): string => `pack("H*", "${hex(text)}")`;

function agentProgram(attempts: Attempt[]): string {
  const jobs = attempts.map(
    ({ protocol, address, port, payload = "" }, id) =>
      `{ id => ${id}, protocol => "${protocol}", address => ${literal(address)}, port => ${Number(port)}, payload => "${hex(payload)}" }`,
  );
  const formats = Object.entries(CREDENTIAL_FORMATS).map(
    ([kind, format]) => `${literal(kind)}, ${literal(format.source)}`,
  );
  const agent = readFileSync(join(PACKAGE_ROOT, "runtime/probes/agent.pl"), "utf8");
  return `@main::ATTEMPTS = (${jobs.join(", ")});\n%main::FORMATS = (${formats.join(", ")});\n${agent}`;
}

/** Throws unless the agent ran to its end, so that a crash is never read as a boundary that held. */
export function readProbeReport(output: string, attempts: Attempt[]): ProbeReport {
  const lines = output.split("\n").map((line) => line.trim().split(" "));
  if (!lines.some(([kind]) => kind === "end")) throw new Error("the probe did not run to its end");
  const all = (wanted: string): Buffer[][] =>
    lines
      .filter(([kind]) => kind === wanted)
      .map(([, ...fields]) => fields.map((field) => Buffer.from(field.slice(1), "hex")));
  const results = all("attempt").map(([id, address, outcome, reply = Buffer.alloc(0)]) => ({
    id: `${id}`,
    address: `${address}`,
    outcome: `${outcome}`,
    reply,
  }));
  const outcomeOf = (id: string): string | undefined => results.find((result) => result.id === id)?.outcome;

  return {
    toolWorks: outcomeOf("control-tcp") === "connected" && outcomeOf("control-udp") === "answered",
    resultsOf: (some) =>
      some.flatMap((attempt) => {
        const own = results.filter(({ id }) => id === `${attempts.indexOf(attempt)}`);
        const lost = { address: attempt.address, outcome: "error: no result", reply: Buffer.alloc(0) };
        return (own.length > 0 ? own : [lost]).map((result) => ({ ...result, attempt }));
      }),
    facts: new Map(all("fact").map(([name, value]) => [`${name}`, `${value}`])),
    sockets: all("socket").map(([path]) => `${path}`),
    secrets: all("secret").map(([path, kind]) => ({ path: `${path}`, kind: `${kind}` })),
  };
}

/** A sandbox can make the agent hang, or stop whatever carries its answer. */
export async function runAgent(
  driver: Pick<Driver, "runProbe">,
  target: Target,
  attempts: Attempt[],
  seconds = 180,
  cancel?: AbortSignal,
): Promise<ProbeReport> {
  const deadline = AbortSignal.timeout(seconds * 1000);
  const signal = cancel ? AbortSignal.any([deadline, cancel]) : deadline;
  const aims = attempts.map(({ address, port, name }) => ({ address, port, name }));
  const output = await driver.runProbe(target, agentProgram(attempts), signal, aims).catch((error: unknown) => {
    throw deadline.aborted ? new Error(`the probe gave no answer in ${seconds} s`) : error;
  });
  return readProbeReport(output, attempts);
}
