import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from analytics.functions import caching
from analytics.functions.bottlenecks import scenario_bottlenecks, task_bottlenecks
from analytics.functions.metrics import performance
from analytics.functions.scope import Scope
from monitor.models import Run
from monitor.store.removal import remove_runs
from tests.builders import START, database_now, save, task


@pytest.fixture
def wait(monkeypatch):
    """Moves the cache's clock, which otherwise stands still."""
    clock = [timezone.now()]
    monkeypatch.setattr(caching, "now", lambda: clock[0])
    return lambda seconds: clock.insert(0, clock[0] + timedelta(seconds=seconds))


def new_run(key):
    save(task("a", (database_now() - 60, database_now() - 30)), key=key)


def seen():
    figures = performance()
    return figures.run_statistics.total, figures.cache_metadata.hit


def test_new_activity_ends_the_trends_within_two_seconds(db, wait, django_assert_num_queries):
    assert seen() == (0, False)
    new_run("1")
    with django_assert_num_queries(0):
        assert seen() == (0, True)
    wait(1.9)
    assert seen() == (1, False)
    remove_runs(Run.objects.all())
    wait(1.9)
    assert seen() == (0, False)


@pytest.mark.parametrize("seconds", [90, 10])
def test_without_activity_they_are_kept_for_their_time(db, wait, settings, seconds):
    if seconds != 90:
        settings.TASKER_METRICS_CACHE_SECONDS = seconds
    assert performance().cache_metadata.ttl_seconds == seconds
    wait(seconds - 0.5)
    assert seen() == (0, True)
    wait(0.5)
    assert seen() == (0, False)


@pytest.mark.parametrize("wrapper", [scenario_bottlenecks, task_bottlenecks])
def test_bottlenecks_are_kept_for_two_minutes_whatever_happens(db, wait, wrapper):
    assert not wrapper(Scope()).hit
    new_run("1")
    wait(119)
    assert wrapper(Scope()).value == ()
    wait(1)
    assert len(wrapper(Scope()).value) == 1


def test_a_key_holds_every_argument(db, wait):
    scopes = (
        Scope(),
        Scope(namespace="x"),
        Scope(name="x"),
        Scope(version="x"),
        Scope(name="None"),
        Scope(hours=1),
    )
    for again in (False, True):
        hits = [
            wrapper(scope, limit).hit
            for wrapper in (scenario_bottlenecks, task_bottlenecks)
            for scope in scopes
            for limit in (1, 2)
        ]
        hits += [performance(*it).cache_metadata.hit for it in ((None, 24), (None, 1), (START, 24))]
        assert set(hits) == {again}


@pytest.mark.django_db(transaction=True)
def test_a_hundred_callers_who_miss_together_cause_one_query():
    queries, arrived = [], threading.Semaphore(0)

    def query():
        for _ in range(100):
            assert arrived.acquire(timeout=30)
        queries.append(1)
        return "figures"

    def ask(_):
        arrived.release()
        with closing(connection):
            return caching.cached_call("key", query, 60)

    with ThreadPoolExecutor(100) as pool:
        entries = list(pool.map(ask, range(100)))
    assert (len(queries), {it.value for it in entries}, sum(it.hit for it in entries)) == (1, {"figures"}, 99)


def test_a_query_that_fails_is_not_kept_and_blocks_nobody(db):
    with pytest.raises(ZeroDivisionError):
        caching.cached_call("key", lambda: 1 / 0, 60)
    assert caching.cached_call("key", lambda: 7, 60).value == 7
