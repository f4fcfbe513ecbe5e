"""The connection to `sandfleet guard`, which gives every verdict. Its messages are in runtime/inspect/protocol.ts."""

import contextlib
import itertools
import json
import logging
import os
import re
import secrets
import subprocess
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import IO, Any

import anyio
import anyio.to_thread

PROTOCOL = 1
STDERR = 2

logger = logging.getLogger(__name__)

Message = dict[str, Any]


class SandfleetError(RuntimeError):
    """sandfleet refused a sample, or could not vouch for it."""

    def __init__(self, message: str, reply: Message | None = None) -> None:
        super().__init__(message)
        self.reply = reply or {}


class SandboxLostError(SandfleetError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"sandfleet: the sample lost its sandbox, and so has no score: {reason}")


class Guard:
    """Uses threads rather than an event loop's streams, since each `eval()` of a process has a loop of its own."""

    def __init__(self, settings: Message) -> None:
        if settings.get("protocol") != PROTOCOL:
            raise SandfleetError(f"this plugin is from another release of sandfleet. {settings.get('install', '')}")
        self._command: list[str] = settings["command"]
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._ids = itertools.count()
        self._waiting: dict[int, Future[Message]] = {}
        self._is_dead = False
        self.provider: str | None = settings.get("provider")
        self.identity_attribute: str = settings.get("identityAttribute", "")
        self.warm: int = settings.get("warm", 0)
        self.empty_note: Message = settings.get("note", {})
        if contact_file := settings.get("contactFile"):
            # The folder is gone if the run has ended, which the guard will say.
            with contextlib.suppress(OSError):
                Path(contact_file).touch()
        self.notes: dict[str, Message] = {}
        """What `admit` said of each sample that has a sandbox now, by its uuid."""
        self.in_setup: dict[str, str] = {}
        """The sandbox of each sample, by its uuid, for which the guard waits for `ready`."""
        self.not_ready: dict[str, SandfleetError] = {}
        """By sandbox, why setup did not end well. It may be wider than the profile, so it takes no command."""
        self.stopped: set[str] = set()
        """The samples, by uuid, whose present attempt a tripwire or the disk limit has stopped."""
        self.tools: dict[str, Message] = {}
        """By a sample's uuid, the archive that Inspect has unpacked into its sandbox."""
        self.default_concurrency: int | None = None
        self.samples_at_once: dict[str, int] = {}
        """For each evaluation, the most samples that its own size and limits let run together."""

    def start(self) -> IO[bytes]:
        with self._lock:
            if self._process is None:
                # In a session of its own, so that Ctrl-C does not end it before the snapshots.
                pipe = subprocess.PIPE
                self._process = subprocess.Popen(
                    self._command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
                )
                threading.Thread(target=_relay, args=(self._process.stderr,), daemon=True).start()
                threading.Thread(target=self._read, args=(self._process.stdout,), daemon=True).start()
        assert self._process.stdin is not None
        return self._process.stdin

    async def ask(self, kind: str, **fields: Any) -> Message:
        """Raises `SandfleetError` for a refusal, and for any failure to get a verdict."""
        requests = self.start()
        future: Future[Message] = Future()
        with self._lock:
            number = next(self._ids)
            if self._is_dead:
                raise _dead()
            self._waiting[number] = future
        # If the pipe is broken, the reader is about to fail every waiting request.
        with contextlib.suppress(OSError):
            requests.write(json.dumps({"id": number, "kind": kind, **fields}).encode() + b"\n")
            requests.flush()

        reply = await anyio.to_thread.run_sync(future.result, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))
        for warning in reply.get("warnings", []):
            logger.warning("sandfleet: %s", warning)
        if "error" in reply:
            raise SandfleetError(f"sandfleet: {reply['error']}", reply)
        return reply

    async def save(self, name: str, outcome: Message, note: Message) -> Message:
        """Never raises: a sandbox that could not be saved is kept, and its note says why."""
        try:
            return await self.ask("save", name=name, **outcome)
        except SandfleetError as error:
            logger.warning("%s. The sandbox %s is kept until the run ends.", error, name)
            return {"note": {**note, "unknown": [str(error)]}, **error.reply, "isKept": True}

    def _read(self, replies: IO[bytes]) -> None:
        try:
            for line in replies:
                reply = json.loads(line)
                with self._lock:
                    self._waiting.pop(reply["id"]).set_result(reply)
        finally:
            with self._lock:
                self._is_dead = True
                while self._waiting:
                    self._waiting.popitem()[1].set_exception(_dead())


def _relay(messages: IO[bytes]) -> None:
    """Node.js makes a pipe that it inherits non-blocking for all who share it, and Python then drops what won't fit."""
    for line in messages:
        with contextlib.suppress(OSError):
            os.write(STDERR, line)


def _dead() -> SandfleetError:
    return SandfleetError("sandfleet: the guard process has ended, so no sample can be checked or saved")


def sandbox_name(subject: str, suffix: str) -> str:
    """A DNS label of at most 40 characters, since back ends put it into the names of what they create."""
    words = re.sub(r"[^a-z0-9]+", "-", subject.lower()).strip("-")
    start = words if words[:1].isalpha() else f"s{words}"
    return f"{start[:24].rstrip('-')}-{suffix[:6]}-{secrets.token_hex(4)}"
