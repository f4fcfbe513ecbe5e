"""Containers that stand in for moto's instances, behind one that routes for their VPC as its groups and tables say.

A VPC's containers start, and its filter is brought up to date, whenever a command is sent to one of its instances.
"""

import subprocess
import time
from base64 import b64decode
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock

from images import GUEST_IMAGE, IMAGES
from moto.ec2.models import ec2_backends
from moto.ec2.models.instances import Instance
from packet_filter import PacketFilter, link_of, resolver_address
from protocol import ACCOUNT, REGION
from vpc_dns import VpcDns

ROUTER_IMAGE = "debian:12-slim"
STAND_INS = Path(__file__).parent / "guest"

# Run in the router, which sees the daemon's processes. Every packet of an instance, even to its own subnet, passes it.
PLUG_IN = """set -e
link=$0 process=$1 address=$2 router=$3
ip link add "$link" type veth peer name eth0 netns "$process"
ip address add "$router" dev "$link"
ip link set "$link" up
ip route replace "$address" dev "$link"
nsenter --target "$process" --net ip -batch - <<COMMANDS
address add $address dev eth0
link set eth0 up
route add default via $router dev eth0 onlink
COMMANDS
"""

# The image starts without HAProxy, which the stand-in for apt-get puts back.
RUN_USER_DATA = "mv /usr/sbin/haproxy /usr/sbin/haproxy.deb; mkdir -p /etc/systemd/system && gzip -dcf | sh"


def docker(*words: str, stdin: bytes = b"") -> str:
    return subprocess.run(["docker", *words], input=stdin, check=True, stdout=subprocess.PIPE).stdout.decode().strip()


@dataclass
class Network:
    lock: Lock = field(default_factory=Lock)
    # The router's address on the lab's network, once it runs.
    address: str | None = None
    ruleset: str = ""
    # By instance: whether its container runs.
    is_running: dict[str, bool] = field(default_factory=dict)
    dns_ports: dict[str, int] = field(default_factory=dict)


class Machines:
    def __init__(self, address: str, port: int, dns: VpcDns, moto_lock: Lock) -> None:
        self.backend = ec2_backends[ACCOUNT][REGION]
        self.address = address
        self.port = port
        self.dns = dns
        self.moto_lock = moto_lock
        self.networks: dict[str, Network] = {}

    def vpc_behind(self, address: str | None) -> str | None:
        return next((vpc for vpc, network in list(self.networks.items()) if network.address == address), None)

    def boot(self, vpc: str) -> None:
        network = self.networks.setdefault(vpc, Network())
        with network.lock:
            with self.moto_lock:
                vpc_range = self.backend.get_vpc(vpc).cidr_block
                instances = [instance for instance in self.backend.all_running_instances() if instance.vpc_id == vpc]
                for instance in instances:
                    if instance.id not in network.dns_ports:
                        network.dns_ports[instance.id] = self.dns.serve(instance)
                ruleset = PacketFilter(instances, self.address, self.port).ruleset(vpc_range, network.dns_ports)
            network.address = network.address or self.start_router(vpc)
            if ruleset != network.ruleset:
                docker("exec", "--interactive", vpc, "nft", "--file", "-", stdin=ruleset.encode())
                network.ruleset = ruleset
            for instance in instances:
                if not network.is_running.get(instance.id):
                    self.start(instance, vpc_range, is_new=instance.id not in network.is_running)
                    network.is_running[instance.id] = True

    def start_router(self, vpc: str) -> str:
        docker(
            *("run", "--detach", "--name", vpc, "--network", "lab-aws", "--pid", "host"),
            *("--cap-add", "NET_ADMIN", "--cap-add", "SYS_ADMIN", "--cap-add", "SYS_PTRACE"),
            *("--sysctl", "net.ipv4.ip_forward=1", ROUTER_IMAGE, "sleep", "infinity"),
        )
        return docker("inspect", "--format", "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}", vpc)

    def start(self, instance: Instance, vpc_range: str, *, is_new: bool) -> None:
        if is_new:
            for_user_data = ("--cap-add", "SYS_ADMIN", "--volume", f"{STAND_INS}:/usr/local/bin:ro")
            docker(
                *("create", "--init", "--name", instance.id, "--network", "none", "--dns", resolver_address(vpc_range)),
                *(for_user_data if instance.user_data else ()),
                *(IMAGES.get(instance.image_id, GUEST_IMAGE), "sleep", "infinity"),
            )
        docker("start", instance.id)
        process = docker("inspect", "--format", "{{.State.Pid}}", instance.id)
        router = resolver_address(vpc_range).removesuffix("2") + "1"
        docker(
            "exec",
            str(instance.vpc_id),
            "sh",
            "-c",
            PLUG_IN,
            link_of(instance),
            process,
            str(instance.private_ip),
            router,
        )
        if is_new and instance.user_data:
            docker(
                "exec",
                "--interactive",
                instance.id,
                "sh",
                "-c",
                RUN_USER_DATA,
                stdin=b64decode(str(instance.user_data)),
            )

    def follow(self, vpc: str, network: Network) -> None:
        with self.moto_lock:
            instances = {key: self.backend.get_instance_by_id(key) for key in network.is_running}
            is_gone = vpc not in self.backend.vpcs
        for key, instance in instances.items():
            if instance is None or instance.state == "terminated":
                subprocess.run(["docker", "rm", "--force", key], check=False)
                del network.is_running[key]
            elif instance.state == "stopped" and network.is_running[key]:
                subprocess.run(["docker", "kill", key], check=False)
                network.is_running[key] = False
        if is_gone:
            del self.networks[vpc]
            subprocess.run(["docker", "rm", "--force", vpc], check=False)

    def follow_instances(self) -> None:
        """Stops and removes each container along with its instance or VPC."""
        while True:
            time.sleep(0.3)
            for vpc, network in list(self.networks.items()):
                with network.lock:
                    self.follow(vpc, network)
