"""A try's log. Its lines have no try number, so their times tell."""

import logging
from contextlib import closing
from datetime import timedelta
from itertools import islice

from monitor.documents.states import FAILURES
from monitor.models import Attempt, Run
from monitor.sources.logs import Log, Logs, line_with
from monitor.sources.mirroring import client_for_logs
from monitor.sources.prefect.client import Client, any_of
from monitor.sources.prefect.document import ITSELF
from monitor.sources.prefect.replies import LogLine
from monitor.sources.prefect.settings import SYSTEM

MOST_LINES = 2000
MOMENT = timedelta(milliseconds=1)


class PrefectLogs(Logs):
    def are_kept_of(self, run: Run) -> bool:
        return run.source_system == SYSTEM and run.source_id is not None

    def read(self, attempt: Attempt) -> Log:
        task, (own, _, number) = attempt.task, (attempt.source_id or "").partition("/")
        following = (
            task.attempts.filter(number=attempt.number + 1).values_list("started_at", flat=True).first()
        )
        since = attempt.started_at if number != "1" else None
        wanted = {"timestamp": {"after_": since, "before_": following and following - MOMENT}}
        wanted |= {"flow_run_id" if task.named_task.name == ITSELF else "task_run_id": any_of([own])}  # type: ignore[dict-item]
        with closing(client_for_logs(Client, task.run)) as client:
            found = list(
                islice(client.each(LogLine, "logs", logs=wanted, sort="TIMESTAMP_DESC"), MOST_LINES + 1)
            )
        lines = [line for it in reversed(found[:MOST_LINES]) for line in _text(it).splitlines()]
        message = (attempt.message or "").partition(": ")[2] or attempt.message
        return Log.of(
            lines, line_with(message, lines) if attempt.outcome in FAILURES else None, len(found) > MOST_LINES
        )


def _text(line: LogLine) -> str:
    level = f"{logging.getLevelName(line.level)} " * (line.level > logging.INFO)
    return f"{line.timestamp:%H:%M:%S} {level}{line.message}"
