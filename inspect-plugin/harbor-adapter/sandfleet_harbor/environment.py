"""Harbor's own Docker provider, which starts only what the guard has admitted."""

import contextlib
import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, override

from harbor.constants import MAIN_SERVICE_NAME
from harbor.environments.base import ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities
from harbor.environments.definition import should_use_prebuilt_docker_image
from harbor.environments.docker.docker import DockerEnvironment, _sanitize_docker_compose_project_name
from harbor.models.task.config import NetworkMode, NetworkPolicy

from .client import client, run_guard
from .results import record_of, trial_uri

_started: set[str] = set()


def allowed_names(policies: Sequence[NetworkPolicy]) -> list[str] | None:
    """What any of the policies lets through; None if one is public. Harbor's `*.` stands for any number of labels."""
    if any(policy.network_mode == NetworkMode.PUBLIC for policy in policies):
        return None
    hosts = {host for policy in policies for host in policy.allowed_hosts}
    return sorted(f"*{host}" if host.startswith("*.") else host for host in hosts)


def _write_default_service(folder: str) -> Path:
    file = Path(folder, "default-service.json")
    file.write_text(json.dumps({"services": {MAIN_SERVICE_NAME: {"x-default": True}}}))
    return file


class GuardedEnvironment(DockerEnvironment):
    _name: str | None = None
    """The sandbox's name in the run, from the request to admit it until its release."""
    _admitted: Path | None = None
    _has_failed = False
    _is_verifier = False
    _stopped_services: tuple[str, ...] = ()

    @staticmethod
    @override
    def _requires_egress_control(**_: Any) -> bool:
        """Harbor's filter needs NET_ADMIN inside the sandbox. The run's gateway takes its place."""
        return False

    @property
    @override
    def capabilities(self) -> EnvironmentCapabilities:
        # An address or range is accepted, reaches nothing, and is listed among the trial's changes.
        networks = [name for name in EnvironmentCapabilities.model_fields if name.startswith("network_allowlist")]
        supported = [*networks, "disable_internet", "dynamic_network_policy", "docker_compose", "gpus"]
        return EnvironmentCapabilities(**dict.fromkeys(supported, True))

    @property
    @override
    def _docker_compose_paths(self) -> list[Path]:
        return [self._admitted] if self._admitted else super()._docker_compose_paths

    @override
    def _compose_env_vars(self, include_os_env: bool = True) -> dict[str, str]:
        # The admitted file has no variables left, and a task's own could point Compose at another daemon.
        return dict(os.environ) if self._admitted else super()._compose_env_vars(include_os_env)

    @override
    async def start(self, force_build: bool) -> None:
        guard = run_guard()
        record = record_of(self.trial_paths.trial_dir)
        if record.lost:
            raise record.lost
        name = self._name = client.sandbox_name(self.environment_name, "trial")
        _started.add(name)
        self._is_verifier = len(record.notes) > 0
        record.notes[name] = guard.empty_note
        self._has_failed = True

        policies = [self.network_policy, *self._phase_network_policies]
        reply = await self._admit(name, force_build, allowed_names(policies))
        record.notes[name] = reply["note"]
        self._admitted = Path(reply["config"])
        try:
            await self._run_docker_compose_command(["up", *self.runtime().up_args])
        except RuntimeError as error:
            cause = str(error).partition("Stdout: ")[2].strip().splitlines()[-2:]
            await guard.ask("fail", name=name, message=f"Compose could not start it: {' '.join(cause)}"[:1000])
            raise
        project = _sanitize_docker_compose_project_name(self.session_id)
        await guard.ask("adopt", name=name, identities={MAIN_SERVICE_NAME: project})
        if any(policy != self.network_policy for policy in policies):
            await self._apply_network_policy(self.network_policy)

        await self._upload_environment_dir_after_start()
        await self.ensure_dirs(self._mount_targets(writable_only=True))
        self._has_failed = False

    async def _admit(self, name: str, force_build: bool, allow: list[str] | None) -> client.Message:
        """The guard judges the very files that Harbor would give to Compose."""
        self._use_prebuilt = should_use_prebuilt_docker_image(
            self.environment_dir, docker_image=self.task_env_config.docker_image, force_build=force_build
        )
        trial_dir = self.trial_paths.trial_dir
        uuid = f"{trial_uri(trial_dir)}#{name}" if self._is_verifier else trial_uri(trial_dir)
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(self._cleanup_mounts_compose_file)
            cleanup.callback(self._cleanup_env_compose_file)
            cleanup.callback(self._cleanup_resources_compose_file)
            self._mounts_compose_path = self._write_mounts_compose_file()
            self._env_compose_path = self._write_env_compose_file()
            self._resources_compose_path = await self._write_resources_compose_file()
            default_service = _write_default_service(cleanup.enter_context(tempfile.TemporaryDirectory()))
            files = [str(path.resolve()) for path in (*self._docker_compose_paths, default_service)]
            return await run_guard().ask(
                "admit",
                name=name,
                provider="docker",
                config={"composeFiles": files, "projectDirectory": str(self.environment_dir.resolve())},
                metadata={},
                variables=self._compose_env_vars(),
                sample={"task": self.environment_name, "id": trial_dir.name, "epoch": 1, "uuid": uuid},
                atOnce=len(_started),
                **({} if allow is None else {"allow": allow}),
            )

    @override
    async def _apply_network_policy(self, network_policy: NetworkPolicy) -> None:
        await run_guard().ask("switch", name=self._name, allow=allowed_names([network_policy]))

    @override
    async def _compose_exec(self, *args: Any, **kwargs: Any) -> ExecResult:
        result = await super()._compose_exec(*args, **kwargs)
        if result.return_code != 0:
            # With no answer, the trial's end settles it.
            reply: client.Message = {}
            with contextlib.suppress(client.SandfleetError):
                reply = await run_guard().ask("check", name=self._name, stopped=self._stopped_services)
            if "lost" in reply:
                raise client.SandboxLostError(reply["lost"])
        return result

    @override
    async def stop_service(self, service: str) -> None:
        self._stopped_services += (service,)
        await super().stop_service(service)

    @override
    async def stop(self, delete: bool) -> None:
        """A run leaves nothing behind, whatever `delete` says: the snapshot takes the place of a kept container."""
        name, self._name = self._name, None
        if name is None:
            return
        _started.discard(name)
        if self._admitted:
            reply = await self._save(name)
            if reply.get("isKept"):
                return
            await self._run_docker_compose_command(["down", "--volumes", "--timeout", "0"], check=False)
        # What cannot be released goes when the run ends.
        with contextlib.suppress(client.SandfleetError):
            await run_guard().ask("release", name=name)

    async def _save(self, name: str) -> client.Message:
        record = record_of(self.trial_paths.trial_dir)
        has_failed = self._has_failed or self.trial_paths.exception_message_path.exists()
        outcome = {"hasFailed": has_failed, "stopped": self._stopped_services}
        reply = await run_guard().save(name, outcome, record.notes[name])
        record.notes[name] = reply.get("note", record.notes[name])
        if "lost" in reply:
            record.lost = client.SandboxLostError(reply["lost"])
        return reply
