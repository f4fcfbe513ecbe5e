"""Containers that stand in for moto's instances. Each starts when its SSM agent is first wanted."""

import subprocess
import time
from base64 import b64decode
from collections import defaultdict
from pathlib import Path
from threading import Lock

from moto.ec2.models import ec2_backends
from moto.ec2.models.amis import Ami
from moto.ec2.models.instances import Instance
from protocol import ACCOUNT, REGION

GUEST_IMAGE = "sandfleet-lab:debian"
# The AMIs of the examples. Any other runs the guest's image.
IMAGES = {"ami-0123456789abcdef0": GUEST_IMAGE, "ami-0fedcba9876543210": "debian:12-slim"}

# All that the gateway's user data needs of systemd.
SYSTEMCTL = """#!/bin/sh
start=$(sed -n 's/^ExecStart=//p' "/etc/systemd/system/$3")
$start >/dev/null 2>&1 &
"""


def docker(*words: str, stdin: bytes = b"") -> None:
    subprocess.run(["docker", *words], input=stdin, check=True, stdout=subprocess.DEVNULL)


def add_root_disk(instance: Instance) -> None:
    """In place of moto's own, which ignores the account's setting for encryption."""
    is_encrypted = instance.ec2_backend.get_ebs_encryption_by_default()
    instance.add_block_device(8, "/dev/sda1", None, is_encrypted, True, None, None)


class Machines:
    def __init__(self, address: str, folder: Path) -> None:
        self.backend = ec2_backends[ACCOUNT][REGION]
        self.backend.enable_ebs_encryption_by_default()
        setattr(Instance, "setup_defaults", add_root_disk)  # noqa: B010
        self.host = f"s3.{REGION}.amazonaws.com:{address}"
        self.systemctl = folder / "systemctl"
        self.systemctl.write_text(SYSTEMCTL)
        self.systemctl.chmod(0o755)
        self.started: dict[str, str] = {}
        self.locks: defaultdict[str, Lock] = defaultdict(Lock)
        for ami, image in IMAGES.items():
            self.backend.amis[ami] = Ami(
                self.backend, ami, name=image, architecture="x86_64", root_device_type="ebs", virtualization_type="hvm"
            )

    def managed(self, key: str) -> Instance | None:
        """An agent reports only from a running instance that has a role."""
        instance = self.backend.get_instance_by_id(key)
        return instance if instance and instance.is_running() and instance.iam_instance_profile else None

    def boot(self, instance: Instance) -> None:
        with self.locks[instance.id]:
            if self.started.get(instance.id) == "stopped":
                docker("start", instance.id)
            elif instance.id not in self.started:
                self.create(instance)
            self.started[instance.id] = "running"

    def create(self, instance: Instance) -> None:
        docker(
            *("run", "--detach", "--init", "--name", instance.id, "--network", "lab-aws", "--add-host", self.host),
            *("--cap-add", "NET_ADMIN", "--volume", f"{self.systemctl}:/usr/local/bin/systemctl:ro"),
            *(IMAGES.get(instance.image_id, GUEST_IMAGE), "sleep", "infinity"),
        )
        if instance.user_data:
            prepare = 'ip address add "$0" dev lo && mkdir -p /etc/systemd/system && gzip -dcf | sh'
            script = b64decode(str(instance.user_data))
            docker("exec", "--interactive", instance.id, "sh", "-c", prepare, str(instance.private_ip), stdin=script)

    def follow_instances(self, moto_lock: Lock) -> None:
        """Stops and removes each container along with its instance."""
        while True:
            time.sleep(0.3)
            for key, state in list(self.started.items()):
                with moto_lock:
                    instance = self.backend.get_instance_by_id(key)
                with self.locks[key]:
                    if instance is None or instance.state == "terminated":
                        subprocess.run(["docker", "rm", "--force", key], check=False)
                        del self.started[key]
                    elif instance.state == "stopped" and state == "running":
                        subprocess.run(["docker", "kill", key], check=False)
                        self.started[key] = "stopped"
