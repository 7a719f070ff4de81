"""Reads gauges at a steady pace, and keeps what it cannot deliver until it can."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

import httpx
import psycopg
from django.db import DatabaseError, connection
from django.utils import timezone

from analytics.resources.gauges import HostGauge, PostgresGauge
from analytics.resources.schema import MAX_SAMPLES, SAMPLES, SampleDocument
from analytics.resources.store import store_samples
from monitor.lib.refusals import Refusal

MOST_KEPT = 100_000

Deliver = Callable[[list[SampleDocument]], None]
logger = logging.getLogger(__name__)


class Unreachable(Exception):
    """It may work later."""


def sample(
    gauges: Sequence[HostGauge | PostgresGauge], deliver: Deliver, every: float, rounds: Iterable[int]
) -> int:
    """Gives the number of samples that were left undelivered."""
    kept: deque[SampleDocument] = deque(maxlen=MOST_KEPT)
    began, troubles = time.monotonic(), set[str]()
    for _ in rounds:
        time.sleep(every - (time.monotonic() - began) % every)
        now, problems = timezone.now(), {}
        for gauge in gauges:
            try:
                kept += gauge.read(now)
            except psycopg.OperationalError as error:
                problems[gauge.source] = f"{gauge.source} does not answer: {error}"
        try:
            while batch := list(islice(kept, MAX_SAMPLES)):
                deliver(batch)
                for _ in batch:
                    kept.popleft()
        except Unreachable as error:
            problems[""] = f"Samples are kept until they can be delivered: {error}"
        for subject in problems.keys() - troubles:
            logger.warning(problems[subject])
        troubles = set(problems)
    return len(kept)


def to_database(samples: list[SampleDocument]) -> None:
    try:
        store_samples(samples)
    except DatabaseError as error:
        raise Unreachable(error) from None
    finally:
        connection.close()


def to_console(client: httpx.Client) -> Deliver:
    def deliver(samples: list[SampleDocument]) -> None:
        try:
            reply = client.post(
                "api/v1/samples/",
                content=SAMPLES.dump_json(samples),
                headers={"Content-Type": "application/json"},
            )
        except httpx.TransportError as error:
            raise Unreachable(error) from None
        if reply.is_server_error or reply.status_code == httpx.codes.TOO_MANY_REQUESTS:
            raise Unreachable(f"the console answered {reply.status_code}")
        if reply.headers.get("Content-Type") != "application/json":
            raise Refusal(f"--to should be the console's own URL, but that answered {reply.status_code}")
        if not reply.is_success:
            raise Refusal(f"the console refused the samples: {reply.json().get('detail')}")

    return deliver
