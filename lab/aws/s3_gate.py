"""Puts the requests for S3's objects before the policies, which moto would apply whatever their conditions."""

import re
from urllib.parse import unquote

from moto.ec2.models import ec2_backends
from policies import Call, refusal
from protocol import ACCOUNT, REGION
from werkzeug import Request, Response

ACTIONS = {"GET": "s3:GetObject", "HEAD": "s3:GetObject", "PUT": "s3:PutObject", "POST": "s3:PutObject"}
CONDITION_HEADERS = ("if-none-match", "if-match", "x-amz-storage-class")


def denial(request: Request, vpc: str | None) -> Response | None:
    """An access key that is an instance's id stands for the credentials of that instance's role."""
    signature = request.headers.get("Authorization", "") + unquote(request.query_string.decode())
    if "/s3/aws4_request" not in signature and "AWSAccessKeyId=" not in signature:
        return None
    host_bucket = re.match(r"(.+)\.s3\.", request.host)
    path = f"{host_bucket[1]}{request.path}" if host_bucket else request.path.removeprefix("/")
    key = re.search(r"Credential=(i-\w+)/", signature)
    signer = ec2_backends[ACCOUNT][REGION].get_instance_by_id(key[1]) if key else None
    is_object = bool(path.partition("/")[2])
    if not is_object and signer is None and vpc is None:
        return None

    action = ACTIONS.get(request.method, "s3:DeleteObject") if is_object else "s3:ListBucket"
    context = {f"s3:{name}": request.headers[name] for name in CONDITION_HEADERS if name in request.headers}
    # Node.js does not trust the lab's authority, so the lab's plain port stands for TLS too.
    context["aws:SecureTransport"] = "true"
    holder = refusal(Call(action, f"arn:aws:s3:::{path}", signer, vpc, context))
    if holder is None:
        return None
    error = f"<Error><Code>AccessDenied</Code><Message>{action} is refused by {holder}</Message></Error>"
    return Response(error, 403, content_type="application/xml")
