"""Puts a guard around every sandbox provider that Inspect looks up, whenever that provider was registered."""

from collections.abc import Callable
from functools import cache
from typing import Any

from inspect_ai._util.registry import RegistryInfo, registry_find, registry_unqualified_name
from inspect_ai.util import SandboxEnvironment
from inspect_ai.util._sandbox import registry

from .guard import Guard, SandfleetError
from .samples import GuardedSamples

GUARDED_METHODS = ("task_init_environment", "task_init", "sample_init", "sample_cleanup", "task_cleanup")


def wrap_providers(guard: Guard) -> None:
    # H0 and T2 build no sandbox, and are only audited.
    if guard.provider is None:
        return

    @cache
    def guarded(provider: type[SandboxEnvironment]) -> type[SandboxEnvironment]:
        samples = GuardedSamples(guard, registry_unqualified_name(provider), provider)
        methods = {name: staticmethod(getattr(samples, name)) for name in GUARDED_METHODS}
        return type(provider.__name__, (provider,), {**methods, "guarded_by_sandfleet": True})

    def find(predicate: Callable[[RegistryInfo], bool]) -> list[Any]:
        found: list[Any] = registry_find(predicate)
        return [guarded(provider) for provider in found]

    setattr(registry, "registry_find", find)  # noqa: B010
    if not hasattr(registry.registry_find_sandboxenv("local"), "guarded_by_sandfleet"):
        raise SandfleetError(
            "this release of Inspect finds its sandbox providers in a way that the plugin cannot guard"
        )
