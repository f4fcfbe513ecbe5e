"""Ordinary Inspect tasks that know nothing of sandfleet. The mock model runs each sample's input with `bash`."""

from typing import Any

from inspect_ai import Task, task
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.model import ChatMessage, ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import Generate, Solver, TaskState, generate, solver, use_tools
from inspect_ai.tool import Tool, bash, code_execution, think, web_search
from inspect_ai.util import sandbox

TOOLS = {"bash": bash, "think": think, "web_search": lambda: web_search("openai"), "code_execution": code_execution}


def answer(messages: list[ChatMessage], tools: list[Any], *_: Any) -> ModelOutput:
    last = messages[-1]
    if last.role == "user" and any(tool.name == "bash" for tool in tools):
        output = ModelOutput.for_tool_call("mockllm", "bash", {"command": last.text})
    else:
        output = ModelOutput.from_content("mockllm", last.text)
    # Counting tokens would download a vocabulary.
    output.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)
    return output


@solver
def afterwards() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        if name := state.metadata.get("then_use"):
            sandbox(name)
        if command := state.metadata.get("then_run"):
            await sandbox().exec(["sh", "-c", command])
        return state

    return solve


@task
def shell(samples: str, provider: str | None = "docker", config: str | None = None, tools: Any = "bash") -> Task:
    names = [tools] if isinstance(tools, str) else tools or []
    offered: list[Tool] = [TOOLS[name]() for name in names]
    return Task(
        dataset=json_dataset(samples, FieldSpec(sandbox="sandbox", setup="setup")),
        solver=[use_tools(offered), generate(), afterwards()],
        scorer=includes(),
        sandbox=(provider, config) if provider and config else provider,
        model=get_model("mockllm/model", custom_outputs=answer),
    )
