import * as pulumi from "@pulumi/pulumi";
import { InputError } from "../../core/errors.js";
import { Ec2Sandbox } from "./ec2-sandbox.js";
import type { AwsScope } from "./scope.js";
import type { SealedVpc } from "./sealed-vpc.js";

export interface Ec2DockerHostArgs {
  scope: AwsScope;
  /** The most that the host, and so any container that escapes to it, can reach. */
  network: SealedVpc;
  /** A `GuestRole`'s. */
  instanceProfile: pulumi.Input<string>;
  /** A Debian or Ubuntu AMI with the SSM agent and sshd. Docker is installed at boot unless the image has it, as it must at N2. */
  image: pulumi.Input<string>;
  /** The key that may use the daemon, in the form of authorized_keys. SSH arrives only through an SSM session. */
  sshPublicKey: pulumi.Input<string>;
  /** @default "t3.xlarge" */
  instanceType?: string;
  /** @default 100 */
  diskGib?: number;
}

const USER = "sandfleet";

/** The daemon listens only on its socket. */
export const DAEMON_SETTINGS = {
  icc: false,
  "no-new-privileges": true,
  "userland-proxy": false,
  "log-driver": "local",
  "default-ulimits": { core: { Name: "core", Soft: 0, Hard: 0 } },
};

function userData(sshPublicKey: string): string {
  const key = /^(ssh-ed25519|ssh-rsa|ecdsa-sha2-nistp\d+) [A-Za-z0-9+/]+=*(?= [^\n]*$|$)/.exec(
    sshPublicKey.trim(),
  )?.[0];
  if (key === undefined)
    throw new InputError({ message: "`sshPublicKey` is not one public key", fix: "Give the line of a .pub file." });
  return `#!/bin/sh
set -eu
mkdir -p /etc/docker
echo '${JSON.stringify(DAEMON_SETTINGS)}' >/etc/docker/daemon.json
echo 'net.ipv4.conf.all.rp_filter = 2' >/etc/sysctl.d/90-sandfleet.conf
sysctl --load /etc/sysctl.d/90-sandfleet.conf
# At first boot another apt may hold the locks.
until command -v dockerd >/dev/null; do
  apt-get update && DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install --yes docker.io || sleep 5
done
systemctl enable docker
systemctl restart docker
useradd --create-home --groups docker --password '*' ${USER}
install -d -m 700 -o ${USER} /home/${USER}/.ssh
echo 'restrict,from="127.0.0.1,::1" ${key}' >/home/${USER}/.ssh/authorized_keys
`;
}

/**
 * A disposable machine for H1 sandboxes, so that a container's escape lands in a sealed VPC. The metadata service's hop
 * limit of 1 keeps the role's credentials from containers on a bridge.
 */
export class Ec2DockerHost extends pulumi.ComponentResource {
  readonly instanceId: pulumi.Output<string>;
  /** For a `DockerHost`'s `url` or an environment's `docker.hosts[].url`, once ssh reaches hosts named `i-*` through `aws ssm start-session`. */
  readonly url: pulumi.Output<string>;

  constructor(name: string, args: Ec2DockerHostArgs, opts?: pulumi.ComponentResourceOptions) {
    super("sandfleet:index:Ec2DockerHost", name, {}, opts);
    const { image, sshPublicKey, instanceType = "t3.xlarge", diskGib = 100, ...rest } = args;
    // A plain key is checked at once, so that a bad one is refused before anything is declared.
    const script =
      typeof sshPublicKey === "string" ? userData(sshPublicKey) : pulumi.output(sshPublicKey).apply(userData);
    const machines = { "docker-host": { image, instanceType, diskGib, userData: script } };
    const { instanceIds } = new Ec2Sandbox(name, { ...rest, machines }, { parent: this });
    this.instanceId = instanceIds.apply((ids) => `${ids["docker-host"]}`);
    this.url = pulumi.interpolate`ssh://${USER}@${this.instanceId}`;
    this.registerOutputs({ instanceId: this.instanceId, url: this.url });
  }
}
