"""`samples.warm`: sandboxes that start while other samples run. The guard gives each to one sample at most."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Sandbox = TypeVar("Sandbox")
Start = Callable[[], Coroutine[Any, Any, Sandbox | None]]


@dataclass
class _Waiting(Generic[Sandbox]):
    fingerprint: str
    started: "asyncio.Task[Sandbox | None]"
    """Gives None if the sandbox failed to start. A sample's own attempt then says why."""


class WarmPool(Generic[Sandbox]):
    """It lasts from a batch's first `task_init`, whose context belongs to no sample, to its `task_cleanup`."""

    def __init__(self, size: int, remove: Callable[[Sandbox], Awaitable[None]]) -> None:
        self._size = size
        self._remove = remove
        self._context = contextvars.copy_context()
        self._waiting: list[_Waiting[Sandbox]] = []
        self._removals: list[asyncio.Task[None]] = []
        self._seen: set[str] = set()

    def fill(self, fingerprint: str, start: Start[Sandbox]) -> None:
        while len(self._waiting) < self._size:
            self._waiting.append(_Waiting(fingerprint, self._context.run(asyncio.create_task, start())))

    async def take(self, fingerprint: str, start: Start[Sandbox]) -> Sandbox | None:
        """The oldest that fits, even if it is still starting. `start` makes another like it."""
        found = next((each for each in self._waiting if each.fingerprint == fingerprint), None)
        has_recurred = fingerprint in self._seen
        self._seen.add(fingerprint)
        if found:
            self._waiting.remove(found)
        elif has_recurred and len(self._waiting) >= self._size:
            self._drop(self._waiting.pop(0))
        # Where each sample has a configuration of its own, nothing more is started.
        is_wanted_again = has_recurred or (found is not None and len(self._seen) == 1)
        sandbox = await self._started(found) if found else None
        # Only now, since others that start beside it would slow the one that a sample waits for.
        if is_wanted_again:
            self.fill(fingerprint, start)
        return sandbox

    async def _started(self, waiting: _Waiting[Sandbox]) -> Sandbox | None:
        try:
            return await asyncio.shield(waiting.started)
        except BaseException:
            self._waiting.insert(0, waiting)
            raise

    def _drop(self, waiting: _Waiting[Sandbox]) -> None:
        async def remove() -> None:
            if sandbox := await waiting.started:
                await self._remove(sandbox)

        self._removals.append(self._context.run(asyncio.create_task, remove()))

    async def drain(self) -> None:
        while self._waiting:
            self._drop(self._waiting.pop())
        await asyncio.gather(*self._removals)
