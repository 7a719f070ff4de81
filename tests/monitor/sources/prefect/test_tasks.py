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


def test_tasks_whose_events_prefect_has_yet_to_list_are_read_with_other_news(flow):
    flow.begin(Random(0))
    flow.call("a")
    seen = follow("prefect", flow, [flow.now + timedelta(seconds=it) for it in (0, 10, 20, 30)])
    next(seen), next(seen), next(seen), flow.call("b")
    listed = list(flow.data["events"])
    flow._set(flow.tasks[0], "COMPLETED"), flow.call("c")
    flow.data["events"] = listed
    assert [it["state"] for it in next(seen)["main"][0]["tasks"]] == ["finished", "running", "running"]


@pytest.mark.parametrize("row_tells_its_try", [True, False])
def test_a_failed_task_blocks_nothing_while_the_flow_may_call_it_again(flow, row_tells_its_try):
    def has_a_try_left(*flow_states, call=None):
        flow.now += timedelta(seconds=1)
        for kind in flow_states:
            flow._set(flow.run, kind)
        if call:
            flow.call(call, **{} if row_tells_its_try else {"flow_run_run_count": 0})
            flow._set(flow.tasks[-1], "FAILED")
        boom = by_name(next(seen)["main"][0])["boom"]
        return boom["retry_limit"] > len(boom["attempts"])

    flow.begin(Random(0))
    flow.run["empirical_policy"] = {"retries": 1}
    seen = follow("prefect", flow, iter(lambda: flow.now, None))
    assert [has_a_try_left(call="boom"), has_a_try_left("SCHEDULED"), has_a_try_left("RUNNING")] == [True] * 3
    if row_tells_its_try:
        assert not has_a_try_left(call="boom")
    assert not has_a_try_left("FAILED")
