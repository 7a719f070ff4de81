"""How far an import has come.

Nothing that it writes shows before it commits, but its connection's name does, to every web process.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

from monitor.lib.postgres import fetch

NAME, EVERY = "tasker import", 0.25  # seconds


class Progress(NamedTuple):
    ticket: str  # what the page that sent it calls it
    percent: int
    tasks: int


Watcher = Callable[[Progress | None], None]  # None while it waits for its turn


class Meter:
    def __init__(self, files: int, ticket: str, watcher: Watcher) -> None:
        self._files, self._ticket, self._watcher = files, ticket, watcher
        self.file = self.tasks = 0
        self._told_at = 0.0

    def advance(self, share_of_file: float) -> None:
        if time.monotonic() - self._told_at >= EVERY:
            self._told_at = time.monotonic()
            now = Progress(self._ticket, int(100 * (self.file + share_of_file) / self._files), self.tasks)
            fetch(str, "SELECT set_config('application_name', %s, true)", " ".join(map(str, (NAME, *now))))
            self._watcher(now)


def under_way() -> Progress | None:
    """Imports take turns, so there is at most one."""
    names = fetch(
        str,
        "SELECT application_name FROM pg_stat_activity"
        " WHERE datname = current_database() AND application_name ~ %s",
        rf"^{NAME} \w* \d+ \d+$",
    )
    for ticket, percent, tasks in (it.split(" ")[-3:] for it in names):
        return Progress(ticket, int(percent), int(tasks))
    return None
