"""A team's day at once: many viewers and changes, on a long history, with a restart of the database."""

import argparse
import asyncio
import json
import time
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from itertools import count, cycle
from statistics import median, quantiles
from uuid import uuid4

from django.conf import settings
from django.contrib.auth.models import User
from django.db import connection

from bench.harness import admin_session, memory, processor_time, server_process, serving, sql, verdict
from bench.viewers import Connection, Viewer
from monitor.accounts.models import Token
from monitor.models import Run
from tasker_site.cluster import Cluster
from tasker_site.database import database
from tests.history import repeat, store_last_day, store_old_runs

VIEWERS, RATE, SENDERS, TASKS, BATCH = 100, 200, 10, 100, 10
LEVEL = 1.1
PAGES = "/", "/", "/monitor/", "/monitor/?scenario=load:load-0", "/monitor/?state=running"
# Notes the moment at which an event's run is written, as its transaction commits.
STOPWATCH = """
CREATE TABLE folded (happened_at timestamptz, scenario text, at timestamptz DEFAULT clock_timestamp());
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN INSERT INTO folded VALUES (old.happened_at, old.scenario); RETURN NULL; END';
CREATE CONSTRAINT TRIGGER note AFTER DELETE ON monitor_lineagenews
    INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note();
"""
FOLDED = """
SELECT date_part('epoch', happened_at), date_part('epoch', min(at)), min(scenario)
FROM folded GROUP BY 1 ORDER BY 1
"""
CARD_AGES = """
SELECT date_part('epoch', now() - as_of) FROM analytics_storedoutlook JOIN monitor_run r ON r.id = run_id
JOIN monitor_scenario s ON s.id = r.scenario_id WHERE namespace = 'load' AND state = 'running'
"""
STORED = """
WITH runs AS (
    SELECT * FROM monitor_run WHERE scenario_id IN (SELECT id FROM monitor_scenario WHERE namespace = 'load')
)
SELECT (SELECT count(started_at) + count(finished_at) FROM runs) + count(a.started_at) + count(a.finished_at)
FROM runs r JOIN monitor_task t ON t.run_id = r.id JOIN monitor_attempt a ON a.task_id = t.id
"""


