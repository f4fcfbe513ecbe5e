"""A VPC's security groups and routes, as the nftables rules of its router. IPv4 only, and no network ACLs."""

from collections.abc import Iterator
from ipaddress import ip_network

from moto.ec2.models import ec2_backends
from moto.ec2.models.instances import Instance
from moto.ec2.models.route_tables import RouteTable
from moto.ec2.models.security_groups import SecurityGroupRule
from protocol import ACCOUNT, REGION

# What no internet gateway delivers.
NOT_ON_THE_INTERNET = "{ 10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16 }"


def link_of(instance: Instance) -> str:
    return instance.id[:15]


def resolver_address(vpc_range: str) -> str:
    return str(ip_network(vpc_range)[2])


def groups_of(instance: Instance) -> set[str]:
    return {group.id for group in [*instance.security_groups, *instance.nics[0].group_set]}


def rules_of(groups: set[str], *, is_egress: bool) -> list[SecurityGroupRule]:
    found = [ec2_backends[ACCOUNT][REGION].get_security_group_from_id(key) for key in sorted(groups)]
    return [rule for group in found if group for rule in (group.egress_rules if is_egress else group.ingress_rules)]


def opens(rule: SecurityGroupRule, port: int) -> bool:
    return rule.ip_protocol == "-1" or (rule.ip_protocol == "tcp" and rule.from_port <= port <= rule.to_port)


def admits(rules: list[SecurityGroupRule], address: str, groups: set[str], port: int) -> bool:
    return any(
        rule.source_group.get("GroupId") in groups
        or (rule.cidr_ipv4 is not None and ip_network(address).overlaps(ip_network(rule.cidr_ipv4)))
        for rule in rules
        if opens(rule, port)
    )


def table_of(instance: Instance) -> RouteTable:
    tables = [table for table in instance.ec2_backend.route_tables.values() if table.vpc_id == instance.vpc_id]
    own = [table for table in tables if instance.subnet_id in table.associations.values()]
    return (own or [table for table in tables if table.main_association_id])[0]


def chain(name: str, lines: list[str]) -> str:
    return "\n".join([f"chain {name} {{", *(f"{line};" for line in lines), "}\n"])


class PacketFilter:
    def __init__(self, instances: list[Instance], cloud_address: str, cloud_port: int) -> None:
        self.instances = instances
        self.cloud_address = cloud_address
        self.cloud_port = cloud_port

    def is_s3(self, prefix_list: str | None) -> bool:
        found = ec2_backends[ACCOUNT][REGION].managed_prefix_lists.get(prefix_list)
        return found is not None and found.prefix_list_name.endswith(".s3")

    def matches(self, instance: Instance, *, is_egress: bool) -> Iterator[str]:
        side = "daddr" if is_egress else "saddr"
        for rule in rules_of(groups_of(instance), is_egress=is_egress):
            group = rule.source_group.get("GroupId")
            peers = [rule.cidr_ipv4, *(peer.private_ip for peer in self.instances if group in groups_of(peer))]
            if self.is_s3(rule.prefix_list_id):
                peers.append(self.cloud_address)
                if opens(rule, 443):
                    yield f"ip {side} {self.cloud_address} tcp dport {self.cloud_port}"
            ports = ""
            if rule.ip_protocol in ("tcp", "udp"):
                ports = f"{rule.ip_protocol} dport {rule.from_port}-{rule.to_port}"
            elif rule.ip_protocol != "-1":
                ports = f"ip protocol {rule.ip_protocol}"
            yield from (f"ip {side} {peer} {ports}" for peer in peers if peer)

    def routes(self, instance: Instance, vpc_range: str) -> Iterator[str]:
        yield from (f"ip daddr {peer.private_ip} goto into-{peer.id}" for peer in self.instances)
        yield f"ip daddr {vpc_range} drop"
        yield f"ip daddr {NOT_ON_THE_INTERNET} drop"
        for route in table_of(instance).routes.values():
            if route.destination_prefix_list and self.is_s3(route.destination_prefix_list.id):
                yield f"ip daddr {self.cloud_address} accept"
            elif route.destination_cidr_block and (route.nat_gateway or (route.gateway and instance.public_ip)):
                yield f"ip daddr {route.destination_cidr_block} accept"

    def ruleset(self, vpc_range: str, dns_ports: dict[str, int]) -> str:
        """No group filters the resolver. Each instance's queries go to a port of its own, by which they are known."""
        chains: dict[str, list[str]] = {}
        forward = ["type filter hook forward priority 0; policy drop", "ct state established,related accept"]
        forward.append("ct status dnat accept")
        to_resolver = ["type nat hook prerouting priority -100"]
        for instance in self.instances:
            key, own = instance.id, f'iifname "{link_of(instance)}" ip saddr {instance.private_ip}'
            forward.append(f"{own} goto out-of-{key}")
            resolver = f"{self.cloud_address}:{dns_ports[key]}"
            to_resolver.append(f"{own} ip daddr {resolver_address(vpc_range)} udp dport 53 dnat to {resolver}")
            chains[f"out-of-{key}"] = [f"{match} goto route-{key}" for match in self.matches(instance, is_egress=True)]
            chains[f"route-{key}"] = list(self.routes(instance, vpc_range))
            chains[f"into-{key}"] = [f"{match} accept" for match in self.matches(instance, is_egress=False)]
        chains["forward"] = forward
        chains["prerouting"] = to_resolver
        chains["postrouting"] = ["type nat hook postrouting priority 100", 'oifname "eth0" masquerade']
        chains["input"] = ["type filter hook input priority 0; policy drop"]
        body = "".join(chain(name, lines) for name, lines in chains.items())
        return f"table ip vpc\ndelete table ip vpc\ntable ip vpc {{\n{body}}}\n"
