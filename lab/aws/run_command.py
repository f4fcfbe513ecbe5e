"""SSM Run Command, which really runs the script, with the limits and delays that a client must cope with."""

import json
import subprocess
from threading import Lock, Thread
from uuid import uuid4

from machines import Machines
from moto.ec2.models.instances import Instance
from moto.s3.exceptions import MissingBucket
from moto.s3.models import s3_backends
from packet_filter import admits, groups_of, rules_of
from policies import Call, endpoint_of, refusal
from protocol import ACCOUNT, REGION, AwsError, Json, Operations, page
from resolver import Resolver

INLINE_CHARACTERS = {"stdout": 24_000, "stderr": 8_000}
MOST_SCRIPT_BYTES = 64 * 1024
# The agent drops a larger reply, and SSM never hears that the command ended.
MOST_REPLY_BYTES = 120_000
COMBINED_CHARACTERS = 2_500
AGENT_CALLS = ("ssm:UpdateInstanceInformation", "ssmmessages:OpenControlChannel")


def timeout_of(parameters: Json) -> int:
    seconds = int(parameters.get("executionTimeout", ["3600"])[0])
    return seconds if 5 <= seconds <= 172_800 else 3600


def reply_bytes(inline: dict[str, str]) -> int:
    """The reply is JSON within JSON, so a control character takes seven bytes."""
    combined = "".join(inline.values())[:COMBINED_CHARACTERS]
    return len(json.dumps(json.dumps([combined, inline], ensure_ascii=False), ensure_ascii=False).encode())


class RunCommand:
    def __init__(self, machines: Machines, resolver: Resolver, moto_lock: Lock) -> None:
        self.resolver = resolver
        self.machines = machines
        self.moto_lock = moto_lock
        self.invocations: dict[tuple[str, str], Json] = {}
        self.unlisted: set[tuple[str, str]] = set()
        self.throttled: set[str] = set()

    def operations(self) -> Operations:
        return {
            "DescribeInstanceInformation": self.describe,
            "SendCommand": self.send,
            "GetCommandInvocation": self.get,
            "CancelCommand": self.cancel,
        }

    def agent_can(self, instance: Instance, action: str) -> bool:
        """Whether the service's name resolves, both groups let the call through, and the policies allow it."""
        service, vpc = action.partition(":")[0], str(instance.vpc_id)
        endpoint = endpoint_of(vpc, service)
        if endpoint is None or self.resolver.blocking_rule(vpc, f"{service}.{REGION}.amazonaws.com"):
            return False
        own, theirs = groups_of(instance), set(endpoint.security_group_ids)
        vpc_range = instance.ec2_backend.get_vpc(vpc).cidr_block
        return (
            admits(rules_of(own, is_egress=True), vpc_range, theirs, 443)
            and admits(rules_of(theirs, is_egress=False), str(instance.private_ip), own, 443)
            and refusal(Call(action, "*", instance, vpc)) is None
        )

    def managed(self, key: str) -> Instance | None:
        instance = self.machines.backend.get_instance_by_id(key)
        is_online = instance and instance.is_running() and all(self.agent_can(instance, call) for call in AGENT_CALLS)
        return instance if is_online else None

    def describe(self, request: Json) -> Json:
        keys = [key for entry in request.get("Filters", []) for key in entry["Values"]]
        keys += [key for entry in request.get("InstanceInformationFilterList", []) for key in entry["valueSet"]]
        online = [{"InstanceId": key, "PingStatus": "Online"} for key in keys if self.managed(key)]
        return page("InstanceInformationList", online, request)

    def send(self, request: Json) -> Json:
        (key,) = request["InstanceIds"]
        instance, script = self.managed(key), "\n".join(request["Parameters"]["commands"]).encode()
        if instance is None:
            raise AwsError("InvalidInstanceId", "Instances not in a valid state for account")
        if request["DocumentName"] != "AWS-RunShellScript":
            raise AwsError("InvalidDocument")
        if len(script) > MOST_SCRIPT_BYTES:
            raise AwsError("MaxDocumentSizeExceeded")
        if key not in self.throttled:
            self.throttled.add(key)
            raise AwsError("ThrottlingException", "Rate exceeded")

        command = str(uuid4())
        self.invocations[command, key] = {"CommandId": command, "Status": "InProgress", "ResponseCode": -1}
        self.unlisted.add((command, key))
        Thread(target=self.run, args=(command, instance, script, request), daemon=True).start()
        return {"Command": {"CommandId": command, "Status": "Pending"}}

    def run(self, command: str, instance: Instance, script: bytes, request: Json) -> None:
        invocation = self.invocations[command, instance.id]
        launcher = 'cat >"/run/$0" && sh "/run/$0" </dev/null; status=$?; rm -f "/run/$0"; exit $status'
        try:
            self.machines.boot(str(instance.vpc_id))
            result = subprocess.run(
                ["docker", "exec", "--interactive", instance.id, "sh", "-c", launcher, command],
                input=script,
                capture_output=True,
                timeout=timeout_of(request["Parameters"]),
                check=False,
            )
        except subprocess.SubprocessError as error:
            status = "TimedOut" if isinstance(error, subprocess.TimeoutExpired) else "Failed"
            invocation.update(Status=status, StandardErrorContent=str(error))
            return

        failure = f"failed to run commands: exit status {result.returncode}".encode() if result.returncode else b""
        streams = {"stdout": result.stdout, "stderr": result.stderr + failure}
        with self.moto_lock:
            if "OutputS3BucketName" in request:
                folder = f"{request['OutputS3KeyPrefix'].rstrip('/')}/{command}/{instance.id}"
                folder += "/awsrunShellScript/0.awsrunShellScript"
                self.upload(instance, request["OutputS3BucketName"], folder, streams)
        inline = {name: data[: INLINE_CHARACTERS[name]].decode(errors="replace") for name, data in streams.items()}
        if invocation["Status"] == "InProgress" and reply_bytes(inline) <= MOST_REPLY_BYTES:
            invocation.update(
                Status="Failed" if result.returncode else "Success",
                ResponseCode=result.returncode,
                StandardOutputContent=inline["stdout"],
                StandardErrorContent=inline["stderr"],
            )

    def upload(self, instance: Instance, bucket: str, folder: str, streams: dict[str, bytes]) -> None:
        """The agent writes no object for an empty stream, and a failed upload does not fail the command."""
        for name, data in streams.items():
            call = Call("s3:PutObject", f"arn:aws:s3:::{bucket}/{folder}/{name}", instance, instance.vpc_id)
            try:
                if data and refusal(call) is None:
                    s3_backends[ACCOUNT]["aws"].put_object(bucket, f"{folder}/{name}", data)
            except MissingBucket:
                return

    def get(self, request: Json) -> Json:
        key = (request["CommandId"], request["InstanceId"])
        if key in self.unlisted or key not in self.invocations:
            self.unlisted.discard(key)
            raise AwsError("InvocationDoesNotExist")
        return self.invocations[key]

    def cancel(self, request: Json) -> Json:
        for (command, _), invocation in self.invocations.items():
            if command == request["CommandId"] and invocation["Status"] == "InProgress":
                invocation["Status"] = "Cancelled"
        return {}
