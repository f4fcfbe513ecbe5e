"""IAM's evaluation, for guests' requests and those that reach a bucket. It shares no code with the rules."""

import json
import re
from dataclasses import dataclass, field

from moto.ec2.models import ec2_backends
from moto.ec2.models.instances import Instance
from moto.ec2.models.vpcs import VPCEndPoint
from moto.iam.models import iam_backends
from moto.s3.models import s3_backends
from protocol import ACCOUNT, REGION, Json

# Who signs with the lab's own credentials, which may do anything that no policy denies.
ADMINISTRATOR = f"arn:aws:iam::{ACCOUNT}:user/lab"


@dataclass
class Call:
    action: str
    resource: str
    # The instance whose role signed it, if any did.
    signer: Instance | None = None
    # The VPC from which it comes, if any.
    vpc: str | None = None
    context: dict[str, str] = field(default_factory=dict)


def listed(value: object) -> list[str]:
    return [str(item) for item in value] if isinstance(value, list) else [str(value)]


def matches(pattern: str, text: str) -> bool:
    return re.fullmatch(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), text, re.DOTALL) is not None


def holds(operator: str, key: str, values: list[str], context: dict[str, str]) -> bool:
    actual = context.get(key.lower())
    if operator == "Null":
        return str(actual is None).lower() in values
    is_negated = "Not" in operator
    if actual is None:
        return is_negated or operator.endswith("IfExists")
    if not re.fullmatch(r"((String|Arn)(Not)?(Equals|Like)|Bool)(IfExists)?", operator):
        raise NotImplementedError(operator)
    # A variable that has no value matches nothing.
    wanted = [re.sub(r"\$\{(.+?)\}", lambda found: context.get(found[1].lower(), "\0"), value) for value in values]
    takes_wildcards = "Like" in operator or operator.startswith("Arn")
    return any(matches(value, actual) if takes_wildcards else value == actual for value in wanted) != is_negated


def effects(policy: str, call: Call, context: dict[str, str]) -> set[str]:
    statements: list[Json] = json.loads(policy)["Statement"]
    return {
        statement["Effect"]
        for statement in statements
        if any(matches(action.lower(), call.action.lower()) for action in listed(statement["Action"]))
        and any(matches(resource, call.resource) for resource in listed(statement["Resource"]))
        and all(
            holds(operator, key, listed(values), context)
            for operator, tests in statement.get("Condition", {}).items()
            for key, values in tests.items()
        )
    }


def endpoint_of(vpc: str | None, service: str) -> VPCEndPoint | None:
    for endpoint in ec2_backends[ACCOUNT][REGION].vpc_end_points.values():
        if endpoint.vpc_id == vpc and endpoint.state == "available" and endpoint.service_name.endswith(f".{service}"):
            return endpoint
    return None


def refusal(call: Call) -> str | None:
    """Which policy refuses the call, if any does."""
    service = call.action.partition(":")[0]
    endpoint = endpoint_of(call.vpc, service)
    context = {"aws:PrincipalAccount": ACCOUNT, "aws:PrincipalArn": ADMINISTRATOR, "aws:ViaAWSService": "false"}
    context.update(call.context)
    if endpoint:
        context["aws:SourceVpc"] = endpoint.vpc_id
    must_allow = {"the endpoint's policy": [endpoint.policy_document]} if endpoint else {}
    if call.signer:
        name = (call.signer.iam_instance_profile or {}).get("Arn", "").rpartition("/")[2]
        profile = iam_backends[ACCOUNT]["global"].instance_profiles.get(name)
        roles = profile.roles if profile else []
        context["aws:PrincipalArn"] = roles[0].arn if roles else ""
        context["aws:Ec2InstanceSourceVpc"] = str(call.signer.vpc_id)
        must_allow["the instance's role"] = [policy for role in roles for policy in role.policies.values()]

    context = {key.lower(): value for key, value in context.items()}
    for holder, policies in must_allow.items():
        if {effect for policy in policies for effect in effects(policy, call, context)} != {"Allow"}:
            return holder
    bucket = s3_backends[ACCOUNT]["aws"].buckets.get(call.resource.removeprefix("arn:aws:s3:::").partition("/")[0])
    if bucket and bucket.policy and "Deny" in effects(bucket.policy.decode(), call, context):
        return "the bucket's policy"
    return None
