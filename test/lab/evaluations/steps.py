"""A scripted model makes each sample's tool calls. A step passes if its output holds PASS."""

import json
from pathlib import Path
from typing import Any

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, bash_session, python, text_editor

# Each sample has `compose`, and `steps`: names with a tool and its arguments. It may have `files` and `setup`.
SAMPLES = json.loads(Path("samples.json").read_text())


def reply(messages: Any, *_: Any) -> ModelOutput:
    name = next(message.text for message in messages if message.role == "user")
    calls = list(SAMPLES[name]["steps"].values())
    done = sum(message.role == "tool" for message in messages)
    if done < len(calls):
        output = ModelOutput.for_tool_call("mockllm", *calls[done])
    else:
        output = ModelOutput.from_content("mockllm", "done")
    output.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)
    return output


@scorer(metrics=[])
def each_step() -> Any:
    async def score(state: Any, target: Any) -> Score:
        results = [message for message in state.messages if message.role == "tool"]
        outputs = dict(zip(SAMPLES[state.input_text]["steps"], results, strict=True))
        passed = {step: "PASS" in result.text for step, result in outputs.items()}
        failures = {step: f"{result.text} {result.error}" for step, result in outputs.items() if not passed[step]}
        return Score(value=passed, explanation=json.dumps(failures))

    return score


@task
def steps() -> Task:
    used = {tool for sample in SAMPLES.values() for tool, _ in sample["steps"].values()}
    tools = {"bash": bash, "python": python, "bash_session": bash_session, "text_editor": text_editor}
    dataset = [
        Sample(
            id=name,
            input=name,
            sandbox=("docker", str(Path(sample["compose"]).resolve())),
            files=sample.get("files"),
            setup=sample.get("setup"),
        )
        for name, sample in SAMPLES.items()
    ]
    return Task(
        dataset=dataset,
        solver=[use_tools([make() for name, make in tools.items() if name in used]), generate()],
        scorer=each_step(),
        model=get_model("mockllm/model", custom_outputs=reply),
    )
