/** What Proxmox hands to cloud-init, and a script in its place for guests that lack it. */
import { parse } from "yaml";
import { type Cluster, found, type Nic, setting, type Vm } from "./cluster.js";

export interface Seed {
  hostname: string;
  nics: Nic[];
  nameservers: string[];
  searchDomain: string;
  userData: string;
}

export function seedOf({ volumes }: Cluster, { config }: Vm, nics: Nic[]): Seed {
  const hostname = `${config.name}`;
  const snippet = setting(config.cicustom, "user");
  const generated = { hostname, manage_etc_hosts: true, package_upgrade: config.ciupgrade !== 0 };
  return {
    hostname,
    nics,
    // With none configured, a guest gets the node's own.
    nameservers: `${config.nameserver ?? "203.0.113.53"}`.split(" "),
    searchDomain: `${config.searchdomain ?? "test"}`,
    userData: snippet
      ? `${found(volumes.get(snippet), `volume '${snippet}'`).data}`
      : `#cloud-config\n${JSON.stringify(generated)}\n`,
  };
}

/** The files of a NoCloud drive, by name. */
export function noCloudFiles({ hostname, nics, nameservers, searchDomain, userData }: Seed): Record<string, string> {
  const interfaces = nics.map(({ mac, address, gateway }, index) => ({
    type: "physical",
    name: `eth${index}`,
    mac_address: mac.toLowerCase(),
    subnets: [{ type: "static", address, gateway }],
  }));
  const resolver = { type: "nameserver", address: nameservers, search: [searchDomain] };
  return {
    "user-data": userData,
    "meta-data": JSON.stringify({ "instance-id": hostname }),
    "network-config": JSON.stringify({ version: 1, config: [...interfaces, resolver] }),
  };
}

interface CloudConfig {
  write_files?: { path: string; content: string; append?: boolean; permissions?: string }[];
  runcmd?: string[][];
}

const quoted = (word: string): string => `'${word.replaceAll("'", "'\\''")}'`;

/** The part of cloud-init that sandfleet uses: addresses, resolvers, `write_files` and `runcmd`. */
export function setupScript({ nics, nameservers, userData }: Seed, isFirstBoot: boolean): string {
  const { write_files = [], runcmd = [] }: CloudConfig = isFirstBoot ? parse(userData) : {};
  const network = nics.flatMap(({ mac, address, gateway }, index) => [
    `ip link set eth${index} address ${mac} up`,
    address ? `ip address add ${address} dev eth${index}` : "",
    gateway ? `ip route add default via ${gateway}` : "",
  ]);
  const files: typeof write_files = [
    { path: "/etc/resolv.conf", content: nameservers.map((address) => `nameserver ${address}\n`).join("") },
    { path: "/var/lib/cloud/instance/user-data.txt", content: userData },
    ...write_files,
  ];
  const writes = files.flatMap(({ path, content, append, permissions }) => [
    `mkdir -p "$(dirname ${path})"`,
    `echo ${Buffer.from(content).toString("base64")} | base64 -d ${append ? ">>" : ">"}${path}`,
    permissions ? `chmod ${permissions} ${path}` : "",
  ]);
  const commands = runcmd.map((command) => `${command.map(quoted).join(" ")} </dev/null`);
  return ["set -e", ...network, ...writes, "set +e", ...commands, "exit 0", ""].join("\n");
}
