"""The background work of a real server, as the number of scenarios grows."""

import time
from collections.abc import Callable
from datetime import timedelta
from math import inf

from django.utils import timezone

from analytics.models import StoredOutlook
from analytics.scenarios.digests import renew_digests
from bench.graphs import run_document
from bench.harness import (
    as_lines,
    database_process,
    empty_tables,
    import_bytes,
    processor_time,
    seconds,
    server_process,
    serving,
    sql,
    verdict,
)
from monitor.documents.validation import validated
from monitor.models import Run, Scenario
from monitor.store.write import store
from tasker_site.database import database
from tests.forecasting import refresh_all_outlooks

NEW, RUNNING, HISTORY = 1000, 100, 10
# Rest and changes each take a minute, so that both have the work that comes once a minute.
SIZES, SECONDS, CHANGES = (50, 5000), 60, 50


def nightly(scenario: int, days_ago: int, tasks_ended: int = 6) -> dict:
    start = timezone.now() - timedelta(days=days_ago, minutes=5)
    run = run_document(6, "chain", days_ago, start) | {"scenario": f"nightly {scenario}"}
    for task in run["tasks"][tasks_ended:]:
        task["attempts"] = []
    return run


def wait_until(condition: Callable[[], object]) -> None:
    while not condition():
        time.sleep(0.05)


def first_cards() -> None:
    documents = [nightly(number, day) for number in range(NEW) for day in range(1, HISTORY + 1)]
    documents += [nightly(number, 0, tasks_ended=2) for number in range(0, NEW, NEW // RUNNING)]
    data = as_lines(documents)
    with serving():
        time.sleep(2)
        importing = seconds(lambda: import_bytes("runs.jsonl", data))
        running = list(Run.objects.filter(state="running").values_list("id", flat=True))
        forecast = StoredOutlook.objects.filter(run_id__in=running, prediction__has_key="estimates")
        waiting = seconds(lambda: wait_until(lambda: forecast.count() == RUNNING))
    print(
        f"{RUNNING} running scenarios among {NEW:,} new ones have cards after {waiting:.1f} s;"
        f" the import took {importing:.1f} s: {waiting / importing:.2f}× {verdict(waiting / importing, 1)}",
        flush=True,
    )


def costs(size: int) -> tuple[float, float]:
    """Of the server and PostgreSQL together: a second of rest, and a change beyond that."""
    empty_tables()
    sql("TRUNCATE analytics_storedoutlook, analytics_storedtrial, monitor_pendingchange")
    store([validated(nightly(number, 1)) for number in range(size)])
    sql("VACUUM ANALYZE")
    refresh_all_outlooks()
    renew_digests(Scenario.objects.all(), inf)  # or the import's own work would count as that of the changes
    sql("VACUUM ANALYZE")
    with serving():
        processes = server_process(), database_process()
        time.sleep(5)
        before = processor_time(*processes)
        time.sleep(SECONDS)
        idle = (processor_time(*processes) - before) / SECONDS
        began, before = time.monotonic(), processor_time(*processes)
        for number in range(CHANGES):
            store([validated(nightly(number, 0))])
            time.sleep(SECONDS / CHANGES)
        return idle, (processor_time(*processes) - before - idle * (time.monotonic() - began)) / CHANGES


def main() -> None:
    first_cards()
    for name, few, many in zip(("An idle second", "One change"), *map(costs, SIZES), strict=True):
        print(
            f"{name}: {few * 1000:.1f} ms of processor time with {SIZES[0]} scenarios, and"
            f" {many * 1000:.1f} ms with {SIZES[1]:,}: {many / few:.2f}× {verdict(many / few, 1.5)}"
        )


if __name__ == "__main__":
    with database():
        main()
