"""One attempt from the events of one OpenLineage run, in whatever order they came."""

from collections.abc import Collection
from datetime import datetime

from monitor.documents.schema import AttemptDocument
from monitor.documents.states import Outcome
from monitor.sources.openlineage.facts import Heard

OUTCOMES: dict[str, Outcome] = {"COMPLETE": "finished", "ABORT": "cancelled", "FAIL": "error"}
GRAVITY = list(OUTCOMES)
NO_ENDING = "Its run has ended, and no event has said how this did."


def ending(heard: Collection[Heard]) -> Heard | None:
    """In Airflow the last word, since a person may overrule it. Others say COMPLETE even after a FAIL."""

    def weight(it: Heard) -> tuple[object, ...]:
        gravity = GRAVITY.index(it.fact.type)
        return it.fact.role == "job" and gravity, it.last_at, gravity, it.data

    return max((it for it in heard if it.fact.type in OUTCOMES), key=weight, default=None)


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
        alike = sorted((it.first_at, it.fact.message) for it in heard if it.fact.type == end.fact.type)
        if message := "\n".join(dict.fromkeys(message for _, message in alike if message)):
            attempt["message"] = message
    return attempt


def began(attempt: AttemptDocument) -> datetime | None:
    return attempt.get("started_at") or attempt.get("finished_at")
