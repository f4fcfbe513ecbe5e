"""Holds each Inspect AI sample to the profile of a sandfleet run. Outside a run it does nothing."""

import json
import os

if settings := os.environ.get("SANDFLEET_INSPECT"):
    from .compose_exec import exec_through_engine
    from .guard import Guard
    from .hooks import register_hooks
    from .injected_tools import note_injected_tools
    from .loss import spare_siblings
    from .provider import wrap_providers

    _guard = Guard(json.loads(settings))
    wrap_providers(_guard)
    spare_siblings(_guard)
    if _guard.provider == "docker":
        exec_through_engine()
        note_injected_tools(_guard)
    # Last, because the run requires this hook: if anything above fails, Inspect does not start.
    register_hooks(_guard)
