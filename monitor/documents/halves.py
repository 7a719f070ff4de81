"""Attempts whose starts and ends are reported apart, without ids. Only their times say which go together."""

from itertools import pairwise
from typing import Any

from monitor.documents.schema import AttemptDocument

OF_THE_START = "queued_at", "started_at", "waits"


def is_a_half(attempt: AttemptDocument) -> bool:
    return _is_known_by_time(attempt) and ("started_at" in attempt) != ("finished_at" in attempt)


def paired_by_time(attempts: list[AttemptDocument]) -> list[AttemptDocument]:
    """Undoes what was joined while other halves were still to come, once starts and ends take turns.

    Until then, the order of arrival is the better guess: a clock may be off, or an attempt abandoned.
    """
    halves = [half for it in attempts for half in _halves(it)]
    starts = sorted((it for it in halves if "started_at" in it), key=lambda it: it["started_at"])
    ends = sorted((it for it in halves if "finished_at" in it), key=lambda it: it["finished_at"])
    if len(starts) - len(ends) not in (0, 1) or not all(map(_is_known_by_time, attempts)):
        return attempts
    paired: list[AttemptDocument] = [{**start, **end} for start, end in zip(starts, ends, strict=False)]
    running = starts[len(ends) :]
    take_turns = (
        all(it["started_at"] < it["finished_at"] for it in paired)
        and all(one["finished_at"] <= retry["started_at"] for one, retry in pairwise(paired))
        and all(one["finished_at"] < retry["started_at"] for one in paired[-1:] for retry in running)
    )
    return paired + running if take_turns else attempts


def _is_known_by_time(attempt: AttemptDocument) -> bool:
    is_open = "started_at" in attempt and "outcome" not in attempt
    return "id" not in attempt and (is_open or "finished_at" in attempt)


def _halves(attempt: AttemptDocument) -> list[AttemptDocument]:
    if not attempt.keys() >= {"started_at", "finished_at"}:
        return [attempt]
    start: Any = {key: value for key, value in attempt.items() if key in OF_THE_START}
    end: Any = {key: value for key, value in attempt.items() if key not in OF_THE_START}
    return [start, end]
