"""What the stand-ins for AWS's JSON services have in common."""

from collections.abc import Callable
from typing import Any

ACCOUNT = "123456789012"
REGION = "us-east-1"

Json = dict[str, Any]
Operations = dict[str, Callable[[Json], Json]]


class AwsError(Exception):
    def __init__(self, code: str, message: str = "") -> None:
        super().__init__(message or code)
        self.code = code


def page(key: str, items: list[Any], request: Json) -> Json:
    """Pages are tiny, so that a client that reads only the first is caught."""
    start = int(request.get("NextToken", 0))
    end = start + 3
    return {key: items[start:end], **({"NextToken": str(end)} if end < len(items) else {})}
