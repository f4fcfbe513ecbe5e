"""The Inspect plugin's client of the guard. It is loaded by its path, since its package needs Inspect."""

import importlib.util
import json
import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sandfleet_inspect import guard as client
else:
    _spec = importlib.util.spec_from_file_location(
        "sandfleet", Path(__file__).parents[2] / "sandfleet_inspect/guard.py"
    )
    client = importlib.util.module_from_spec(_spec)
    _spec.loader.exec_module(client)

__all__ = ["client", "run_guard"]


@cache
def run_guard() -> client.Guard:
    return client.Guard(json.loads(os.environ["SANDFLEET_GUARD"]))
