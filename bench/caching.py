"""The cached analytics through a real server, for 100 clients, while runs are changing."""

import asyncio
import threading
import time
from datetime import datetime, timedelta
from itertools import count
from statistics import median

import httpx
from django.contrib.auth.models import User
from django.db import connection
from django.utils import timezone

from analytics.functions.bottlenecks import scenario_bottlenecks, task_bottlenecks
from analytics.functions.metrics import performance
from analytics.functions.scope import Scope
from bench.functions import SMALL, build_history
from bench.harness import seconds, serving, verdict
from monitor.accounts.models import Token
from monitor.store.write import store
from tasker_site.database import database
from tests.history import six_task_run

CLIENTS, SECONDS, CHANGES_A_SECOND = 100, 20, 10
A_DAY_AGO = timezone.now() - timedelta(days=1)
ADDRESSES = ("/api/v1/analytics/performance/", "/api/v1/analytics/bottlenecks/")


def keep_changing(stopped: threading.Event) -> None:
    for number in count():
        if stopped.wait(1 / CHANGES_A_SECOND):
            break
        store([six_task_run(f"change {number}", timezone.now(), cut_at=0.5)])
    connection.close()


async def hits_of_many_clients(**client_options) -> dict[str, list[bool]]:
    hits: dict[str, list[bool]] = {address: [] for address in ADDRESSES}

    async def keep_asking(client: httpx.AsyncClient) -> None:
        async with client:
            while time.monotonic() < deadline:
                for address in ADDRESSES:
                    reply = (await client.get(address)).raise_for_status()
                    hits[address].append(reply.json()["cache_metadata"]["hit"])

    clients = [httpx.AsyncClient(**client_options) for _ in range(CLIENTS)]
    deadline = time.monotonic() + SECONDS
    await asyncio.gather(*map(keep_asking, clients))
    return hits


def hit_against_miss(name: str, ask) -> None:
    """`ask(n)` asks for the day with an argument that makes the key differ."""
    misses, hits = [], []
    for number in range(1, 31):
        misses.append(seconds(lambda number=number: ask(number)))
        hits.append(seconds(lambda number=number: ask(number)))
    hit, miss = median(hits), median(misses)
    print(
        f"{name}: hit {1000 * hit:.2f} ms, miss {1000 * miss:.1f} ms:"
        f" {hit / miss:.3f} {verdict(hit / miss, 0.1)}"
    )


def day_from(number: int) -> datetime:
    return A_DAY_AGO + timedelta(seconds=number)


def through_the_server(address: str) -> None:
    token = Token.issue(User.objects.create_user("bench"))
    options = {"base_url": address, "headers": {"Authorization": f"Bearer {token}"}, "trust_env": False}
    with httpx.Client(**options, timeout=60) as client:
        hit_against_miss(
            "request for 9",
            lambda n: client.get(ADDRESSES[0], params={"start": day_from(n)}).raise_for_status(),
        )
        hit_against_miss(
            "request for 10 and 11",
            lambda n: client.get(ADDRESSES[1], params={"limit": 10 + n}).raise_for_status(),
        )
    stopped = threading.Event()
    writer = threading.Thread(target=keep_changing, args=[stopped])
    writer.start()
    try:
        hits = asyncio.run(hits_of_many_clients(**options, timeout=60))
    finally:
        stopped.set()
        writer.join()
    for path, outcomes in hits.items():
        missed = 1 - sum(outcomes) / len(outcomes)
        print(f"{path}: {len(outcomes):,} requests, {missed:.2%} missed {verdict(100 * missed, 5)}")


def main() -> None:
    build_history(SMALL)
    hit_against_miss("wrapper of 9", lambda n: performance(day_from(n)))
    hit_against_miss("wrapper of 10", lambda n: scenario_bottlenecks(Scope(), limit=10 + n))
    hit_against_miss("wrapper of 11", lambda n: task_bottlenecks(Scope(), limit=10 + n))
    with serving() as address:
        through_the_server(address)


if __name__ == "__main__":
    with database():
        main()
