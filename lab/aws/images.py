"""The examples' AMIs, and where moto's EC2 differs from the real one."""

from typing import Any

from moto.ec2.exceptions import OperationDisableApiStopNotPermitted
from moto.ec2.models import ec2_backends
from moto.ec2.models.amis import Ami
from moto.ec2.models.elastic_network_interfaces import NetworkInterface
from moto.ec2.models.instances import Instance, InstanceBackend
from moto.ec2.models.vpcs import VPCBackend
from protocol import ACCOUNT, REGION, Json

GUEST_IMAGE = "sandfleet-lab:debian"
ENCRYPTED_AMI = "ami-0ec0ec0ec0ec0ec0e"
# Any other AMI runs the guest's image.
IMAGES = {"ami-0123456789abcdef0": GUEST_IMAGE, "ami-0fedcba9876543210": "debian:12-slim", ENCRYPTED_AMI: GUEST_IMAGE}


PLAIN_MAPPINGS = Ami.block_device_mappings
PLAIN_ASSOCIATION = NetworkInterface.association
PLAIN_PREP_NICS = Instance.prep_nics
PLAIN_DELETE_ENDPOINTS = VPCBackend.delete_vpc_endpoints


def block_device_mappings(ami: Ami) -> list[Json]:
    is_encrypted = ami.id == ENCRYPTED_AMI
    return [{**disk, "Ebs": {**disk["Ebs"], "Encrypted": is_encrypted}} for disk in PLAIN_MAPPINGS.fget(ami)]


def add_root_disk(instance: Instance) -> None:
    """In place of moto's own, which ignores the image and the account's setting. As in a new account, that is off."""
    is_encrypted = instance.image_id == ENCRYPTED_AMI or instance.ec2_backend.get_ebs_encryption_by_default()
    instance.add_block_device(8, "/dev/sda1", None, is_encrypted, True, None, None)


def association(interface: NetworkInterface) -> Json | None:
    """The provider takes moto's empty one for a public address."""
    return PLAIN_ASSOCIATION.fget(interface) or None


def prep_nics(instance: Instance, *args: Any, **options: Any) -> None:
    """An instance lists the groups of its interface, however they were given."""
    PLAIN_PREP_NICS(instance, *args, **options)
    instance.security_groups = instance.security_groups or list(instance.nics[0].group_set)


def replace_groups(backend: InstanceBackend, instance_id: str, group_ids: list[str]) -> Instance:
    """moto also calls this, with no groups, for a change to some other attribute."""
    instance = backend.get_instance(instance_id)
    if group_ids:
        instance.security_groups = [backend.get_security_group_from_id(key) for key in group_ids]
        backend.modify_network_interface_attribute(instance.nics[0].id, group_ids)
    return instance


def delete_endpoints(backend: VPCBackend, vpce_ids: list[str]) -> None:
    """One that is deleted already has no routes left to remove."""
    known = backend.vpc_end_points
    PLAIN_DELETE_ENDPOINTS(backend, [key for key in vpce_ids if key in known and known[key].state != "deleted"])


def stop_all_or_none(backend: InstanceBackend, instance_ids: list[str]) -> list[tuple[Instance, Any]]:
    instances = backend.get_multi_instances_by_id(instance_ids)
    for instance in instances:
        if str(instance.disable_api_stop).lower() == "true":
            raise OperationDisableApiStopNotPermitted(instance.id)
    return [(instance, instance.stop()) for instance in instances]


def install() -> None:
    setattr(InstanceBackend, "modify_instance_security_groups", replace_groups)  # noqa: B010
    setattr(VPCBackend, "delete_vpc_endpoints", delete_endpoints)  # noqa: B010
    setattr(NetworkInterface, "association", property(association))  # noqa: B010
    setattr(Instance, "prep_nics", prep_nics)  # noqa: B010
    setattr(Ami, "block_device_mappings", property(block_device_mappings))  # noqa: B010
    setattr(Instance, "setup_defaults", add_root_disk)  # noqa: B010
    setattr(InstanceBackend, "stop_instances", stop_all_or_none)  # noqa: B010
    backend = ec2_backends[ACCOUNT][REGION]
    for ami, image in IMAGES.items():
        backend.amis[ami] = Ami(
            backend, ami, name=image, architecture="x86_64", root_device_type="ebs", virtualization_type="hvm"
        )
