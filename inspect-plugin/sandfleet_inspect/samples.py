"""One provider's life cycle, with sandfleet's verdict before each step."""

import asyncio
import contextlib
import logging
import os
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import Any

import anyio
import anyio.lowlevel
from inspect_ai.util import SandboxEnvironment, SandboxEnvironmentConfigType, SandboxEnvironmentSpec
from pydantic import BaseModel

from . import record
from .guard import Guard, Message, SandboxLostError, SandfleetError, sandbox_name
from .internals import sample_active, sandbox_prebuilt
from .loss import watch_for_loss
from .warm import WarmPool

logger = logging.getLogger(__name__)

Config = SandboxEnvironmentConfigType | None
Environments = dict[str, SandboxEnvironment]


@dataclass
class GuardedSample:
    uuid: str
    """Empty while the sandbox is warm."""
    task_name: str
    name: str
    """Its sandbox's name in the run."""
    config: Config = None
    """As it was admitted."""
    environments: Environments = field(default_factory=dict)
    """With those that the task is not given."""


class GuardedSamples:
    def __init__(self, guard: Guard, name: str, provider: type[SandboxEnvironment]) -> None:
        self._guard = guard
        self._name = name
        self._provider = provider
        self._first_metadata: dict[str, dict[str, str]] = {}
        self._set_up: dict[str, tuple[str, Config]] = {}
        self._setting_up = anyio.Lock()
        self._live: dict[int, GuardedSample] = {}
        self._has_kept = False
        self._pool: WarmPool[GuardedSample] | None = None
        if name == guard.provider:
            guard.default_concurrency = provider.default_concurrency()

    async def task_init_environment(self, config: Config, metadata: dict[str, str]) -> dict[str, str]:
        self._first_metadata.setdefault(_key(config), metadata)
        return {}

    async def task_init(self, task_name: str, config: Config) -> None:
        # A configuration that is refused here is refused again for each of its samples, and the others still run.
        with contextlib.suppress(SandfleetError):
            metadata = self._first_metadata.get(_key(config), {})
            await self._ensure_set_up(task_name, config, metadata)
            if self._guard.warm and self._pool is None and _is_asyncio():
                self._pool = WarmPool(self._guard.warm, self._remove_unused)
                fingerprint = await self._fingerprint(config, metadata)
                self._pool.fill(fingerprint, partial(self._start_warm, task_name, config, metadata))

    async def sample_init(self, task_name: str, config: Config, metadata: dict[str, str]) -> Environments:
        active = sample_active()
        if active is None:
            raise SandfleetError("sandfleet: a sandbox outside any sample cannot be audited")
        identity = {"task": task_name, "id": str(active.sample.id), "epoch": active.epoch, "uuid": active.sample_uuid}
        name = sandbox_name(f"{task_name[:12]}-{active.sample.id}", f"e{active.epoch}")
        at_once = self._guard.samples_at_once.get(active.eval_id, 1)

        sample = GuardedSample(active.sample_uuid, task_name, name)
        self._guard.stopped.discard(sample.uuid)
        try:
            reply = await self._claim(sample, config, metadata, sample=identity, atOnce=at_once)
            if reply is None:
                sample.config, reply = await self._admit(name, config, metadata, sample=identity, atOnce=at_once)
                self._guard.notes[sample.uuid] = reply.get("note", {})
                await self._ensure_set_up(task_name, config, metadata)
                reply = {**await self._start(sample, metadata), **reply}
            if reply.get("awaitsReady"):
                self._guard.in_setup[sample.uuid] = sample.name
        except BaseException as error:
            # The guard has recorded its own errors, and a cancellation is no failure to start.
            if isinstance(error, Exception) and not isinstance(error, SandfleetError):
                await self._report_failure(sample.name, error)
            await self._end(sample, {"hasFailed": True, "isUnused": True})
            raise

        hidden = reply.get("hidden", [])
        visible = {service: each for service, each in sample.environments.items() if service not in hidden}
        for environment in visible.values():
            watch_for_loss(self._guard, sample.uuid, sample.name, environment)
        self._live[id(next(iter(visible.values())))] = sample
        return visible

    async def sample_cleanup(
        self, task_name: str, config: Config, environments: Environments, interrupted: bool
    ) -> None:
        sample = self._live.pop(id(next(iter(environments.values()))))
        outcome: Message = record.outcome()
        self._guard.in_setup.pop(sample.uuid, None)
        not_ready = self._guard.not_ready.pop(sample.name, None)
        if tools := self._guard.tools.pop(sample.uuid, None):
            outcome["tools"] = tools
        lost = await self._end(sample, {**outcome, "hasFailed": interrupted or outcome["hasFailed"]})
        failure = not_ready or lost
        if failure:
            record.void_scores(str(failure))
        if interrupted:
            return
        # If the task was cancelled meanwhile, Inspect logs the sample only if it learns of that here.
        await anyio.lowlevel.checkpoint()
        if failure and not record.has_error():
            raise failure

    async def task_cleanup(self, task_name: str, config: Config, cleanup: bool) -> None:
        pool, self._pool = self._pool, None
        if pool:
            with anyio.CancelScope(shield=True):
                await pool.drain()
        if set_up := self._set_up.pop(_key(config), None):
            name, admitted = set_up
            # The provider's last sweep would take a sandbox whose snapshot is still owed. The run's end sees to that.
            await self._provider.task_cleanup(task_name, admitted, cleanup and not self._has_kept)
            await self._release(name)

    async def _start(self, sample: GuardedSample, metadata: dict[str, str]) -> Message:
        """Has the provider start what was admitted, and the guard adopt it."""
        sample.environments = await self._provider.sample_init(sample.task_name, sample.config, metadata)
        identify = attrgetter(self._guard.identity_attribute)
        identities = {service: str(identify(environment)) for service, environment in sample.environments.items()}
        return await self._guard.ask("adopt", name=sample.name, identities=identities, sendsReady=True)

    async def _start_warm(self, task_name: str, config: Config, metadata: dict[str, str]) -> GuardedSample | None:
        warm = GuardedSample("", task_name, sandbox_name(task_name, "warm"))
        try:
            warm.config, _ = await self._admit(warm.name, config, metadata, isWarm=True)
            await self._start(warm, metadata)
        except Exception as error:
            logger.warning("sandfleet: a sandbox could not be started ahead of its sample: %s", error)
            await self._remove_unused(warm)
            return None
        return warm

    async def _claim(self, own: GuardedSample, config: Config, metadata: dict[str, str], **more: Any) -> Message | None:
        """Gives the sample a warm sandbox, if one was made from the same configuration and is still sound."""
        if self._pool is None:
            return None
        try:
            fingerprint = await self._fingerprint(config, metadata)
        except SandfleetError:
            # `admit` refuses it again, and records that.
            return None
        warm = await self._pool.take(fingerprint, partial(self._start_warm, own.task_name, config, metadata))
        if warm is None:
            return None
        # From here on the sample's end removes the sandbox, whatever becomes of the claim.
        own_name = own.name
        own.name, own.config, own.environments = warm.name, warm.config, warm.environments
        reply = await self._guard.ask("claim", name=warm.name, fingerprint=fingerprint, **more)
        if "lost" not in reply:
            self._guard.notes[own.uuid] = reply.get("note", {})
            return reply
        own.name, own.config, own.environments = own_name, None, {}
        await self._remove_unused(warm)
        return None

    async def _remove_unused(self, warm: GuardedSample) -> None:
        """What cannot be removed here goes when the run ends."""
        with anyio.CancelScope(shield=True):
            if warm.environments:
                await self._guard.save(warm.name, {"hasFailed": False, "isUnused": True}, {})
                with contextlib.suppress(Exception):
                    await self._provider.sample_cleanup(warm.task_name, warm.config, warm.environments, False)
            await self._release(warm.name)

    async def _fingerprint(self, config: Config, metadata: Message) -> str:
        reply = await self._ask_about("match", sandbox_name("match", "any"), config, metadata)
        return str(reply["fingerprint"])

    async def _ask_about(self, kind: str, name: str, config: Config, metadata: Message, **more: Any) -> Message:
        return await self._guard.ask(
            kind,
            name=name,
            provider=self._name,
            config=_as_json(config),
            metadata={str(key): str(value) for key, value in metadata.items()},
            variables=dict(os.environ),
            isPrebuilt=sandbox_prebuilt(),
            **more,
        )

    async def _admit(self, name: str, config: Config, metadata: Message, **more: Any) -> tuple[Config, Message]:
        reply = await self._ask_about("admit", name, config, metadata, **more)
        admitted = reply.get("config")
        if isinstance(admitted, dict):
            admitted = SandboxEnvironmentSpec.model_validate({"type": self._name, "config": admitted}).config
        if not isinstance(admitted, BaseModel | str | None):
            raise SandfleetError(f"sandfleet: the {self._name} provider cannot read the admitted configuration")
        return admitted, reply

    async def _ensure_set_up(self, task_name: str, config: Config, metadata: dict[str, str]) -> None:
        """The provider's `task_init` builds and pulls, so it too sees only a configuration that was admitted."""
        async with self._setting_up:
            if _key(config) in self._set_up:
                return
            name = sandbox_name(task_name, "setup")
            try:
                admitted, _ = await self._admit(name, config, metadata)
                await self._provider.task_init(task_name, admitted)
            except BaseException:
                await self._release(name)
                raise
            self._set_up[_key(config)] = (name, admitted)

    async def _report_failure(self, name: str, error: Exception) -> None:
        """Inspect returns 0 even if no sandbox started, so the run has to be told."""
        lines = [line.strip() for line in str(error).strip().splitlines()] or [type(error).__name__]
        # A provider says what happened first, and why at the end of its tool's output.
        message = " ".join(lines[:1] + lines[1:][-1:])
        with anyio.CancelScope(shield=True), contextlib.suppress(SandfleetError):
            await self._guard.ask("fail", name=name, message=message[:1000])

    async def _end(self, sample: GuardedSample, outcome: Message) -> SandboxLostError | None:
        """Saves the sandbox, notes that on the sample, and removes it."""
        with anyio.CancelScope(shield=True):
            note = self._guard.notes.pop(sample.uuid, self._guard.empty_note)
            reply = await self._guard.save(sample.name, outcome, note) if sample.environments else {}
            record.keep_note(reply.get("note", note))
            lost = SandboxLostError(reply["lost"]) if "lost" in reply else None
            if reply.get("isStopped"):
                self._guard.stopped.add(sample.uuid)
            if reply.get("isKept"):
                self._has_kept = True
                return lost
            if sample.environments:
                # Told of an interruption, a provider would put off its clean-up until every task has ended.
                removal = self._provider.sample_cleanup(sample.task_name, sample.config, sample.environments, False)
                with contextlib.suppress(Exception) if lost else contextlib.nullcontext():
                    await removal
            await self._release(sample.name)
        return lost

    async def _release(self, name: str) -> None:
        with anyio.CancelScope(shield=True):
            try:
                await self._guard.ask("release", name=name)
            except SandfleetError as error:
                logger.warning("%s. What is left of %s goes when the run ends.", error, name)


def _is_asyncio() -> bool:
    """Under Trio no task can outlive its caller, so nothing is kept warm."""
    return anyio.get_cancelled_exc_class() is asyncio.CancelledError


def _key(config: Config) -> str:
    return config.model_dump_json() if isinstance(config, BaseModel) else repr(config)


def _as_json(config: Config) -> Any:
    if isinstance(config, BaseModel):
        return config.model_dump(mode="json", by_alias=True, exclude_none=True)
    return os.path.realpath(config) if config and os.path.exists(config) else config
