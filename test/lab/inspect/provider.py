"""Inspect's own conformance suite for sandboxes, and more cases. Each sample writes what it saw to `seen-ID.json`."""

import json
import os
from typing import Any

import anyio
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.solver import solver
from inspect_ai.util import sandbox
from inspect_ai.util._sandbox import self_check

CASES = {
    "no such program": {"cmd": ["absent"]},
    "not a program": {"cmd": ["/etc/passwd"]},
    "no such folder": {"cmd": ["true"], "cwd": "/absent"},
    "no such user": {"cmd": ["true"], "user": "absent"},
    "a zero byte": {"cmd": ["echo", "a\0b"]},
    "too long": {"cmd": ["echo", "a" * 200_000]},
    "options of its own": {"cmd": ["echo", "--user", "-T", "--help"]},
    "variables": {"cmd": ["sh", "-c", 'echo "$A|$B|$C"'], "env": {"A": "1,2=3", "B": "", "C": "$HOME\n"}},
    "a signal": {"cmd": ["sh", "-c", "kill -9 $$"]},
    "both outputs": {"cmd": ["sh", "-c", "seq 40000; seq 40000 >&2; printf '\\377'; exit 3"]},
    "unread input": {"cmd": ["sh", "-c", "echo ran >>/runs; cat /runs"], "input": "x", "timeout": 60},
    "a child that stays": {"cmd": ["sh", "-c", "sleep 100 & echo left"]},
    "closed outputs": {"cmd": ["sh", "-c", "exec >&- 2>&-; sleep 1; exit 4"]},
}


async def outcome_of(work: Any) -> str:
    try:
        return repr(await work)
    except Exception as error:
        return f"raised {type(error).__name__}"


@solver
def observe() -> Any:
    async def solve(state: Any, generate: Any) -> Any:
        if state.sample_id == "suite":
            seen = {name: await outcome_of(getattr(self_check, name)(sandbox())) for name in self_check.__all__}
        else:
            seen = {name: await outcome_of(sandbox().exec(**case)) for name, case in CASES.items()}
        await anyio.Path(os.environ["SEEN"], f"seen-{state.sample_id}.json").write_text(json.dumps(seen))
        return state

    return solve


@task
def provider() -> Task:
    dataset = [Sample(id=name, input=name) for name in ("suite", "cases")]
    return Task(dataset=dataset, solver=observe(), sandbox=("docker", "compose.yaml"))
