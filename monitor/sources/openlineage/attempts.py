"""One attempt from the events of one OpenLineage run, in whatever order they came."""

from collections.abc import Collection
from datetime import datetime

from monitor.documents.schema import AttemptDocument
from monitor.sources.openlineage.facts import Heard
from monitor.states import Outcome

OUTCOMES: dict[str, Outcome] = {"COMPLETE": "finished", "ABORT": "cancelled", "FAIL": "error"}
GRAVITY = list(OUTCOMES)


def ending(heard: Collection[Heard]) -> Heard | None:
    """The last word, and of two at once the graver."""
    ends = (it for it in heard if it.fact.type in OUTCOMES)
    return max(ends, key=lambda it: (it.last_at, GRAVITY.index(it.fact.type), it.fact.message), default=None)


def attempt_of(name: str, heard: Collection[Heard]) -> AttemptDocument:
    attempt: AttemptDocument = {"id": name}
    end = ending(heard)
    starts = [it.first_at for it in heard if it.fact.type == "START"]
    if not starts and end is None:  # it has been running at least since then
        starts = [it.first_at for it in heard if it.fact.type == "RUNNING"]
    if starts:
        attempt["started_at"] = min(starts)
    if end:
        attempt["finished_at"] = max(end.last_at, attempt.get("started_at", end.last_at))
        attempt["outcome"] = OUTCOMES[end.fact.type]
        if end.fact.message:
            attempt["message"] = end.fact.message
    return attempt


def began(attempt: AttemptDocument) -> datetime | None:
    return attempt.get("started_at") or attempt.get("finished_at")
