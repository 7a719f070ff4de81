from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analytics.forecast.past import Past
from analytics.forecast.plan import set_up
from analytics.forecast.side_by_side import FEWEST_RUNS, side_by_side, suits
from analytics.forecast.simulator import Plan, simulate, through_admission
from analytics.forecast.unqueued import simulate_each
from monitor.admission.admit import Gate, Needs
from monitor.analysis.precedence import Precedence
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.snapshot import snapshot_of
from monitor.analysis.summary import TIMING
from monitor.documents.rewind import rewound
from tests.builders import START, scheduling_of, settled, task
from tests.strategies import runs


def simulated(*tasks, queue_order="dispatcher", **run):
    """Takes each task with its length, and gives its start and end."""
    scheduling, lengths = (
        scheduling_of(*(it for it, _ in tasks), **run),
        {it["name"]: length for it, length in tasks},
    )
    names = list(scheduling.run.tasks)
    setup = set_up(scheduling, Past(names, np.zeros((0, len(names)), TIMING)), queue_order)
    order = [it.name for it in setup.tasks]
    times = simulate(setup.plan, [lengths[name] for name in order], [0] * len(order))
    return dict(zip(order, zip(*times, strict=True), strict=True))


def test_priority_passes_up_a_chain():
    tasks = task("l", priority=1), task("h1"), task("h2", after="h1"), task("h3", after="h2", priority=10)
    times = simulated(*((it, 1) for it in tasks), limit=1)
    assert sorted(times, key=times.get) == ["h1", "h2", "h3", "l"]


@pytest.mark.parametrize(("slots", "minutes"), [(3, 12), (4, 15)])
def test_one_more_slot_can_lengthen_a_run(slots, minutes):
    after = {5: "4", 6: "4", 7: "4", 8: "4", 9: "1"}
    tasks = [
        (task(str(n), after=after.get(n), priority=-n), length)
        for n, length in enumerate([3, 2, 2, 2, 4, 4, 4, 4, 9], 1)
    ]
    assert max(end for _, end in simulated(*tasks, limit=slots).values()) == minutes


def test_dbt_starts_what_was_ready_first():
    tasks = (task("a"), 1), (task("b", after="a"), 1), (task("c"), 1)
    assert simulated(*tasks, queue_order="first_ready", limit=1)["c"] == (1, 2)
    assert simulated(*tasks, queue_order="as_started", limit=1)["c"] == (2, 3)


def test_running_tasks_keep_their_slots_and_nothing_starts_below_a_held_one():
    tasks = (task("a", (0,)), 5), (task("b"), 1), (task("h", state="held"), 1), (task("c", after="h"), 1)
    assert simulated(*tasks, limit=1, now=100) == {"a": (100, 105), "b": (105, 106)}


@given(st.data(), st.integers(1, 4), st.integers(1, 2))
def test_it_agrees_with_a_clock_that_ticks(data, limit, group_limit):
    names = [f"t{n}" for n in range(data.draw(st.integers(1, 9)))]
    parents = {
        name: data.draw(st.sets(st.sampled_from(names[:at]), max_size=2)) if at else set()
        for at, name in enumerate(names)
    }
    lengths, groups = (
        {name: data.draw(kind) for name in names} for kind in (st.integers(1, 4), st.sampled_from("pq"))
    )
    times = {}
    for now in range(40):
        for name in names:
            going = [other for other, (start, end) in times.items() if start <= now < end]
            room = len(going) < limit and (
                groups[name] == "q" or sum(groups[it] == "p" for it in going) < group_limit
            )
            if name not in times and room and all(times.get(it, (0, 99))[1] <= now for it in parents[name]):
                times[name] = now, now + lengths[name]
    tasks = [(task(name, after=" ".join(parents[name]), group=groups[name]), lengths[name]) for name in names]
    assert (
        simulated(*tasks, queue_order="as_started", limit=limit, groups={"p": {"limit": group_limit}})
        == times
    )


