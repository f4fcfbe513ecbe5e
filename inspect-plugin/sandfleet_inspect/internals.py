"""Every part of Inspect that the plugin uses and Inspect does not export. If one moves, Inspect does not start."""

from inspect_ai._eval.task.error import SampleErrorHandler
from inspect_ai.log._samples import sample_active
from inspect_ai.solver._task_state import sample_state
from inspect_ai.tool._sandbox_tools_utils import sandbox as tool_injection
from inspect_ai.util import _subprocess as subprocesses
from inspect_ai.util._sandbox import registry as provider_registry
from inspect_ai.util._sandbox._cli import SANDBOX_TOOLS_DIR
from inspect_ai.util._sandbox.environment import sandbox_prebuilt

__all__ = [
    "SANDBOX_TOOLS_DIR",
    "SampleErrorHandler",
    "provider_registry",
    "sample_active",
    "sample_state",
    "sandbox_prebuilt",
    "subprocesses",
    "tool_injection",
]
