"""Calls an SQL function by its name, and times it for the metrics."""

from collections.abc import Callable

from monitor.lib.counters import timed
from monitor.lib.postgres import Row, fetch


def call(row: Callable[..., Row], function: str, *arguments: object) -> list[Row]:
    with timed(function):
        return fetch(row, f"SELECT * FROM {function}({', '.join(['%s'] * len(arguments))})", *arguments)
