from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils import timezone

from monitor.functions.calling import call
from monitor.lib.counters import timed
from monitor.lib.postgres import Ids, Row, fetch

LIMIT = object()
AMONG = """
SELECT * FROM {}({}) WITH ORDINALITY
WHERE (namespace_name, task_name) IN (SELECT namespace, name FROM monitor_scenario WHERE id = ANY (%s))
ORDER BY ordinality LIMIT %s
"""


@dataclass(frozen=True, slots=True)
class Scope:
    """Which runs a figure is about. None means all."""

    namespace: str | None = None
    name: str | None = None
    version: str | None = None
    hours: int = 24
    among: Ids | None = None  # scenarios

    @property
    def since(self) -> datetime:
        return timezone.now() - timedelta(hours=self.hours)

    @property
    def filters(self) -> tuple[str | None, str | None, str | None]:
        return self.namespace, self.name, self.version


def call_among(
    row: Callable[..., Row], function: str, arguments: Sequence[object], among: Ids | None, limit: int | None
) -> list[Row]:
    """For a function whose rows name their scenario. `LIMIT` among the arguments stands for the limit."""
    if among is None:
        return call(row, function, *(limit if it is LIMIT else it for it in arguments))
    statement = AMONG.format(function, ", ".join(["%s"] * len(arguments)))
    with timed(function):
        given = [None if it is LIMIT else it for it in arguments]
        return fetch(lambda *values: row(*values[:-1]), statement, *given, among, limit)
