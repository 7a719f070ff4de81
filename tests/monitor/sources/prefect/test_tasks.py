"""Random news of random flows: working out only the tasks that it touches must give what all of them give."""

from copy import deepcopy
from datetime import timedelta
from random import Random
from unittest.mock import patch

import pytest
from django.db import transaction
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from monitor.sources.prefect import follower
from monitor.sources.prefect.document import run_document
from monitor.sources.prefect.one_task import TaskReader
from monitor.sources.prefect.tasks import Tasks
from tests.airflow import listening
from tests.builders import by_name
from tests.monitor.sources.mirroring import follow
from tests.monitor.sources.prefect.made_up_flow import MadeUpFlow
from tests.monitor.store.test_narrow import narrow_share

pytestmark = pytest.mark.django_db


def polls(flow, seed, count):
    def moments():
        for _ in range(count):
            for _ in range(flow.dice.choice([1, 1, 1, 3])):
                flow.step()
            yield flow.now

    flow.begin(Random(seed))
    return follow("prefect", flow, moments())


@pytest.fixture(scope="module")
def flow():
    with listening(MadeUpFlow()) as it:
        yield it


@pytest.mark.slow
@settings(max_examples=16, phases=[Phase.generate])
@given(seed=st.integers())
def test_the_document_after_each_poll_is_that_of_a_fresh_start(flow, seed):
    pairs = []

    def both_ways(account, tasks):
        pairs.append((run_document(account, tasks), deepcopy(run_document(account, Tasks(account)))))
        return pairs[-1][0]

    with transaction.atomic(), patch.object(follower, "run_document", both_ways):
        assert list(polls(flow, seed, 25))[-1]["main"]
        transaction.set_rollback(True)
    assert len(pairs) >= 25
    for kept, fresh in pairs:  # only now, as no later poll may change an earlier document
        assert kept == fresh


@pytest.mark.slow
@settings(max_examples=4, phases=[Phase.generate])
@given(seed=st.integers())
def test_the_rows_after_each_poll_are_those_of_whole_writes(flow, seed):
    assert narrow_share(lambda: (None for _ in polls(flow, seed, 20))) > 0


def test_one_more_call_of_a_map_leaves_the_others_alone(flow):
    flow.begin(Random(0))
    for _ in range(100):
        flow.call("load")
    seen = follow("prefect", flow, [flow.now] * 2)
    next(seen), flow.call("load")
    with patch.object(TaskReader, "document", autospec=True, side_effect=TaskReader.document) as read:
        (run,) = next(seen)["main"]
    assert (read.call_count, by_name(run)["load[100]"]["state"]) == (2, "running")


def test_a_subflow_that_is_deleted_is_no_longer_waited_for(flow):
    flow.begin(Random(0))
    flow.call("sub", child="c0"), flow._move(flow.tasks[0])
    seen = follow("prefect", flow, [flow.now + timedelta(seconds=it) for it in (0, 10, 20, 30)])
    assert ["waits_for" in next(seen)["main"][0]["tasks"][0] for _ in range(3)] == [True] * 3
    flow.data["flow_runs"].pop()
    flow._tell("prefect.flow-run.deleted", {"prefect.resource.id": "prefect.flow-run.c0"}, [])
    assert not any("waits_for" in it for it in next(seen)["main"][0]["tasks"])


def test_a_pause_holds_only_the_task_that_was_called_next(flow):
    flow.begin(Random(0))
    times = [flow.now + timedelta(seconds=it) for it in range(1, 6)]
    for flow.now, step in zip(times, ["a", "PAUSED", "RUNNING", "b", "c"], strict=True):
        flow._set(flow.run, step) if step.isupper() else flow.call(step)
    (run,) = next(follow("prefect", flow, [flow.now]))["main"]
    hold = {"started_at": times[1], "finished_at": times[3]}
    assert [it.get("holds") for it in run["tasks"]] == [None, [hold], None]
