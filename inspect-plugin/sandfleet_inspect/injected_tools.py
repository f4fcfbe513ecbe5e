"""Notes which archive of its tools Inspect unpacks into a sample's sandbox, so that the snapshot can leave them out."""

from typing import Any

from .guard import Guard
from .internals import SANDBOX_TOOLS_DIR, sample_active, tool_injection


def note_injected_tools(guard: Guard) -> None:
    extract = tool_injection._extract_tools_tree

    async def extract_and_note(sandbox: Any, name: str, *args: Any, **kwargs: Any) -> None:
        if active := sample_active():
            archive = tool_injection._binaries_dir() / name
            guard.tools[active.sample_uuid] = {"archive": str(archive), "folder": SANDBOX_TOOLS_DIR}
        await extract(sandbox, name, *args, **kwargs)

    setattr(tool_injection, "_extract_tools_tree", extract_and_note)  # noqa: B010
