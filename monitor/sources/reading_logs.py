"""Fetches an attempt's log from its source, when someone asks for it."""

import threading

from monitor.lib.refusals import Overloaded, Refusal
from monitor.models import Attempt, Output
from monitor.sources.logs import Log
from monitor.sources.registry import logs_of

MOST_AT_ONCE = 8  # each waits on one of the threads that answer requests

_reading = threading.BoundedSemaphore(MOST_AT_ONCE)


def log_of(attempt: Attempt) -> Log:
    if attempt.task.run.dispatched:
        text = Output.objects.filter(attempt_id=attempt.id).values_list("text", flat=True).first() or ""
        return Log.of(text.splitlines(), None)
    if (logs := logs_of(attempt.task.run)) is None:
        raise Refusal("the source of this run gives no logs")
    if not _reading.acquire(blocking=False):
        raise Overloaded("too many logs are being fetched from slow sources; try again in a moment")
    try:
        return logs.read(attempt)
    finally:
        _reading.release()
