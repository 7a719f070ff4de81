"""A try's log. Its lines have no try number, but one of them tells of each retry."""

import logging
from contextlib import closing
from itertools import chain, islice

from monitor.documents.states import FAILURES
from monitor.models import Attempt
from monitor.sources.logs import Log, line_with
from monitor.sources.mirroring import MirroredLogs, client_for_logs
from monitor.sources.prefect.client import Client, any_of
from monitor.sources.prefect.replies import LogLine
from monitor.sources.prefect.traits import ITSELF, SYSTEM
from monitor.sources.prefect.tries import RETRIED

MOST_LINES = 2000


class PrefectLogs(MirroredLogs):
    system = SYSTEM

    def read(self, attempt: Attempt) -> Log:
        task, (own, _, number) = attempt.task, (attempt.source_id or "").partition("/")
        is_of_a_flow = task.named_task.name == ITSELF or "waits_for" in (task.details or {})
        wanted = {"flow_run_id" if is_of_a_flow else "task_run_id": any_of([own])}
        with closing(client_for_logs(Client, task.run)) as client:
            found = list(
                islice(client.each(LogLine, "logs", logs=wanted, sort="TIMESTAMP_DESC"), MOST_LINES + 1)
            )
        tries: list[list[LogLine]] = [[]]
        for line in reversed(found[:MOST_LINES]):
            tries[-1].append(line)
            tries += [[]] if RETRIED.match(line.message) and not is_of_a_flow else []
        is_cut = len(found) > MOST_LINES
        own_try = chain(*tries) if is_cut or len(tries) < int(number or 1) else tries[int(number or 1) - 1]
        lines = [line for it in own_try for line in _text(it).splitlines()]
        message = (attempt.message or "").partition(": ")[2] or attempt.message
        return Log.of(lines, line_with(message, lines) if attempt.outcome in FAILURES else None, is_cut)


def _text(line: LogLine) -> str:
    level = f"{logging.getLevelName(line.level)} " * (line.level > logging.INFO)
    return f"{line.timestamp:%H:%M:%S} {level}{line.message}"
