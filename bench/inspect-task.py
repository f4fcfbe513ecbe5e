"""A scripted model makes each sample's `bash` calls. The seconds that each waited for its sandbox go to `waits`."""

import time
from typing import Any

import anyio
from inspect_ai import Task, task
from inspect_ai._eval.task import sandbox as sample_sandbox
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessage, ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import Generate, Solver, TaskState, solver, use_tools
from inspect_ai.tool import bash

start_sandbox = sample_sandbox.init_sandbox_environments_sample


async def start_timed(*args: Any, **kwargs: Any) -> Any:
    began = time.monotonic()
    environments = await start_sandbox(*args, **kwargs)
    with open("waits", "a") as waits:  # noqa: ASYNC230
        print(time.monotonic() - began, file=waits)
    return environments


sample_sandbox.init_sandbox_environments_sample = start_timed


@solver
def answer_after(seconds: float) -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        while not state.output.completion.strip().isdigit():
            await anyio.sleep(seconds)
            state = await generate(state, tool_calls="single")
        return state

    return solve


@task
def count(samples: int, calls: int, seconds: float = 0) -> Task:
    """The answer is right only if every call ran once, in a sandbox of the sample's own."""

    def reply(messages: list[ChatMessage], *_: Any) -> ModelOutput:
        if sum(message.role == "tool" for message in messages) < calls:
            output = ModelOutput.for_tool_call("mockllm", "bash", {"command": "echo >>/tmp/n; wc -l </tmp/n"})
        else:
            output = ModelOutput.from_content("mockllm", messages[-1].text.strip() or "0")
        output.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)
        return output

    return Task(
        dataset=[Sample(input="Count.", target=str(calls)) for _ in range(samples)],
        solver=[use_tools(bash(timeout=60)), answer_after(seconds)],
        scorer=includes(),
        sandbox=("docker", "compose.yaml"),
        model=get_model("mockllm/model", custom_outputs=reply),
        message_limit=2 * calls + 4,
    )
