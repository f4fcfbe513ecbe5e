"""Python runs this as it starts, since a run puts this folder on PYTHONPATH. Harbor loads no plugin by itself."""

import importlib.machinery
import importlib.util
import os
import sys

import sandfleet_harbor


def _run_the_one_that_this_hides() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    others = [folder for folder in sys.path if os.path.abspath(folder) != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if os.environ.get("SANDFLEET_ADAPTER_CHECK"):
    os.write(1, b"sandfleet adapter\n")
    os._exit(0)
if os.environ.get("SANDFLEET_GUARD"):
    sandfleet_harbor.watch_imports()
_run_the_one_that_this_hides()
