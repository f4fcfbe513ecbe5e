"""Ends a sample as soon as its sandbox is lost. Inspect would tell the model that a tool failed, and then score it."""

import contextlib
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any

from inspect_ai.util import ExecResult, SandboxEnvironment, SandboxUnavailableError

from .guard import Guard, Message, SandboxLostError, SandfleetError

KILLED = 137

Operation = Callable[..., Awaitable[Any]]


def watch_for_loss(guard: Guard, name: str, environment: SandboxEnvironment) -> None:
    async def require_present() -> None:
        reply: Message = {}
        # With no answer, the sample's end settles it.
        with contextlib.suppress(SandfleetError):
            reply = await guard.ask("check", name=name)
        if "lost" in reply:
            raise SandboxLostError(reply["lost"])

    def watched(operation: Operation) -> Operation:
        @wraps(operation)
        async def call(*args: Any, **kwargs: Any) -> Any:
            if name in guard.not_ready:
                raise guard.not_ready[name]
            try:
                result = await operation(*args, **kwargs)
            except SandboxUnavailableError:
                await require_present()
                raise
            if isinstance(result, ExecResult) and result.returncode == KILLED:
                await require_present()
            return result

        return call

    for method in ("exec", "read_file", "write_file"):
        setattr(environment, method, watched(getattr(environment, method)))
