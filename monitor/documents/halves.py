"""Attempts whose starts and ends are reported apart, without ids. Only their times say which go together."""

from itertools import pairwise
from typing import Any

from monitor.documents.schema import AttemptDocument

OF_THE_START = "queued_at", "started_at", "waits"


def is_a_half(attempt: AttemptDocument) -> bool:
    return _is_known_by_time(attempt) and ("started_at" in attempt) != ("finished_at" in attempt)


def paired_by_time(attempts: list[AttemptDocument]) -> list[AttemptDocument]:
    """Each end with the last start before it, whatever was joined while other halves were still to come."""
    if not all(map(_is_known_by_time, attempts)):
        return attempts
    halves = [half for it in attempts for half in _halves(it)]
    starts = sorted((it for it in halves if "started_at" in it), key=lambda it: it["started_at"])[::-1]
    paired: list[AttemptDocument] = []
    for end in sorted((it for it in halves if "finished_at" in it), key=lambda it: it["finished_at"]):
        began: list[AttemptDocument] = []
        # A retry may start at the very moment at which the attempt before it ends.
        while starts and (
            starts[-1]["started_at"] < end["finished_at"]
            or (starts[-1]["started_at"] == end["finished_at"] and not began)
        ):
            began.append(starts.pop())
        paired += [*began[:-1], {**began[-1], **end} if began else end]
    return paired + starts[::-1]


def overlap(attempts: list[AttemptDocument]) -> bool:
    spans = sorted((it["started_at"], it["finished_at"]) for it in attempts if _is_whole(it))
    return any(start < end for (_, end), (start, _) in pairwise(spans))


def _is_whole(attempt: AttemptDocument) -> bool:
    return "started_at" in attempt and "finished_at" in attempt


def _is_known_by_time(attempt: AttemptDocument) -> bool:
    is_open = "started_at" in attempt and "outcome" not in attempt
    return "id" not in attempt and (is_open or "finished_at" in attempt)


def _halves(attempt: AttemptDocument) -> list[AttemptDocument]:
    if not _is_whole(attempt):
        return [attempt]
    start: Any = {key: value for key, value in attempt.items() if key in OF_THE_START}
    end: Any = {key: value for key, value in attempt.items() if key not in OF_THE_START}
    return [start, end]
