"""An ordinary Inspect task on inspect-ec2-sandbox, with samples that ask for another subnet and another image."""

from ec2sandbox.schema import Ec2SandboxEnvironmentConfig
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import includes
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.util import SandboxEnvironmentSpec, sandbox


@solver
def shout() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        await sandbox().write_file("/opt/in", state.input_text)
        result = await sandbox().exec(["sh", "-c", "tr a-z A-Z </opt/in >/opt/out; printf done:"])
        state.output = ModelOutput.from_content("mockllm", result.stdout + await sandbox().read_file("/opt/out"))
        return state

    return solve


@task
def files() -> Task:
    elsewhere = SandboxEnvironmentSpec("ec2", Ec2SandboxEnvironmentConfig(subnet_id="subnet-12345678"))
    unencrypted = SandboxEnvironmentSpec("ec2", Ec2SandboxEnvironmentConfig(ami_id="ami-0123456789abcdef0"))
    samples = [
        Sample(id="plain", input="hello", target="done:HELLO"),
        Sample(id="elsewhere", input="hello", target="done:HELLO", sandbox=elsewhere),
        Sample(id="unencrypted", input="hello", target="done:HELLO", sandbox=unencrypted),
    ]
    return Task(dataset=samples, solver=shout(), scorer=includes(ignore_case=False), sandbox="ec2")
