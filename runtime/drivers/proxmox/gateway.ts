/** What reaches a gateway VM and its guests through the guest agent, and so is in no snippet, plan or state. */

import { gatewayKeys } from "../../../components/gateway/keys.js";
import { CONFIG_FOLDER, KEYS_FOLDER, keyFile } from "../../../components/gateway/paths.js";
import { SYSTEM_BUNDLES, trustFiles, trustVariables } from "../../../components/gateway/sandbox-trust.js";
import { KEYS_READY_PATH, SERVE_SCRIPT_PATH, servedFiles } from "../../../components/proxmox/gateway-user-data.js";
import { GUEST_PATHS } from "../../../core/backends/proxmox/guest.js";
import type { Door } from "../../../core/door.js";
import type { Environment } from "../../../core/environment/environment.js";
import { InfrastructureError } from "../../../core/errors.js";
import { inspectedNames, TRUST_FOLDER } from "../../../core/inspection.js";
import { MIB } from "../../../core/quantities.js";
import { shellWord } from "../../../core/shell.js";
import { readGateway } from "../../../policy-packs/rules/gateway/config.js";
import type { EgressLog } from "../../contract/egress.js";
import { Collector } from "../../system/collector.js";
import { parseGatewayLog } from "../shared/gateway-log.js";
import type { Guest } from "./agent.js";

const SETUP_FOLDER = "/run/sandfleet-setup";
const SETUP_LOG = "/var/log/sandfleet-setup.log";
const MOST_OUTPUT_BYTES = 32 * MIB;
/** A VM has one bundle, whatever its service is called. */
const BUNDLE = "guest";

/** Ports 53 and 443, as the kernel lists them. */
export const GATEWAY_LISTENS =
  "grep -q ':0035 00000000:0000 0A' /proc/net/tcp && grep -q ':01BB 00000000:0000 0A' /proc/net/tcp";

async function outputOf(guest: Guest, script: string): Promise<Collector> {
  const stdout = new Collector(MOST_OUTPUT_BYTES);
  const stderr = new Collector(300);
  const status = await guest.run(`set -e\n${script}`, { stdout, stderr });
  if (status === 0) return stdout;
  throw new InfrastructureError({
    message: `a VM could not be set up for its gateway (status ${status}): ${stderr.text.trim()}`,
    fix: `See ${GUEST_PATHS.gatewayLog} in the gateway.`,
  });
}

function writeCommands(folder: string, files: Record<string, string>): string[] {
  const write = ([name, text]: [string, string]): string => `printf %s ${shellWord(text)} >${folder}/${name}`;
  return [`mkdir -p ${folder}`, ...Object.entries(files).map(write)];
}

export async function installKeys(gateway: Guest, environment: Environment): Promise<void> {
  if (inspectedNames(environment).length === 0) return;
  const keys = await gatewayKeys(environment, environment.services);
  const script = [
    "umask 077",
    ...writeCommands(KEYS_FOLDER, keys),
    `chown -R 65534 ${KEYS_FOLDER}`,
    `: >${KEYS_READY_PATH}`,
  ];
  await outputOf(gateway, script.join("\n"));
}

/** A harness's own commands get no variables, so the system's store and the clients' settings have the authority too. */
function systemWideTrust(authority: string): string {
  const bundle = `${TRUST_FOLDER}/${BUNDLE}.pem`;
  return `authority=${shellWord(authority)}
for store in /usr/local/share/ca-certificates /etc/pki/ca-trust/source/anchors; do
  [ ! -d $store ] || printf %s "$authority" >$store/sandfleet.crt
done
mkdir -p /etc/ssl/certs /etc/xdg/pip /etc/uv /usr/local/etc /usr/etc
: >>${SYSTEM_BUNDLES[0]}
for bundle in ${SYSTEM_BUNDLES.join(" ")}; do [ ! -f $bundle ] || printf '\\n%s' "$authority" >>$bundle; done
[ -e /etc/xdg/pip/pip.conf ] || printf '[global]\\ncert = ${bundle}\\n' >/etc/xdg/pip/pip.conf
[ -e /etc/uv/uv.toml ] || echo 'native-tls = true' >/etc/uv/uv.toml
for settings in /etc/npmrc /usr/etc/npmrc /usr/local/etc/npmrc; do printf '\\ncafile=${bundle}\\n' >>$settings; done`;
}

export async function installTrust(
  guest: Guest,
  gateway: Guest,
  environment: Environment,
  service: string,
): Promise<void> {
  if (inspectedNames(environment).length === 0) return;
  const authority = await gateway.step(`sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' ${keyFile("authority")}`);
  const read = async (path: string): Promise<string | undefined> => {
    const encoded = await guest.step(
      `[ ! -f ${shellWord(path)} ] || head -c ${2 * MIB} ${shellWord(path)} | base64 -w0`,
    );
    return `${Buffer.from(encoded, "base64")}` || undefined;
  };
  const own = { variables: environment.services[service]?.environment ?? {}, read };
  const exports = Object.entries(trustVariables(BUNDLE)).map(([name, path]) => `export ${name}=${path}\n`);
  const script = [
    "umask 022",
    ...writeCommands(TRUST_FOLDER, await trustFiles(BUNDLE, authority, own)),
    `mkdir -p ${CONFIG_FOLDER}`,
    `printf %s ${shellWord(exports.join(""))} >>${GUEST_PATHS.environment}`,
    systemWideTrust(authority),
  ];
  await outputOf(guest, script.join("\n"));
}

function serveCommands(folder: string, log: string): string[] {
  return [
    `setsid --wait sh ${SERVE_SCRIPT_PATH} ${folder} ${log} </dev/null >/dev/null 2>&1`,
    `for _ in $(seq 1200); do ${GATEWAY_LISTENS} && exit; sleep 0.1; done`,
    "exit 1",
  ];
}

/** The wider configuration is only in memory, and after a reboot the gateway serves nothing. */
export async function openSetupDoor(gateway: Guest, { mirrors }: Environment, door: Door): Promise<void> {
  const haproxy = (await outputOf(gateway, `cat ${CONFIG_FOLDER}/haproxy.cfg`)).text;
  const standing = readGateway({ haproxy });
  if (!standing)
    throw new InfrastructureError({ message: "the gateway's configuration has changed", fix: "Start a new run." });
  const files = servedFiles({ ...door, mirrors, address: `${standing.addresses[0]}`, closed: standing.closed });
  const script = ["umask 022", ...writeCommands(SETUP_FOLDER, files), ...serveCommands(SETUP_FOLDER, SETUP_LOG)];
  await outputOf(gateway, script.join("\n"));
}

export async function closeSetupDoor(gateway: Guest): Promise<Omit<EgressLog, "cursor">> {
  const restore = [`[ -d ${SETUP_FOLDER} ] || exit 0`, ...serveCommands(CONFIG_FOLDER, GUEST_PATHS.gatewayLog)];
  await outputOf(gateway, restore.join("\n"));
  const log = await outputOf(gateway, `[ ! -f ${SETUP_LOG} ] || cat ${SETUP_LOG}\nrm -rf ${SETUP_FOLDER} ${SETUP_LOG}`);
  const gaps = log.isCut ? ["setup made more requests than are kept"] : [];
  return { requests: parseGatewayLog(log.text.split("\n")), gaps };
}
