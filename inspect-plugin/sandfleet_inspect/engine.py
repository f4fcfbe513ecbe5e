"""One command in a container, through a local Docker daemon's API, with the interface of a child process."""

import contextlib
import json
import struct
from collections import deque
from typing import Any

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream, SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

STDOUT = 1
STDERR = 2
FRAME_HEADER = struct.Struct(">BxxxL")
KILLED = 137
MOST_HEADER_BYTES = 65536
STATUS_PAUSE_SECONDS = 0.01
DISCONNECTED = (OSError, anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.IncompleteRead)


class RefusedError(Exception):
    """The daemon did not do what was asked."""


async def _send(connection: SocketStream, head: str, body: Any) -> tuple[int, BufferedByteReceiveStream]:
    """Returns the answer's status, and what follows its headers."""
    content = b"" if body is None else json.dumps(body).encode()
    headers = f"Host: docker\r\nContent-Type: application/json\r\nContent-Length: {len(content)}"
    await connection.send(f"{head}\r\n{headers}\r\n\r\n".encode() + content)
    answer = BufferedByteReceiveStream(connection)
    return int((await answer.receive_until(b"\r\n\r\n", MOST_HEADER_BYTES)).split()[1]), answer


async def ask(socket: str, method: str, path: str, body: Any = None) -> Any:
    try:
        async with await anyio.connect_unix(socket) as connection:
            # In HTTP/1.0 the answer's body is simply the rest of the stream.
            status, answer = await _send(connection, f"{method} {path} HTTP/1.0", body)
            if status >= 300:
                raise RefusedError
            return json.loads(b"".join([chunk async for chunk in answer]))
    except (*DISCONNECTED, ValueError) as error:
        raise RefusedError from error


class _Input(ByteSendStream):
    """A command may end without reading its input. Told of that, Inspect would run the command again."""

    def __init__(self, connection: SocketStream) -> None:
        self._connection = connection

    async def send(self, item: bytes) -> None:
        with contextlib.suppress(*DISCONNECTED):
            await self._connection.send(item)

    async def aclose(self) -> None:
        with contextlib.suppress(*DISCONNECTED):
            await self._connection.send_eof()


class _Frames:
    """Both outputs come on one connection. Whichever reader needs more takes the next frame, for either of them."""

    def __init__(self, stream: BufferedByteReceiveStream) -> None:
        self._stream = stream
        self._reading = anyio.Lock()
        self._unread: dict[int, deque[bytes]] = {STDOUT: deque(), STDERR: deque()}
        self.has_ended = False

    async def _read_one(self) -> None:
        try:
            output, size = FRAME_HEADER.unpack(await self._stream.receive_exactly(FRAME_HEADER.size))
            self._unread[STDOUT if output == STDOUT else STDERR].append(await self._stream.receive_exactly(size))
        except DISCONNECTED:
            self.has_ended = True

    async def next_of(self, output: int) -> bytes:
        unread = self._unread[output]
        while not unread:
            if self.has_ended:
                raise anyio.EndOfStream
            async with self._reading:
                if not unread and not self.has_ended:
                    await self._read_one()
        return unread.popleft()


class _Output(ByteReceiveStream):
    def __init__(self, frames: _Frames, output: int, connection: SocketStream) -> None:
        self._frames = frames
        self._output = output
        self._connection = connection

    async def receive(self, max_bytes: int = 65536) -> bytes:
        return await self._frames.next_of(self._output)

    async def aclose(self) -> None:
        await self._connection.aclose()


class Command:
    """As much of anyio's `Process` as Inspect uses. As with `docker exec`, killing it leaves the command running."""

    pid = 0

    def __init__(self, socket: str, exec_id: str, connection: SocketStream, stream: BufferedByteReceiveStream) -> None:
        self._socket = socket
        self._exec_id = exec_id
        self._frames = _Frames(stream)
        self.returncode: int | None = None
        self.stdin = _Input(connection)
        self.stdout = _Output(self._frames, STDOUT, connection)
        self.stderr = _Output(self._frames, STDERR, connection)

    @classmethod
    async def start(cls, socket: str, container: str, settings: dict[str, Any]) -> "Command":
        """Raises `RefusedError` only if nothing has run."""
        streams = {"AttachStdin": True, "AttachStdout": True, "AttachStderr": True}
        created = await ask(socket, "POST", f"/containers/{container}/exec", {**settings, **streams})
        connection = await anyio.connect_unix(socket)
        try:
            head = f"POST /exec/{created['Id']}/start HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: tcp"
            status, stream = await _send(connection, head, {})
            if status >= 300:
                raise RefusedError
        except BaseException:
            await anyio.aclose_forcefully(connection)
            raise
        return cls(socket, created["Id"], connection, stream)

    async def wait(self) -> int:
        while self.returncode is None:
            try:
                state = await ask(self._socket, "GET", f"/exec/{self._exec_id}/json")
            except RefusedError:
                # The container or its daemon is gone, and this status makes the plugin look for that.
                state = {"Running": False, "ExitCode": KILLED}
            if state["Running"] or state["ExitCode"] is None:
                await anyio.sleep(STATUS_PAUSE_SECONDS)
            else:
                self.returncode = state["ExitCode"]
        return self.returncode

    def kill(self) -> None:
        self._frames.has_ended = True
        self.returncode = KILLED

    terminate = kill
