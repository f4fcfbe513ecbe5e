"""Where the adapter takes hold of Harbor: the choice of a provider, and a trial's result."""

import sys
from functools import wraps
from types import ModuleType
from typing import Any, NoReturn

from .client import run_guard

OWN_FAILURE = 125


def _stop(message: str, fix: str) -> NoReturn:
    """Harbor would catch any `Exception`, and go on to the next trial."""
    print(f"sandfleet: {message}\n  fix: {fix}", file=sys.stderr)
    raise SystemExit(OWN_FAILURE)


def refuse_hosted_jobs(_: ModuleType) -> None:
    if "--launch" in sys.argv:
        run_guard()
        _stop("--launch runs the job on Harbor's servers, where this run cannot guard it", "Leave --launch out.")


def _environment_class(environment_type: Any = None, import_path: str | None = None) -> Any:
    guard = run_guard()
    profile = guard.empty_note["profile"]
    provider = import_path or getattr(environment_type, "value", environment_type)
    if provider != "docker":
        _stop(
            f'Harbor would use the provider "{provider}", which this run cannot hold to {profile}',
            "Use `--env docker`.",
        )
    if not profile.startswith("T0."):
        _stop(f"Harbor's agents run any command, and {profile} does not allow that", "Declare T0.")
    if guard.provider != "docker":
        _stop(
            "Harbor is guarded only on Docker, and this run has no Docker sandboxes",
            "Use `backend: docker`, at H1 or H2.",
        )

    from .environment import GuardedEnvironment

    guard.start()
    return GuardedEnvironment


def guard_environments(module: ModuleType) -> None:
    def create_environment(type: Any, *args: Any, **kwargs: Any) -> Any:
        return _environment_class(type)(*args, **kwargs)

    for name, function in (("get_environment_class", _environment_class), ("create_environment", create_environment)):
        if not hasattr(module.EnvironmentFactory, name):
            _stop(
                "this release of Harbor chooses its provider in a way that sandfleet cannot guard", "Use Harbor 0.26."
            )
        setattr(module.EnvironmentFactory, name, staticmethod(function))


def record_in_results(module: ModuleType) -> None:
    create = module.Trial.create

    @wraps(create)
    async def create_with_hook(*args: Any, **kwargs: Any) -> Any:
        from .results import record_at_end

        trial = await create(*args, **kwargs)
        # Before the job adds its own hooks, so that they see the result as it is corrected.
        record_at_end(trial)
        return trial

    module.Trial.create = staticmethod(create_with_hook)
