"""Dagster and Prefect, followed with and without narrow writes: after each poll the rows must be the same."""

import pytest

from monitor.documents.validation import validated
from monitor.sources.last_written import LastWritten
from monitor.store.read import load_run
from monitor.store.write import store, store_tasks
from tests.builders import document, save, task
from tests.monitor.sources.dagster import test_follower as dagster
from tests.monitor.sources.mirroring import follow
from tests.monitor.sources.prefect import test_follower as prefect
from tests.monitor.store.test_narrow import narrow_share

pytestmark = pytest.mark.django_db


@pytest.mark.slow
@pytest.mark.parametrize(("system", "recording"), [("dagster", dagster), ("prefect", prefect)])
@pytest.mark.parametrize("seconds", [1, 3])
def test_the_polls_of_a_real_scheduler(system, recording, seconds, request):
    server = request.getfixturevalue(system)
    moments = recording.moments(server, seconds)
    assert narrow_share(lambda: (None for _ in follow(system, server, moments))) > 0.1


def running(*tasks, **more):
    return document(*tasks, namespace="default", state="running", **more)


def test_only_new_and_changed_tasks_are_written():
    last = LastWritten(running(task("a", (0,)), task("b")), revision=7)
    update = last.update_to(running(task("a", (0, 1)), task("b"), task("c")))
    assert ([it["name"] for it in update.document["tasks"]], update.revision) == (["a", "c"], 7)


@pytest.mark.parametrize(
    "later",
    [
        running(task("a", (0,)), task("b"), limit=2),
        running(task("a", (0,))),
        running(task("b"), task("a", (0,))),
        running(task("a"), task("b")),
    ],
    ids=["a field of the run", "a task has gone", "another order", "an attempt has gone"],
)
def test_anything_else_takes_the_whole_run(later):
    assert LastWritten(running(task("a", (0,)), task("b")), revision=7).update_to(later) is None


def test_a_run_that_keeps_what_its_scheduler_has_deleted_is_always_written_whole():
    stored = save(task("a", (0, 1, "error"), (2,)))
    assert LastWritten.of(running(task("a", (0, 1, "error"), (2,))), stored.row.id).revision == 1
    assert LastWritten.of(running(task("a", (2,))), stored.row.id) is None


@pytest.mark.parametrize("caveats", [("", "one", "two"), ("one", "", "two"), ("one", "one", "")])
def test_a_caveat_that_changes_with_the_tasks_is_written_with_them(caveats):
    def polls():
        last = None
        for number, caveat in enumerate(caveats, 1):
            now = running(*(task(f"t{it}", (it,)) for it in range(number)), caveat=caveat)
            narrowly = store_tasks([last.update_to(now)]) if last else []
            (receipt,) = narrowly or store([validated(now)], combine=lambda stored, incoming: incoming)
            last = LastWritten.of(now, receipt.id)
            assert load_run(receipt.id).document.get("caveat", "") == caveat
            yield

    assert narrow_share(polls) == pytest.approx(2 / 3)
