"""Tells the run where its logs are. Inspect only logs a hook's error, so nothing here enforces anything."""

import os

from inspect_ai.hooks import (
    EvalSetStart,
    Hooks,
    SampleAttemptStart,
    SampleInit,
    SampleScoring,
    TaskEnd,
    TaskStart,
    hooks,
)

from .guard import Guard, SandfleetError
from .internals import sample_active
from .record import keep_note

# The name in INSPECT_REQUIRED_HOOKS.
HOOK_NAME = "sandfleet_inspect/guard"


class RunHooks(Hooks):
    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._reported: set[str] = set()
        self._without_cleanup: set[str] = set()

    def enabled(self) -> bool:
        # Inspect first asks this as it starts, so the guard loads while the tasks do.
        self._guard.start()
        return True

    async def on_eval_set_start(self, data: EvalSetStart) -> None:
        await self._report(data.log_dir, is_set=True)

    async def on_task_start(self, data: TaskStart) -> None:
        config, dataset = data.spec.config, data.spec.dataset
        if config.sandbox_cleanup is False:
            self._without_cleanup.add(data.eval_id)
        samples = len(dataset.sample_ids) if dataset.sample_ids else dataset.samples
        limits = [samples and samples * (config.epochs or 1), config.max_samples, config.max_sandboxes]
        if config.max_sandboxes is None:
            limits.append(self._guard.default_concurrency)
        self._guard.samples_at_once[data.eval_id] = min((limit for limit in limits if limit), default=1)

    async def on_sample_init(self, data: SampleInit) -> None:
        if active := sample_active():
            await self._report(active.log_location)

    async def on_sample_attempt_start(self, data: SampleAttemptStart) -> None:
        """Inspect has copied the sample's files and run its script, and the solvers come next."""
        guard = self._guard
        if name := guard.in_setup.pop(data.sample_id, None):
            guard.not_ready[name] = SandfleetError("sandfleet: the sample's setup was not ended")
            try:
                await guard.ask("ready", name=name)
                del guard.not_ready[name]
            except SandfleetError as error:
                guard.not_ready[name] = error

    async def on_sample_scoring(self, data: SampleScoring) -> None:
        # Any other sample gets its note from the provider's clean-up, when no scorer can see it any more.
        if data.sample_id not in self._guard.notes:
            keep_note(self._guard.empty_note)
        elif data.eval_id in self._without_cleanup:
            keep_note({**self._guard.notes.pop(data.sample_id), "unknown": ["Inspect ran with --no-sandbox-cleanup"]})

    async def on_task_end(self, data: TaskEnd) -> None:
        await self._report(data.log.location)
        # A set deletes the log of an attempt that it has retried.
        if data.eval_set_id and data.log.status != "success" and data.log.location:
            await self._guard.ask("audit", location=_absolute(data.log.location))

    async def _report(self, location: str, is_set: bool = False) -> None:
        if location and location not in self._reported:
            self._reported.add(location)
            await self._guard.ask("log", location=_absolute(location), isSet=is_set)


def _absolute(location: str) -> str:
    path = location.removeprefix("file://")
    return path if "://" in path else os.path.abspath(path)


def register_hooks(guard: Guard) -> None:
    class BoundHooks(RunHooks):
        def __init__(self) -> None:
            super().__init__(guard)

    # Inspect puts the name of a class's package before the hook's, but only if it finds that package installed.
    BoundHooks.__module__ = "builtins"
    hooks(HOOK_NAME, "Holds each sample to the sandfleet run's profile.")(BoundHooks)
