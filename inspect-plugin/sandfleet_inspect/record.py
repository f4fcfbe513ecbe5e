"""The running sample's record in Inspect's log: what it says so far, and what sandfleet adds to it."""

import math

from inspect_ai.event import ErrorEvent, Event, ModelEvent, SampleLimitEvent, ScoreEvent, SpanBeginEvent, ToolEvent
from inspect_ai.log import transcript

from .guard import Message
from .internals import sample_state

NOTE_KEY = "sandfleet"


def keep_note(note: Message | None) -> None:
    if note and (state := sample_state()):
        state.metadata[NOTE_KEY] = note


def void_scores(why: str) -> None:
    """Inspect counts the scores of a sample that fails after scoring. Its metrics skip NaN, as in `Score.unscored`."""
    state = sample_state()
    for score in (state.scores or {}).values() if state else ():
        score.value = math.nan
        score.explanation = why


def has_error() -> bool:
    return transcript().history.find_last(lambda event: isinstance(event, ErrorEvent)) is not None


def outcome() -> dict[str, bool]:
    """How the sample went, in the fields of a `save` request."""
    find_last = transcript().history.find_last
    # An attempt that will be retried gets no error event. It stops before the scorers, or in one of them.
    has_reached_scorers = find_last(lambda event: _begins(event, "scorers")) is not None
    last_scoring = find_last(lambda event: _begins(event, "scorer") or isinstance(event, ScoreEvent))
    is_scored = has_reached_scorers and not isinstance(last_scoring, SpanBeginEvent)
    limit = find_last(lambda event: isinstance(event, SampleLimitEvent))
    return {
        "hasFailed": not is_scored or limit is not None or has_error(),
        "isOutOfTime": isinstance(limit, SampleLimitEvent) and limit.type in ("time", "working"),
        "isUnused": find_last(lambda event: isinstance(event, ModelEvent | ToolEvent)) is None,
    }


def _begins(event: Event, span_type: str) -> bool:
    return isinstance(event, SpanBeginEvent) and event.type == span_type
