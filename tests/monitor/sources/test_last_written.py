"""Dagster and Prefect, followed with and without narrow writes: after each poll the rows must be the same."""

from copy import deepcopy
from random import Random

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from monitor.documents.validation import validated
from monitor.lib.refusals import Refusal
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


def writing(documents):
    def polls():
        last = None
        for now in documents:
            update = last and last.update_to(deepcopy(now))
            try:
                (receipt,) = (update and store_tasks([update])) or store(
                    [validated(deepcopy(now))], combine=lambda stored, incoming: incoming
                )
            except Refusal as refusal:
                yield str(refusal)
                return
            last = LastWritten.of(now, receipt.id)
            yield None

    return polls


def test_the_task_after_a_map_gets_each_new_call_as_a_parent():
    def with_calls(count):
        calls = [task(f"t{it}", (it, it + 1) if it + 1 < count else (it,), after="a") for it in range(count)]
        return running(task("a", (0, 0)), task("total", after=" ".join(it["name"] for it in calls)), *calls)

    assert narrow_share(writing([with_calls(it) for it in (0, 1, 2, 5)])) == 3 / 4


@settings(max_examples=40, phases=[Phase.generate])
@given(st.integers(0, 10**6))
def test_waiting_tasks_gain_new_ones_as_parents(seed):
    dice, parents, tries, documents = (
        Random(seed),
        {"first": []},
        {"first": [(0,)]},
        [running(task("first", (0,)))],
    )

    def above(name, other):
        return other in parents[name] or any(above(it, other) for it in parents[name])

    for clock in range(1, 9):
        for name in [f"t{clock}-{10 * it}" for it in range(dice.randint(0, 2))]:
            others = list(parents)
            parents[name] = [it for it in others if dice.random() < 0.2]
            for it in others:
                is_allowed = not above(name, it) and (it not in tries or dice.random() < 0.1)
                parents[it] += [name] * (is_allowed and dice.random() < 0.4)
        for name in (it for it in parents if dice.random() < 0.25):
            ended = clock, clock, dice.choice(["finished"] * 4 + ["error", "error", "cancelled"])
            if len(tries.get(name, [()])[0]) < 3:
                tries[name] = [
                    dice.choice([(clock,), ended]) if name not in tries else (tries[name][0][0], *ended[1:])
                ]
        tasks = (
            task(it, *tries.get(it, ()), after=" ".join(its), retry_limit=1 + len(it) % 2)
            for it, its in parents.items()
        )
        documents.append(running(*tasks))
    narrow_share(writing(documents))


def test_a_gained_parent_that_makes_a_cycle_is_refused():
    first, waiting = task("a", (0,)), task("b", after="a")
    later = running(first, task("b", after="a c"), task("c", after="b"))
    assert "cycle" in list(writing([running(first, waiting), later])())[-1]


def test_a_gained_parent_that_is_named_twice_is_one_edge():
    first = task("a", (0,))
    later = running(first, task("b", after="a c c"), task("c", (1,)))
    assert narrow_share(writing([running(first, task("b", after="a")), later])) == 1 / 2
