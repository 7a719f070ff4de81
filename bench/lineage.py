"""How many OpenLineage events one process takes in a second, and what an event costs as its run grows."""

import http.client
import json
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import islice

from django.contrib.auth.models import User

from bench.harness import processor_time, server_process, serving, sql
from monitor.accounts.models import Token
from tasker_site.database import database
from tests.airflow import recorded_events

EVENTS, SIZES = 4000, (30, 300, 2000, 10_000)
RECORDED = recorded_events("nightly")


def events_of(size: int) -> Iterator[bytes]:
    """Run after run of a DAG of this size, in a real Airflow's events of 6 kB."""
    dag_start, task_start = (json.dumps(it) for it in RECORDED[:2])
    dag, names = f"dag_{uuid.uuid4().hex[:8]}", [f"t{number}" for number in range(size)]
    while True:
        key, now = str(uuid.uuid4()), datetime.now(UTC)
        start, task = (
            json.loads(it.replace("warehouse_nightly", dag).replace("nightly_2026-12-27", key))
            for it in (dag_start, task_start)
        )
        graph = {
            name: {"downstream_task_ids": names[2 * at + 1 : 2 * at + 3]} for at, name in enumerate(names)
        }
        start["job"]["facets"]["airflow"]["tasks"] = graph
        start["run"]["runId"] = key  # as in Airflow, each run has its own
        yield json.dumps(start).encode()
        for at, name in enumerate(names):
            task["run"]["runId"] = str(uuid.uuid4())
            task["run"]["facets"]["airflow"]["task"] |= graph[name] | {
                "task_id": name,
                "upstream_task_ids": [names[(at - 1) // 2]] * bool(at),
            }
            for step, kind in enumerate(("START", "COMPLETE")):
                moment = now + timedelta(milliseconds=2 * at + step)
                yield json.dumps(task | {"eventType": kind, "eventTime": moment.isoformat()}).encode()
        yield json.dumps(start | {"eventType": "COMPLETE", "job": task["job"] | {"name": dag}}).encode()


def send(server: str, token: str, bodies: list[bytes]) -> None:
    connection = http.client.HTTPConnection(server.removeprefix("http://"))
    for body in bodies:
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        connection.request("POST", "/api/v1/lineage", body, headers)
        reply = connection.getresponse()
        assert reply.status == 200, reply.read()
        reply.read()


def until_shown() -> float:
    began = time.perf_counter()
    while sql("SELECT 1 FROM monitor_lineagenews LIMIT 1"):
        time.sleep(0.01)
    assert not sql("SELECT error FROM monitor_unreadrun")
    return time.perf_counter() - began


def measure(server: str, token: str, size: int, senders: int) -> tuple[float, float, float]:
    """Events a second, the server's processor time for each, and the wait for the last to show."""
    process = server_process()
    stream = events_of(size)
    if earlier := list(islice(stream, max(2 * size - EVENTS, 0))):  # a large run is measured near its end
        send(server, token, [b"\n".join(earlier)])
        until_shown()
    bodies = list(islice(stream, EVENTS))
    began, used = time.perf_counter(), processor_time(process)
    with ThreadPoolExecutor(senders) as pool:
        list(pool.map(lambda first: send(server, token, bodies[first::senders]), range(senders)))
    rate, lag = EVENTS / (time.perf_counter() - began), until_shown()
    return rate, (processor_time(process) - used) / EVENTS, lag


def main() -> None:
    token = Token.issue(User.objects.create_superuser("lineage"))
    with serving() as server:
        send(server, token, list(islice(events_of(30), 200)))
        for senders in 1, 4:
            results = [measure(server, token, size, senders) for size in SIZES]
            for size, (rate, cost, lag) in zip(SIZES, results, strict=True):
                print(
                    f"{senders} senders, {size:6,} tasks: {rate:4.0f} events/s"
                    f" ({'met' if rate >= 200 else 'MISSED'}),"
                    f" {cost * 1000:.2f} ms each, {cost / results[0][1]:.2f}× the smallest;"
                    f" the last shows after {lag:.2f} s",
                    flush=True,
                )


if __name__ == "__main__":
    with database():
        main()
