"""Holds each Harbor trial to the profile of a sandfleet run. Every Python of the run loads this light file."""

from __future__ import annotations

import importlib.machinery
import sys
from collections.abc import Sequence
from types import ModuleType

# Each module of Harbor, and the function of `patches` that runs once it has loaded. An error there fails the import.
PATCHES = {
    "harbor.cli.jobs": "refuse_hosted_jobs",
    "harbor.environments.factory": "guard_environments",
    "harbor.trial.trial": "record_in_results",
}


class _PatchingLoader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        from . import patches

        getattr(patches, PATCHES[self.name])(module)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name in PATCHES else None
        if spec and spec.origin:
            spec.loader = _PatchingLoader(name, spec.origin)
        return spec


def watch_imports() -> None:
    sys.meta_path.insert(0, _Finder())
