/**
 * A node's network: a namespace with a bridge for each vnet, on the lab's internet. As on a real node, every bridge has
 * an IPv6 link-local address and forwarding is on, so only the subnets and the firewall that were asked for seal it.
 */
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Cluster, found, type Nic } from "./cluster.js";
import { firewallOf } from "./node-firewall.js";
import { runProgram } from "./programs.js";

export const FIREWALL_REFRESH_MS = 10_000;
const FIRST_HOST_NUMBER = 100;

export class NodeNetwork {
  readonly address: string;
  private readonly namespace: string;
  private queue?: Promise<unknown>;
  private bridges: string[] = [];
  private loadedFirewall = "";

  constructor(private readonly cluster: Cluster) {
    this.address = `203.0.113.${FIRST_HOST_NUMBER + cluster.number}`;
    this.namespace = join(cluster.folder, "network");
  }

  private enter(script: string): Promise<void> {
    return runProgram("nsenter", [`--net=${this.namespace}`, "sh", "-e"], script);
  }

  private async create(): Promise<void> {
    const port = `node${this.cluster.number}`;
    mkdirSync(this.cluster.folder, { recursive: true });
    writeFileSync(this.namespace, "");
    await runProgram("unshare", [`--net=${this.namespace}`, "true"]);
    await this.enter(`
      cd /proc/sys/net
      echo 1 | tee ipv4/ip_forward bridge/bridge-nf-call-iptables bridge/bridge-nf-call-ip6tables
      echo 2 | tee ipv4/conf/all/rp_filter ipv4/conf/default/rp_filter
      ip link set lo up
      ip link add vmbr0 up type veth peer name ${port} netns internet
      ip -n internet link set ${port} master sites up
      ip -n internet link set ${port} type bridge_slave isolated on
      ip address add ${this.address}/24 dev vmbr0
      ip route add default via 203.0.113.254`);
    setInterval(() => this.loadFirewall().catch(console.error), FIREWALL_REFRESH_MS);
  }

  /** Changes are made in turn, and the first makes the namespace. */
  private inTurn(change: () => Promise<void>): Promise<void> {
    const done = (this.queue ?? this.create()).then(change);
    this.queue = done.catch(() => {});
    return done;
  }

  applySdn(): Promise<void> {
    return this.inTurn(async () => {
      const wanted = Object.keys(this.cluster.running.vnets);
      const subnets = Object.values(this.cluster.running.subnets);
      const gone = this.bridges.filter((id) => !wanted.includes(id));
      const added = wanted.filter((id) => !this.bridges.includes(id));
      const addresses = subnets
        .filter(({ gateway }) => gateway)
        .map(({ gateway, cidr, vnet }) => `ip address replace ${gateway}/${`${cidr}`.split("/")[1]} dev ${vnet}`);
      const translations = subnets
        .filter(({ snat }) => snat)
        .map(({ cidr }) => `ip saddr ${cidr} oifname vmbr0 masquerade;`);
      const table = `chain out { type nat hook postrouting priority srcnat; ${translations.join(" ")} };`;
      await this.enter(
        [
          ...gone.map((id) => `ip link delete ${id}`),
          ...added.map((id) => `ip link add ${id} up type bridge`),
          ...addresses,
          `nft 'add table ip snat4; delete table ip snat4; table ip snat4 { ${table} }'`,
        ].join("\n"),
      );
      this.bridges = wanted;
    });
  }

  loadFirewall(): Promise<void> {
    return this.inTurn(async () => {
      const ruleset = firewallOf(this.cluster);
      if (ruleset !== this.loadedFirewall)
        await runProgram("nsenter", [`--net=${this.namespace}`, "nft", "-f-"], ruleset);
      this.loadedFirewall = ruleset;
    });
  }

  /** Takes a guest's interface from the lab's own namespace. One with a firewall gets a bridge of its own, to filter on. */
  plug({ port, bridge, hasFirewall }: Nic, interfaceName: string): Promise<void> {
    return this.inTurn(async () => {
      found(this.cluster.running.vnets[bridge], `bridge '${bridge}'`);
      await runProgram("ip", ["link", "set", interfaceName, "netns", this.namespace]);
      const join = (name: string, master: string): string => `ip link set ${name} addrgenmode none master ${master} up`;
      const throughFirewall = [
        `ip link add fwbr${port} type bridge`,
        `ip link set fwbr${port} addrgenmode none up`,
        `ip link add fwln${port} type veth peer name fwpr${port}`,
        join(`fwln${port}`, `fwbr${port}`),
        join(`fwpr${port}`, bridge),
        join(`tap${port}`, `fwbr${port}`),
      ];
      const links = hasFirewall ? throughFirewall : [join(`tap${port}`, bridge)];
      await this.enter([`ip link set ${interfaceName} name tap${port}`, ...links].join("\n"));
    });
  }

  unplug({ port }: Nic): Promise<void> {
    return this.inTurn(() => this.enter(`for kind in tap fwbr fwln; do ip link delete \${kind}${port} || true; done`));
  }
}