@given(runs(), st.integers(1, 6), st.integers(0, 12), st.integers(0, 99))
def test_simulating_all_runs_at_once_gives_what_each_gives_alone(run, limit, moment, seed):
    chance = np.random.default_rng(seed)
    for it in run["tasks"]:
        it |= {"group": chance.choice(["p", "q"]), "weight": int(chance.integers(1, 3))}
    whole = settled(run | {"limit": limit, "groups": {"p": {"load": limit + 1}}})
    now = START + timedelta(seconds=moment)
    scheduling = Scheduling(Precedence(snapshot_of(rewound(whole, now), now, ())))
    names = list(scheduling.run.tasks)
    plan = set_up(scheduling, Past(names, np.zeros((0, len(names)), TIMING)), "dispatcher").plan
    plan = replace(plan, handover=float(chance.choice([0, 0.5])), passive={0: moment + 3})
    lengths, delays = (chance.choice(it, (8, len(plan.lane))) for it in ([0, 1, 2.5, 7], [0, 0, 1.5]))
    alone = [simulate(plan, *map(list, row)) for row in zip(lengths, delays, strict=True)]
    np.testing.assert_array_equal(np.stack(simulate_each(plan, lengths, delays), axis=1), alone)


@given(st.data(), st.integers(1, 12), st.booleans())
def test_one_queue_gives_what_admission_gives(data, count, first_come):
    def each(kind):
        return data.draw(st.lists(kind, min_size=count, max_size=count))

    gates = {Gate("limit", it): data.draw(st.integers(1, 4)) for it in ("scenario", "installation")}
    parents = [{it for it in its if it < at} for at, its in enumerate(each(st.sets(st.integers(0, 11))))]
    children = [[it for it in range(count) if at in parents[it]] for at in range(count)]
    roots = [at for at in range(count) if not parents[at]]
    running = [it for it in roots if data.draw(st.booleans())]
    ready = {it: data.draw(st.integers(0, 4)) for it in roots if it not in running}
    plan = Plan(
        *(2, 0, gates, [Needs(), Needs(tuple(gates))], each(st.sampled_from([1, 1, 0]))),
        *(children, list(map(len, parents)), ready, running, first_come),
        passive=data.draw(st.dictionaries(st.integers(0, 11), st.integers(0, 9), max_size=2)),
    )
    times = [each(st.sampled_from(it)) for it in ([0, 1, 2, 3.5], [0, 0, 1], [0, 0.5])]
    assert plan.slots == min(gates.values())
    assert simulate(plan, *times) == through_admission(plan, *times)


@settings(max_examples=300)
@given(st.randoms(use_true_random=True), st.integers(1, 4), st.booleans())
def test_runs_side_by_side_give_what_admission_gives_each(dice, slots, first_come):
    count, gate = dice.randint(slots + 1, 12), Gate("limit", "scenario")
    order = dice.sample(range(count), count)
    parents = {it: dice.choices(order[:at], k=dice.randint(0, min(at, 3))) for at, it in enumerate(order)}
    children = [[it for it in order for parent in parents[it] if parent == at] for at in range(count)]
    roots = [it for it in order if not parents[it]]
    running = [it for it in roots if dice.random() < 0.4]
    plan = Plan(
        *(2, dice.choice([0, 0.5]), {gate: slots}, [Needs((gate,))], [0] * count, children),
        [len(parents[it]) for it in range(count)],
        *({it: dice.randint(0, 4) for it in roots if it not in running}, running, first_come),
    )
    lengths, delays = (
        np.reshape(dice.choices(it, k=FEWEST_RUNS * count), (FEWEST_RUNS, count)).astype(float)
        for it in ([0, *[1, 2, 3.5] * 5], [0, 0, 1])
    )
    alone = [
        through_admission(plan, *map(list, row), [plan.handover] * count)
        for row in zip(lengths, delays, strict=True)
    ]
    assert suits(plan, FEWEST_RUNS)
    assert side_by_side(plan, lengths, delays)[2][lengths.all(axis=1)].all()
    np.testing.assert_array_equal(np.stack(simulate_each(plan, lengths, delays), axis=1), alone)
