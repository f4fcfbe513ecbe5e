"""Puts a guard around every sandbox provider that Inspect looks up, whenever that provider was registered."""

from collections.abc import Callable
from functools import cache
from typing import Any

from inspect_ai.util import RegistryInfo, SandboxEnvironment, registry_info

from .guard import Guard, SandfleetError
from .internals import provider_registry
from .samples import GuardedSamples

GUARDED_METHODS = ("task_init_environment", "task_init", "sample_init", "sample_cleanup", "task_cleanup")


def wrap_providers(guard: Guard) -> None:
    # H0 and T2 build no sandbox, and are only audited.
    if guard.provider is None:
        return

    @cache
    def guarded(provider: type[SandboxEnvironment]) -> type[SandboxEnvironment]:
        samples = GuardedSamples(guard, registry_info(provider).name.rpartition("/")[2], provider)
        methods = {name: staticmethod(getattr(samples, name)) for name in GUARDED_METHODS}
        return type(provider.__name__, (provider,), {**methods, "guarded_by_sandfleet": True})

    registry_find = getattr(provider_registry, "registry_find")  # noqa: B009

    def find(predicate: Callable[[RegistryInfo], bool]) -> list[Any]:
        found: list[Any] = registry_find(predicate)
        return [guarded(provider) for provider in found]

    setattr(provider_registry, "registry_find", find)  # noqa: B010
    if not hasattr(provider_registry.registry_find_sandboxenv("local"), "guarded_by_sandfleet"):
        raise SandfleetError(
            "this release of Inspect finds its sandbox providers in a way that the plugin cannot guard"
        )
