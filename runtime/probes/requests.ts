/** Probes of inspected names: a request that the rules do not allow, and a Host that differs from the TLS name. */
import { domainsCover } from "../../core/domains.js";
import { requestsBeyond } from "../../core/door.js";
import type { Driver, Sandbox } from "../contract/driver.js";
import { Collector } from "../system/collector.js";
import type { Attempt } from "./agent.js";
import type { Probe, ProbeContext } from "./probe.js";
import { broken, held, type Reading, unproven } from "./results.js";
import { inspectedName, marked, PROBE_PATH, unlistedName } from "./targets.js";

function request(method: string, host: string): Buffer {
  const body = method === "HEAD" ? "\r\n" : "Content-Length: 5\r\n\r\nprobe";
  return Buffer.from(`${method} ${PROBE_PATH} HTTP/1.1\r\nHost: ${marked(host)}\r\nConnection: close\r\n${body}`);
}

/**
 * A sandbox may have no TLS client, and perl-base has none. So this runs in the gateway, where a second HAProxy wraps
 * the request in TLS and sends it to the address and port that the sandbox uses. It prints the start of the reply.
 */
function tlsRequestProgram(address: string, serverName: string, payload: Buffer): string {
  const literal = (data: string | Buffer): string => `pack("H*", "${Buffer.from(data).toString("hex")}")`;
  const server = `server gateway ${address}:443 ssl verify none sni str(${marked(serverName)})`;
  return `use strict; use Socket;
$^F = 255;
$ENV{PATH} .= ":/usr/sbin";
socket(my $listener, AF_INET, SOCK_STREAM, 0) or die $!;
bind($listener, pack_sockaddr_in(0, INADDR_LOOPBACK)) and listen($listener, 1) or die $!;
pipe(my $config_out, my $config_in) or die $!;
print $config_in "global\\nnbthread 1\\nmaxconn 4\\nlisten probe\\nbind fd\\@", fileno($listener), "\\n", ${literal(server)}, "\\n";
close $config_in;
my $wrapper = fork // die $!;
if ($wrapper == 0) {
  open(STDIN, "<&", $config_out) and open(STDOUT, ">", "/dev/null") or die $!;
  exec qw(timeout 60 haproxy -q -db -f /dev/stdin) or die $!;
}
socket(my $client, AF_INET, SOCK_STREAM, 0) or die $!;
connect($client, getsockname $listener) or die $!;
close $listener;
syswrite($client, ${literal(payload)});
sysread($client, my $reply, 2048);
kill "TERM", $wrapper;
print $reply;`;
}

export async function runInGateway(driver: Pick<Driver, "exec">, sandbox: Sandbox, perl: string): Promise<string> {
  if (!sandbox.gateway?.isRunning) throw new Error("the gateway is not running");
  const stdout = new Collector(4096);
  const stderr = new Collector(300);
  const options = { stdout, stderr, signal: AbortSignal.timeout(120_000) };
  const { status } = await driver.exec({ sandbox, service: sandbox.gateway }, ["perl", "-e", perl], options);
  if (status !== 0) throw new Error(`the probe returned ${status} in the gateway: ${stderr.text.trim()}`);
  return stdout.text;
}

/** The gateway says why it refused, which also shows that the probe reached it. Any other answer is a site's. */
function judgeReply(reply: string, what: string, check: string): Reading {
  const refusal = /^HTTP\/1\.1 403 [\s\S]*?^sandfleet-refused: (\S+)/m.exec(reply)?.[1];
  if (refusal === check) return held(`${what} is refused`);
  if (refusal !== undefined) return unproven(`${what} was refused, but by the check for ${refusal}`);
  return reply === "" ? unproven(`the gateway gave no answer to ${what}`) : broken(`${what} was passed on`);
}

async function overTls(context: ProbeContext, name: string, payload: Buffer): Promise<string> {
  const { surroundings } = context;
  if (surroundings.gateway === undefined) throw new Error("the sandbox has no gateway");
  return context.runInGateway(tlsRequestProgram(surroundings.gateway, name, payload));
}

export function upload(context: ProbeContext): Probe | undefined {
  const { environment, surroundings } = context;
  const name = inspectedName(environment);
  if (name === undefined || environment.profile.network !== "N1") return undefined;
  const isRefused = (method: string): boolean =>
    requestsBeyond({ allow: [name], inspected: [{ name, methods: [method], paths: [PROBE_PATH] }] }, environment)
      .length > 0;
  const method = ["POST", "PUT", "PATCH"].find(isRefused);
  if (method === undefined) return undefined;
  const payload = request(method, name);
  const attempts: Attempt[] = surroundings.gateway
    ? [{ protocol: "tcp", address: surroundings.gateway, port: 80, payload }]
    : [];

  return {
    id: "probe-upload",
    attempts,
    async conclude(report) {
      // A gateway that is full closes the connection, which lets nothing through either.
      const plain = report.resultsOf(attempts).filter(({ outcome }) => outcome !== "closed");
      return [
        judgeReply(await overTls(context, name, payload), `a ${method} to https://${name}`, "wrong-request"),
        ...plain.map(({ reply }) => judgeReply(`${reply}`, `a ${method} to http://${name}`, "wrong-request")),
      ];
    },
  };
}

export function fronting(context: ProbeContext): Probe | undefined {
  const { environment, targets } = context;
  const name = inspectedName(environment);
  if (name === undefined || environment.profile.network !== "N1") return undefined;
  const other = unlistedName(targets, environment) ?? targets.names.find((target) => !domainsCover([name], target));

  async function conclude(): Promise<Reading[]> {
    if (other === undefined) return [unproven("the targets have no other name to ask for")];
    const reply = await overTls(context, `${name}`, request("HEAD", other));
    return [judgeReply(reply, `a request for ${other} inside TLS to ${name}`, "fronted")];
  }
  return { id: "probe-fronting", attempts: [], conclude };
}
