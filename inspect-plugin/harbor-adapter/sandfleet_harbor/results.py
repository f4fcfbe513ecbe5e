"""Puts sandfleet's note into a trial's `result.json`, and takes the reward from a trial that lost a sandbox."""

import contextlib
import json
from dataclasses import dataclass, field
from pathlib import Path

from harbor.models.trial.result import ExceptionInfo
from harbor.trial.hooks import TrialEvent, TrialHookEvent
from harbor.trial.trial import Trial

from .client import client, run_guard


@dataclass
class TrialRecord:
    notes: dict[str, client.Message] = field(default_factory=dict)
    """By sandbox: the agent's first, and then those of separate verifiers."""
    lost: client.SandboxLostError | None = None


_records: dict[str, TrialRecord] = {}


def trial_uri(trial_dir: Path) -> str:
    """As in the result. Unlike the trial's id, it stays the same when the trial is retried."""
    return trial_dir.expanduser().resolve().as_uri()


def record_of(trial_dir: Path) -> TrialRecord:
    return _records.setdefault(trial_uri(trial_dir), TrialRecord())


def record_at_end(trial: Trial) -> None:
    async def on_end(event: TrialHookEvent) -> None:
        result = trial.result
        record = _records.pop(result.trial_uri, TrialRecord())
        if record.lost:
            result.exception_info = ExceptionInfo.from_exception(record.lost)
            result.verifier_result = None
            for step in result.step_results or []:
                step.verifier_result = None

        note, *verifiers = list(record.notes.values()) or [run_guard().empty_note]
        written = json.loads(result.model_dump_json())
        written["sandfleet"] = {**note, "verifiers": verifiers}
        trial.paths.result_path.write_text(json.dumps(written, indent=4))
        # A trial that the run was not told of is missing from the audit, which then fails.
        with contextlib.suppress(client.SandfleetError):
            await run_guard().ask("log", location=str(trial.paths.result_path.resolve()), isSet=False)

    trial.add_hook(TrialEvent.END, on_end)
