"""The VPC's resolver, over UDP: DNS Firewall, the query log, AWS's own names, and the lab's internet for the rest."""

import json
import re
import socket
import struct
import time
from datetime import UTC, datetime
from threading import Lock, Thread

from moto.ec2.models.instances import Instance
from moto.logs.models import logs_backends
from protocol import ACCOUNT, REGION, Json
from resolver import Resolver

OUTSIDE_RESOLVER = ("203.0.113.53", 53)
HEADER_BYTES = 12
A, CNAME = 1, 5
TYPE_NAMES = {A: "A", 28: "AAAA"}
NOERROR, NXDOMAIN = 0, 3


def question_of(query: bytes) -> tuple[str, int, bytes]:
    """The name as it was written, the type, and the whole question."""
    labels, offset = [], HEADER_BYTES
    while length := query[offset]:
        labels.append(query[offset + 1 : offset + 1 + length].decode("latin1"))
        offset += 1 + length
    return ".".join(labels), int.from_bytes(query[offset + 1 : offset + 3]), query[HEADER_BYTES : offset + 5]


def encoded(name: str) -> bytes:
    return b"".join(bytes([len(label)]) + label.encode("latin1") for label in name.split(".")) + b"\0"


def record(name: str, kind: int, data: bytes) -> bytes:
    return encoded(name) + struct.pack("!HHIH", kind, 1, 0, len(data)) + data


class VpcDns:
    def __init__(self, resolver: Resolver, cloud_address: str, moto_lock: Lock) -> None:
        self.resolver = resolver
        self.cloud_address = cloud_address
        self.moto_lock = moto_lock

    def serve(self, instance: Instance) -> int:
        """Returns the port on which this instance's queries are answered."""
        server = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        server.bind((self.cloud_address, 0))

        def answer_all() -> None:
            while True:
                query, client = server.recvfrom(4096)
                try:
                    server.sendto(self.answer(instance, query), client)
                except (IndexError, OSError):
                    continue

        Thread(target=answer_all, daemon=True).start()
        return int(server.getsockname()[1])

    def own_address(self, name: str) -> str | None:
        if host := re.fullmatch(r"ip-([\d-]+)\.ec2\.internal", name.lower()):
            return host[1].replace("-", ".")
        return self.cloud_address if name.lower().endswith(".amazonaws.com") else None

    def answer(self, instance: Instance, query: bytes) -> bytes:
        name, kind, question = question_of(query)
        with self.moto_lock:
            rule = self.resolver.blocking_rule(str(instance.vpc_id), name)
            self.log(instance, name, kind, rule)

        def reply(code: int, records: list[bytes]) -> bytes:
            return (
                query[:2] + struct.pack("!HHHHH", 0x8180 | code, 1, len(records), 0, 0) + question + b"".join(records)
            )

        records = []
        if rule and rule["BlockResponse"] != "OVERRIDE":
            return reply(NXDOMAIN if rule["BlockResponse"] == "NXDOMAIN" else NOERROR, [])
        if rule:
            # AWS documents only the CNAME. That its target's address comes with it is an assumption; see docs/ec2.md.
            target = rule["BlockOverrideDomain"].removesuffix(".")
            records.append(record(name, CNAME, encoded(target)))
            name = target
        address = self.own_address(name)
        if address and kind == A:
            records.append(record(name, A, socket.inet_aton(address)))
        if address or rule:
            return reply(NOERROR, records)
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as upstream:
            upstream.settimeout(5)
            upstream.sendto(query, OUTSIDE_RESOLVER)
            return upstream.recv(4096)

    def log(self, instance: Instance, name: str, kind: int, rule: Json | None) -> None:
        entry = {
            "query_timestamp": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            "query_name": f"{name}.",
            "query_type": TYPE_NAMES.get(kind, f"TYPE{kind}"),
            "srcaddr": instance.private_ip,
            "srcids": {"instance": instance.id},
            **({"firewall_rule_action": "BLOCK"} if rule else {}),
        }
        logs = logs_backends[ACCOUNT][REGION]
        for group in self.resolver.log_groups(str(instance.vpc_id)):
            if group in logs.groups:
                logs.ensure_log_stream(group, "queries")
                logs.put_log_events(
                    group, "queries", [{"timestamp": int(time.time() * 1000), "message": json.dumps(entry)}]
                )
