"""Dagster and Prefect, followed with and without narrow writes: after each poll the rows must be the same."""

import pytest

from monitor.sources.last_written import LastWritten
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
