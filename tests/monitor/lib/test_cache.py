from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Barrier

import pytest
from django.db import connection

from monitor.lib.cache import cached
from monitor.lib.postgres import fetch
from tests.processes import until


@pytest.fixture(autouse=True)
def whole_pool(transactional_db):
    """The threads of earlier tests may have kept some of the last pool's connections."""
    connection.close()
    connection.close_pool()


@pytest.mark.django_db(transaction=True)
def test_those_who_wait_for_a_value_cannot_keep_a_connection_from_the_one_who_works_it_out():
    pool = connection.pool
    connected, all_taken = Barrier(pool.max_size + 1), Barrier(pool.max_size + 1)

    def ask():
        with closing(connection):
            return cached("one", lambda: fetch(int, "SELECT 1")[0], 60)

    def request():
        connection.ensure_connection()
        connected.wait(20)
        all_taken.wait(20)
        return ask()

    with ThreadPoolExecutor(pool.max_size + 1) as threads:
        requests = [threads.submit(request) for _ in range(pool.max_size)]
        connected.wait(20)
        service = threads.submit(ask)
        until(lambda: pool.get_stats()["requests_waiting"])
        all_taken.wait(20)
    assert [it.result() for it in (service, *requests)] == [1] * (pool.max_size + 1)


@pytest.mark.django_db(transaction=True)
def test_callers_who_miss_together_compute_once():
    arrived, calls = Barrier(8), []

    def ask(_):
        arrived.wait()
        with closing(connection):
            return cached("key", lambda: calls.append(sum(range(10**6))) or object(), 60)

    with ThreadPoolExecutor(8) as threads:
        assert len(set(threads.map(ask, range(8)))) == len(calls) == 1