def changes(sender: int) -> Iterator[dict]:
    """Run after run of a tree of tasks, each between a start and an end of its own."""
    for size in [TASKS * (sender + 1) // SENDERS, *[TASKS] * 10_000]:  # so that they do not end together
        parent = {"run": {"runId": str(uuid4())}, "job": {"namespace": "load", "name": f"load-{sender}"}}
        yield parent | {"eventType": "START"}
        for task in range(size):
            event = {
                "run": {"runId": str(uuid4()), "facets": {"parent": parent}},
                "job": {"namespace": "load", "name": f"t{task}"},
                "inputs": [{"namespace": "dwh", "name": f"table {(task - 1) // 2}"}],
                "outputs": [{"namespace": "dwh", "name": f"table {task}"}],
            }
            yield from (event | {"eventType": kind} for kind in ("START", "COMPLETE"))
        yield parent | {"eventType": "COMPLETE"}


async def send(server: str, token: str, sender: int, began: float, seconds: float) -> int:
    """On a fixed timetable, so that a slow answer counts against the next changes too."""
    link = Connection(server, Authorization=f"Bearer {token}", Content_Type="application/json")
    events, step = changes(sender), BATCH * SENDERS / RATE
    for number in count():
        due = began + step * (number + sender / SENDERS)
        if due >= began + seconds:
            return number * BATCH
        await asyncio.sleep(due - time.time())
        times = (datetime.fromtimestamp(due + n / 1e4, UTC).isoformat() for n in range(BATCH))
        body = json.dumps([it | {"eventTime": at} for at, it in zip(times, events, strict=False)]).encode()
        while (await link.request("POST /api/v1/lineage", body))[0] != 200:
            await asyncio.sleep(0.2)
    raise AssertionError


def restart_database() -> None:
    """As in a crash: no checkpoint, and then recovery."""
    cluster = Cluster(settings.TASKER_HOME)
    cluster.stop("immediate")
    cluster.revive()


def ages_of_cards() -> list[float]:
    with closing(connection):  # it would not outlast the restart
        return [age for (age,) in sql(CARD_AGES)]


async def measure(
    server: str, sessions: list[str], token: str, seconds: int
) -> tuple[int, list[Viewer], list[float]]:
    viewers = [Viewer(server, *it) for it in zip(sessions, cycle(PAGES))]
    watching = [asyncio.create_task(it.watch()) for it in viewers]
    began, sizes, ages = time.time() + 5, [], []
    sending = asyncio.gather(*(send(server, token, n, began, seconds) for n in range(SENDERS)))
    for tenth in range(1, 11):
        await asyncio.sleep(began + tenth * seconds / 10 - time.time())
        sizes.append(await asyncio.to_thread(memory, server_process()))
        ages += await asyncio.to_thread(ages_of_cards)
        if tenth == 5:
            await asyncio.to_thread(restart_database)
    acknowledged = sum(await sending)
    await asyncio.sleep(5)
    for task in watching:
        task.cancel()
    print(f"The cards were {median(ages):.1f} s old at the median, and {max(ages):.1f} s at most")
    return acknowledged, viewers, sizes


def delays(viewer: Viewer, folded: list[tuple[float, float, str]]) -> list[float]:
    """Of the changes that its page can show."""
    moments = [as_of for _, as_of in viewer.seen]
    shown = [*(at for at, _ in viewer.seen), float("inf")]
    own = [it for it in folded if "scenario=" not in viewer.address or viewer.address.endswith(f":{it[2]}")]
    return [shown[bisect_left(moments, stored_at)] - happened_at for happened_at, stored_at, _ in own]


def report(acknowledged: int, viewers: list[Viewer], sizes: list[float]) -> None:
    connection.close()
    lost = acknowledged - sql(STORED)[0][0]
    print(f"{acknowledged:,} changes acknowledged, {lost} lost {verdict(lost, 0)}")
    folded = sql(FOLDED)
    print(f"Stored after a median of {median(at - happened for happened, at, _ in folded):.2f} s")
    for address in [*dict.fromkeys(PAGES), None]:
        waits = [it for one in viewers if address in (None, one.address) for it in delays(one, folded[::7])]
        p95, prompt = quantiles(waits, n=20)[-1], sum(it <= 1 for it in waits) / len(waits)
        print(
            f"{address or 'All':34}median {median(waits):.2f} s, p95 {p95:.2f} s {verdict(p95, 1)};", end=" "
        )
        print(f"{prompt:.1%} within a second, the longest {max(waits):.1f} s")
    tenths = [folded[len(folded) * n // 10 : len(folded) * (n + 1) // 10 : 7] for n in range(10)]
    typical = (median(it for one in viewers for it in delays(one, part)) for part in tenths)
    print("The median in each tenth:", *(f"{it:.2f}" for it in typical))
    print("The server's MiB at each tenth:", *(f"{it:.0f}" for it in sizes))
    growth = max(sizes[-3:]) / max(sizes[1:4])  # the first tenth fills the caches
    print(f"The last three tenths hold {growth:.2f}× the second to fourth {verdict(growth, LEVEL)}")


def main(runs: int, seconds: int, workers: int) -> None:
    store_old_runs(1000)
    repeat(Run.objects.all(), runs // 1000 - 1, days_apart=1 / 3)
    store_last_day(1000, 20)
    for statement in "VACUUM ANALYZE", STOPWATCH, "CHECKPOINT":
        sql(statement)
    sessions = [admin_session() for _ in range(VIEWERS)]
    token = Token.issue(User.objects.create_superuser("sender"))
    print(f"{Run.objects.count():,} runs of history, {workers} web processes", flush=True)
    with serving("--workers", str(workers)) as server:
        before = processor_time(server_process())
        results = asyncio.run(measure(server, sessions, token, seconds))
        used = processor_time(server_process()) - before
        print(f"The server's processes took {used / seconds:.0%} of a core")
        report(*results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for name, default in ("runs", 1_000_000), ("seconds", 600), ("workers", 1):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = vars(parser.parse_args())
    with database():
        main(**options)
