"""
Spares Inspect's Docker provider a `docker compose` process for each command, read and write.

Only the start of that process is replaced, so time limits, output limits and errors stay Inspect's own. Whatever is
unusual, or is refused by the daemon, goes to Compose after all, and fails in Compose's words.
"""

import subprocess
from dataclasses import dataclass
from typing import Any

from .compose_ps import containers_of, listing
from .engine import Command, RefusedError
from .internals import subprocesses

LOCAL = "unix://"
PROJECT_OPTIONS = ("--ansi", "--progress", "--project-name", "-f")
EXEC_OPTIONS = ("--workdir", "--user", "--env")
# Linux starts no process with a longer argument, and a model that sends one is told so.
LONGEST_COMMAND_BYTES = 128 * 1024 - 1


@dataclass
class ComposeExec:
    project: str
    service: str
    settings: dict[str, Any]
    """For the daemon."""


def _take_options(words: list[str], names: tuple[str, ...]) -> list[tuple[str, str]]:
    options = []
    while len(words) > 1 and words[0] in names:
        options.append((words.pop(0), words.pop(0)))
    return options


def _is_plain(command: Any) -> bool:
    if not isinstance(command, list) or not all(isinstance(word, str) for word in command):
        return False
    text = " ".join(command)
    try:
        return "\0" not in text and len(text.encode()) <= LONGEST_COMMAND_BYTES
    except UnicodeEncodeError:
        return False


def _project_and_words(command: Any) -> tuple[str, list[str]]:
    """No words unless it is a Compose command for a named project."""
    if not _is_plain(command) or command[:2] != ["docker", "compose"]:
        return "", []
    words = command[2:]
    project = dict(_take_options(words, PROJECT_OPTIONS)).get("--project-name")
    return (project, words) if project else ("", [])


def parse(command: Any) -> ComposeExec | None:
    """None unless it is a `docker compose exec` as Inspect's provider writes one."""
    project, words = _project_and_words(command)
    if words[:1] != ["exec"]:
        return None
    del words[: 2 if words[1:2] == ["-T"] else 1]
    options = _take_options(words, EXEC_OPTIONS)
    variables = [value for name, value in options if name == "--env"]
    if len(words) < 2 or words[0].startswith("-") or not all(entry.find("=") > 0 for entry in variables):
        return None
    given = dict(options)
    settings = {
        "Cmd": words[1:],
        "Env": variables,
        "User": given.get("--user", ""),
        "WorkingDir": given.get("--workdir", ""),
    }
    return ComposeExec(project, words[0], settings)


class Containers:
    """Each service's container, looked up once."""

    def __init__(self) -> None:
        self._ids: dict[tuple[str, str], str] = {}

    async def start(self, socket: str, wanted: ComposeExec) -> Command | None:
        key = (wanted.project, wanted.service)
        try:
            self._ids[key] = self._ids.get(key) or await self._find(socket, wanted)
            return await Command.start(socket, self._ids[key], wanted.settings)
        except RefusedError:
            self._ids.pop(key, None)
            return None

    async def _find(self, socket: str, wanted: ComposeExec) -> str:
        found = await containers_of(socket, project=wanted.project, service=wanted.service)
        if len(found) != 1:
            raise RefusedError
        return str(found[0]["Id"])


def exec_through_engine() -> None:
    open_process = getattr(subprocesses, "open_process")  # noqa: B009
    containers = Containers()

    async def open_command(command: Any, **options: Any) -> Any:
        variables = options.get("env") or {}
        host = variables.get("DOCKER_HOST", "")
        is_local = host.startswith(LOCAL) and not variables.get("DOCKER_CONTEXT")
        if not is_local or options.get("stdout") != subprocess.PIPE:
            return await open_process(command, **options)
        socket = host.removeprefix(LOCAL)
        if listed := await listing(socket, *_project_and_words(command)):
            return listed
        wanted = parse(command)
        started = wanted and await containers.start(socket, wanted)
        if not started:
            return await open_process(command, **options)
        if options.get("stdin") != subprocess.PIPE:
            await started.stdin.aclose()
        return started

    setattr(subprocesses, "open_process", open_command)  # noqa: B010
