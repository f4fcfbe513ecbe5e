"""Answers the three `docker compose ps` with which each sample starts, so long as all of its services are running."""

import json
from typing import Any
from urllib.parse import quote

import anyio
from anyio.abc import ByteReceiveStream

from .engine import RefusedError, ask

LABEL = "com.docker.compose."
PS = ["ps", "--format", "json"]
RUNNING = (PS, [*PS, "--status", "running"])
EXITED = [*PS, "--status", "exited"]


async def containers_of(socket: str, *, with_stopped: bool = False, **labels: str) -> list[Any]:
    filters = {"label": [f"{LABEL}{name}={value}" for name, value in {**labels, "oneoff": "False"}.items()]}
    return list(
        await ask(socket, "GET", f"/containers/json?all={int(with_stopped)}&filters={quote(json.dumps(filters))}")
    )


class _Text(ByteReceiveStream):
    def __init__(self, text: str) -> None:
        self._unread = text.encode()

    async def receive(self, max_bytes: int = 65536) -> bytes:
        chunk, self._unread = self._unread[:max_bytes], self._unread[max_bytes:]
        if not chunk:
            raise anyio.EndOfStream
        return chunk

    async def aclose(self) -> None:
        self._unread = b""


class Listing:
    """As much of anyio's `Process` as Inspect uses, for one that has ended well."""

    pid = 0
    returncode = 0
    stdin = None

    def __init__(self, rows: list[dict[str, Any]]) -> None:
        self.stdout = _Text("".join(f"{json.dumps(row)}\n" for row in rows))
        self.stderr = _Text("")

    async def wait(self) -> int:
        return self.returncode

    def kill(self) -> None:
        """Nothing is left to end."""

    terminate = kill


def _row(container: Any) -> dict[str, Any]:
    return {
        "ID": container["Id"],
        "Name": container["Names"][0].removeprefix("/"),
        "Service": container["Labels"][f"{LABEL}service"],
        "State": container["State"],
        "ExitCode": 0,
    }


async def listing(socket: str, project: str, words: list[str]) -> Listing | None:
    """None if Compose has to answer."""
    if words not in (*RUNNING, EXITED):
        return None
    try:
        containers = await containers_of(socket, with_stopped=True, project=project)
    except RefusedError:
        return None
    # A link gives a container a second name, and Compose knows which is its own.
    if not containers or any(each["State"] != "running" or len(each["Names"]) != 1 for each in containers):
        return None
    rows = sorted(map(_row, containers), key=lambda row: str(row["Name"]))
    return Listing([] if words == EXITED else rows)
