"""Ends a sample as soon as its sandbox is lost. Inspect would tell the model that a tool failed, and then score it."""

import contextlib
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any

from inspect_ai.util import ExecResult, SandboxEnvironment, SandboxUnavailableError

from .guard import Guard, Message, SandboxLostError, SandfleetError
from .internals import SampleErrorHandler, sample_active

KILLED = 137

Operation = Callable[..., Awaitable[Any]]


def spare_siblings(guard: Guard) -> None:
    """By default one sample's error cancels all the others, and an agent could cause that by tripping a wire."""
    judge_error = SampleErrorHandler.__call__

    def judge(handler: SampleErrorHandler, error: BaseException, *args: Any, **kwargs: Any) -> Any:
        active = sample_active()
        if active and active.sample_uuid in guard.stopped:
            handler = SampleErrorHandler(False, handler.total_samples)
        return judge_error(handler, error, *args, **kwargs)

    setattr(SampleErrorHandler, "__call__", judge)  # noqa: B010


def watch_for_loss(guard: Guard, uuid: str, name: str, environment: SandboxEnvironment) -> None:
    async def require_present() -> None:
        reply: Message = {}
        # With no answer, the sample's end settles it.
        with contextlib.suppress(SandfleetError):
            reply = await guard.ask("check", name=name)
        if reply.get("isStopped"):
            guard.stopped.add(uuid)
        if "lost" in reply:
            raise SandboxLostError(reply["lost"])

    def watched(operation: Operation) -> Operation:
        @wraps(operation)
        async def call(*args: Any, **kwargs: Any) -> Any:
            if name in guard.not_ready:
                raise guard.not_ready[name]
            try:
                result = await operation(*args, **kwargs)
            except (SandboxUnavailableError, RuntimeError):
                await require_present()
                raise
            if isinstance(result, ExecResult) and result.returncode == KILLED:
                await require_present()
            return result

        return call

    for method in ("exec", "read_file", "write_file"):
        setattr(environment, method, watched(getattr(environment, method)))
