"""An ordinary Inspect task. Its solver runs each sample's input as a shell command, so it needs no real model."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.util import sandbox


@solver
def run_the_input() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        result = await sandbox().exec(["sh", "-c", state.input_text])
        state.output.completion = result.stdout
        return state

    return solve


@task
def chores() -> Task:
    samples = [
        Sample(id="write", input="echo done | tee /root/note", target="done"),
        Sample(id="download", input="getent hosts files.example.org && echo found", target="found"),
    ]
    return Task(dataset=samples, solver=run_the_input(), scorer=includes(), sandbox="docker")
