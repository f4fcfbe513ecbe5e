/** A VM as a container, and a vnet as a Docker network. No firewall rule is enforced. */
import { PassThrough } from "node:stream";
import { finished } from "node:stream/promises";
import Dockerode from "dockerode";
import { parse } from "yaml";
import { type Cluster, found, setting, type Vm } from "./cluster.js";

const docker = new Dockerode();
const networks = new Map<string, Promise<unknown>>();

export interface Finished {
  exitcode: number;
  stdout: Buffer;
  stderr: Buffer;
}

export async function runIn({ container }: Vm, command: string[], input = ""): Promise<Finished> {
  const exec = await docker
    .getContainer(`${container}`)
    .exec({ Cmd: command, AttachStdin: true, AttachStdout: true, AttachStderr: true });
  const stream = await exec.start({ hijack: true, stdin: true });
  const [stdout, stderr]: [Buffer[], Buffer[]] = [[], []];
  const into = (chunks: Buffer[]): PassThrough => new PassThrough().on("data", (chunk) => chunks.push(chunk));
  docker.modem.demuxStream(stream, into(stdout), into(stderr));
  stream.end(input);
  await finished(stream).catch(() => {});
  for (;;) {
    const { Running, ExitCode } = await exec.inspect();
    if (!Running) return { exitcode: ExitCode ?? 1, stdout: Buffer.concat(stdout), stderr: Buffer.concat(stderr) };
  }
}

function ensureNetwork({ running }: Cluster, bridge: string): Promise<unknown> {
  found(running.vnets[bridge], `bridge '${bridge}'`);
  const subnet = found(
    Object.values(running.subnets).find(({ vnet }) => vnet === bridge),
    `a subnet of ${bridge}`,
  );
  const made =
    networks.get(bridge) ??
    docker.createNetwork({
      Name: `pve-${bridge}`,
      Internal: !subnet.snat,
      Options: subnet.gateway ? {} : { "com.docker.network.bridge.inhibit_ipv4": "true" },
      IPAM: { Driver: "default", Config: [{ Subnet: `${subnet.cidr}` }] },
    });
  networks.set(bridge, made);
  return made;
}

export async function removeNetwork(bridge: string): Promise<void> {
  if (networks.delete(bridge)) await docker.getNetwork(`pve-${bridge}`).remove();
}

async function create(cluster: Cluster, vm: Vm): Promise<void> {
  const { config } = vm;
  const nics = Object.keys(config)
    .filter((key) => /^net\d+$/.test(key))
    .map((key) => ({
      bridge: `${setting(config[key], "bridge")}`,
      endpoint: { IPAMConfig: { IPv4Address: setting(config[key.replace("net", "ipconfig")], "ip")?.split("/")[0] } },
    }));
  await Promise.all(nics.map(({ bridge }) => ensureNetwork(cluster, bridge)));
  const container = await docker.createContainer({
    Image: vm.image,
    Cmd: ["sleep", "infinity"],
    Hostname: `${config.name}`,
    HostConfig: {
      Init: true,
      NetworkMode: nics[0] ? `pve-${nics[0].bridge}` : "none",
      Sysctls: { "net.ipv4.ip_forward": "0", "net.ipv6.conf.all.disable_ipv6": "1" },
    },
    NetworkingConfig: {
      EndpointsConfig: Object.fromEntries(nics.map(({ bridge, endpoint }) => [`pve-${bridge}`, endpoint])),
    },
  });
  vm.container = container.id;
}

interface CloudConfig {
  write_files?: { path: string; content: string; append?: boolean }[];
  runcmd?: string[][];
}

/** The part of cloud-init that sandfleet uses: resolvers, `write_files` and `runcmd`. */
async function cloudInit(cluster: Cluster, vm: Vm, isFirstBoot: boolean): Promise<void> {
  const volume = setting(vm.config.cicustom, "user");
  const data = volume && isFirstBoot ? `${found(cluster.volumes.get(volume), `volume '${volume}'`).data}` : undefined;
  const { write_files = [], runcmd = [] }: CloudConfig = data ? parse(data) : {};
  const resolvers = `${vm.config.nameserver ?? ""}`.split(" ").map((address) => `nameserver ${address}\n`);
  const files = [
    { path: "/etc/resolv.conf", content: resolvers.join(""), append: false },
    ...(data ? [{ path: "/var/lib/cloud/instance/user-data.txt", content: data, append: false }] : []),
    ...write_files,
  ];
  const script = files.map(
    ({ path, content, append }) =>
      `mkdir -p "$(dirname ${path})"; echo ${Buffer.from(content).toString("base64")} | base64 -d ${append ? ">>" : ">"}${path}\n`,
  );
  await runIn(vm, ["sh", "-e"], script.join(""));
  for (const command of runcmd) await runIn(vm, command);
}

export async function boot(cluster: Cluster, vm: Vm): Promise<void> {
  const isFirstBoot = vm.container === undefined;
  if (isFirstBoot) await create(cluster, vm);
  await docker.getContainer(`${vm.container}`).start();
  await cloudInit(cluster, vm, isFirstBoot);
  vm.started = Date.now();
}

export async function powerOff(vm: Vm): Promise<void> {
  if (vm.started === undefined) return;
  vm.started = undefined;
  await docker.getContainer(`${vm.container}`).stop({ t: 0, signal: "SIGKILL" });
}

export async function discard({ container }: Vm): Promise<void> {
  if (container) await docker.getContainer(container).remove({ force: true });
}

/** What an archive of the VM would hold beyond its template. */
export async function changedPaths({ container }: Vm): Promise<string[]> {
  const changes: { Path: string }[] | null = container ? await docker.getContainer(container).changes() : [];
  return changes?.map(({ Path }) => Path) ?? [];
}
