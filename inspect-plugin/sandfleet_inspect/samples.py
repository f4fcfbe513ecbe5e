"""One provider's life cycle, with sandfleet's verdict before each step."""

import contextlib
import logging
import os
import re
import secrets
from operator import attrgetter
from typing import Any

import anyio
from inspect_ai.event import ErrorEvent, Event, LoggerEvent, SampleLimitEvent, SpanBeginEvent
from inspect_ai.log import transcript
from inspect_ai.log._samples import sample_active
from inspect_ai.util import SandboxEnvironment, SandboxEnvironmentConfigType
from inspect_ai.util._sandbox.environment import deserialize_sandbox_specific_config, sandbox_prebuilt
from pydantic import BaseModel

from .guard import Guard, Message, SandfleetError

logger = logging.getLogger(__name__)

Config = SandboxEnvironmentConfigType | None
Environments = dict[str, SandboxEnvironment]


class GuardedSamples:
    def __init__(self, guard: Guard, name: str, provider: type[SandboxEnvironment]) -> None:
        self._guard = guard
        self._name = name
        self._provider = provider
        self._first_metadata: dict[str, dict[str, str]] = {}
        self._set_up: dict[str, tuple[str, Config]] = {}
        self._setting_up = anyio.Lock()
        self._live: dict[int, tuple[str, Config, Environments]] = {}
        self._has_kept = False
        if name == guard.provider:
            guard.default_concurrency = provider.default_concurrency()

    async def task_init_environment(self, config: Config, metadata: dict[str, str]) -> dict[str, str]:
        self._first_metadata.setdefault(_key(config), metadata)
        return {}

    async def task_init(self, task_name: str, config: Config) -> None:
        # A configuration that is refused here is refused again for each of its samples, and the others still run.
        with contextlib.suppress(SandfleetError):
            await self._ensure_set_up(task_name, config, self._first_metadata.get(_key(config), {}))

    async def sample_init(self, task_name: str, config: Config, metadata: dict[str, str]) -> Environments:
        active = sample_active()
        if active is None:
            raise SandfleetError("sandfleet: a sandbox outside any sample cannot be audited")
        sample = {"task": task_name, "id": str(active.sample.id), "epoch": active.epoch, "uuid": active.sample_uuid}
        name = _sandbox_name(f"{task_name[:12]}-{active.sample.id}", f"e{active.epoch}")
        at_once = self._guard.samples_at_once.get(active.eval_id, 1)

        environments: Environments = {}
        admitted: Config = None
        try:
            admitted, hidden = await self._admit(name, config, metadata, sample=sample, atOnce=at_once)
            await self._ensure_set_up(task_name, config, metadata)
            environments = await self._provider.sample_init(task_name, admitted, metadata)
            identify = attrgetter(self._guard.identity_attribute)
            identities = {service: str(identify(environment)) for service, environment in environments.items()}
            await self._guard.ask("adopt", name=name, identities=identities)
            visible = {service: environment for service, environment in environments.items() if service not in hidden}
            self._live[id(next(iter(visible.values())))] = (name, admitted, environments)
            return visible
        except BaseException as error:
            # The guard has recorded its own errors, and a cancellation is no failure to start.
            if isinstance(error, Exception) and not isinstance(error, SandfleetError):
                await self._report_failure(name, error)
            await self._end(task_name, name, admitted, environments, has_failed=True)
            raise

    async def sample_cleanup(
        self, task_name: str, config: Config, environments: Environments, interrupted: bool
    ) -> None:
        name, admitted, everything = self._live.pop(id(next(iter(environments.values()))))
        await self._end(task_name, name, admitted, everything, has_failed=interrupted or _has_failed())

    async def task_cleanup(self, task_name: str, config: Config, cleanup: bool) -> None:
        if set_up := self._set_up.pop(_key(config), None):
            name, admitted = set_up
            # The provider's last sweep would take a sandbox whose snapshot is still owed. The run's end sees to that.
            await self._provider.task_cleanup(task_name, admitted, cleanup and not self._has_kept)
            await self._release(name)

    async def _admit(self, name: str, config: Config, metadata: Message, **more: Any) -> tuple[Config, list[str]]:
        reply = await self._guard.ask(
            "admit",
            name=name,
            provider=self._name,
            config=_as_json(config),
            metadata={str(key): str(value) for key, value in metadata.items()},
            variables=dict(os.environ),
            isPrebuilt=sandbox_prebuilt(),
            **more,
        )
        admitted = reply.get("config")
        if isinstance(admitted, dict):
            admitted = deserialize_sandbox_specific_config(self._name, admitted)
        if not isinstance(admitted, BaseModel | str | None):
            raise SandfleetError(f"sandfleet: the {self._name} provider cannot read the admitted configuration")
        return admitted, reply.get("hidden", [])

    async def _ensure_set_up(self, task_name: str, config: Config, metadata: dict[str, str]) -> None:
        """The provider's `task_init` builds and pulls, so it too sees only a configuration that was admitted."""
        async with self._setting_up:
            if _key(config) in self._set_up:
                return
            name = _sandbox_name(task_name, "setup")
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

    async def _end(
        self, task_name: str, name: str, config: Config, environments: Environments, has_failed: bool
    ) -> None:
        with anyio.CancelScope(shield=True):
            if environments:
                try:
                    await self._guard.ask("save", name=name, hasFailed=has_failed)
                except SandfleetError as error:
                    self._has_kept = True
                    logger.warning("%s. The sandbox %s is kept until the run ends.", error, name)
                    return
                # Told of an interruption, a provider would put off its clean-up until every task has ended.
                await self._provider.sample_cleanup(task_name, config, environments, False)
            await self._release(name)

    async def _release(self, name: str) -> None:
        with anyio.CancelScope(shield=True):
            try:
                await self._guard.ask("release", name=name)
            except SandfleetError as error:
                logger.warning("%s. What is left of %s goes when the run ends.", error, name)


def _has_failed() -> bool:
    history = transcript().history
    scoring = history.find_last(lambda event: isinstance(event, SpanBeginEvent) and event.name == "scorers")
    return scoring is None or history.find_last(_tells_of_failure) is not None


def _tells_of_failure(event: Event) -> bool:
    # An attempt that will be retried gets no error event, only this warning.
    is_retried = isinstance(event, LoggerEvent) and "Sample error (" in event.message.message
    return is_retried or isinstance(event, ErrorEvent | SampleLimitEvent)


def _key(config: Config) -> str:
    return config.model_dump_json() if isinstance(config, BaseModel) else repr(config)


def _as_json(config: Config) -> Any:
    if isinstance(config, BaseModel):
        return config.model_dump(mode="json", by_alias=True, exclude_none=True)
    return os.path.realpath(config) if config and os.path.exists(config) else config


def _sandbox_name(subject: str, suffix: str) -> str:
    """A DNS label of at most 40 characters, since back ends put it into the names of what they create."""
    words = re.sub(r"[^a-z0-9]+", "-", subject.lower()).strip("-")
    start = words if words[:1].isalpha() else f"s{words}"
    return f"{start[:24].rstrip('-')}-{suffix[:6]}-{secrets.token_hex(4)}"
