"""A try's log: what its process printed, or where Dagster keeps none of that, its events."""

import time
from contextlib import closing

from monitor.documents.states import FAILURES
from monitor.lib.refusals import Refusal
from monitor.models import Attempt
from monitor.sources.base import Unavailable
from monitor.sources.dagster import queries
from monitor.sources.dagster.client import Client
from monitor.sources.dagster.document import ITSELF
from monitor.sources.dagster.execution import ENDS, is_a_remark
from monitor.sources.dagster.replies import Event
from monitor.sources.dagster.traits import SYSTEM
from monitor.sources.logs import Log, line_with
from monitor.sources.mirroring import PAGE_SECONDS, MirroredLogs, client_for_logs


class DagsterLogs(MirroredLogs):
    system = SYSTEM

    def read(self, attempt: Attempt) -> Log:
        (run, _, number), step = (attempt.source_id or "").partition("/"), attempt.task.named_task.name
        with closing(client_for_logs(Client, attempt.task.run)) as client:
            if not (events := _events_of_try(client, run, step, int(number or 1))):
                raise Refusal("Dagster has no events of this try; its run may have been deleted")
            lines = _printed(client, run, step, events)
        lines += [
            line for it in events if it.level != "DEBUG" or it.error or is_a_remark(it) for line in _lines(it)
        ]
        return Log.of(lines, line_with(attempt.message, lines) if attempt.outcome in FAILURES else None)


def _events_of_try(client: Client, run: str, step: str, number: int) -> list[Event]:
    found, at, until = [], 1, time.monotonic() + PAGE_SECONDS
    for page in client.events(run, None):
        for it in page.events:
            if it.stepKeys and it.stepKeys[1:] and step in it.stepKeys:  # one process ran them all
                found.append(it)
            elif it.stepKey == (None if step == ITSELF else step) or it.stepKeys == [step]:
                found += [it] * (at == number)
                at += it.kind in ENDS
        if at > number:
            break
        if time.monotonic() > until:
            raise Unavailable(f"Dagster did not send the whole log within {PAGE_SECONDS} s")
    return found


def _printed(client: Client, run: str, step: str, events: list[Event]) -> list[str]:
    """Standard error repeats the events, which are shown from the event log."""
    lines: list[str] = []
    for event in (it for it in events if it.fileKey and step in (it.stepKeys or ())):
        captured = client.ask(queries.OUTPUT, key=[run, "compute_logs", event.fileKey])["capturedLogs"]
        lines += ["(This output is of all the steps that ran in one process.)"] * (event.stepKeys != [step])
        lines += (captured["stdout"] or "").splitlines()
        lines += [
            it for it in (captured["stderr"] or "").splitlines() if f" - {run} - " not in it and it.strip()
        ]
    return lines


def _lines(event: Event) -> list[str]:
    text = f"{event.timestamp:%H:%M:%S} {event.level} {event.message}"
    for it in reversed(event.error.chain if event.error else ()):
        text += "\n" + "".join(it.stack) + it.message.rstrip()
    return text.splitlines()
