from collections import Counter
from copy import deepcopy
from datetime import date
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from monitor.admission import levers
from monitor.admission.admit import Gate, Lane, admit, occupy


def decide(ready, running=(), installation=None, earlier=(), unfinished=(), **run):
    """The ready tasks are in order. Gives the names that start, and each other one's obstacle."""
    capacity = levers.capacities(run) | ({levers.INSTALLATION_LIMIT: installation} if installation else {})
    partners, lanes, in_use = levers.partners([*ready, *running]), {}, dict.fromkeys(unfinished, 1)

    def needs(task):
        return levers.needs_of(task, capacity, partners.get(task["name"], ()), earlier)

    for task in running:
        occupy(in_use, needs(task), 1)
    for ticket, task in enumerate(ready):
        lanes.setdefault(needs(task), Lane(needs(task))).queue.append(ticket)
    before = deepcopy((in_use, [lane.queue for lane in lanes.values()]))
    starts, obstacles = admit(lanes.values(), in_use, capacity)
    assert before == (in_use, [lane.queue for lane in lanes.values()])
    started = [ticket for _, ticket in starts]
    waits = {
        task["name"]: obstacles[lanes[needs(task)]] for at, task in enumerate(ready) if at not in started
    }
    return [ready[ticket]["name"] for ticket in started], waits


def many(prefix, count, **more):
    return [{"name": f"{prefix}{n}", **more} for n in range(count)]


def test_a_full_group_does_not_hold_up_another():
    groups = {"p": {"limit": 20}, "q": {"limit": 20}}
    started, waits = decide(
        many("p", 1000, group="p") + many("q", 100, group="q"), many("r", 19, group="p"), 100, groups=groups
    )
    assert Counter(name[0] for name in started) == {"p": 1, "q": 20}
    assert {(name[0], it.gate) for name, it in waits.items()} == {
        (name, Gate("limit", "group", name)) for name in "pq"
    }


def test_a_heavy_task_has_the_load_kept_for_it():
    ready = [{"name": "heavy", "weight": 4}, *many("light", 100), {"name": "weightless", "weight": 0}]
    for running in 3, 2, 1:
        started, waits = decide(ready, many("r", running), load=4)
        assert (started, waits["heavy"].kept_for, waits["light0"].kept_for) == (["weightless"], None, 0)
    assert decide(ready, load=4)[0] == ["heavy", "weightless"]


def test_tasks_that_need_none_of_a_kept_load_go_ahead():
    ready = [
        {"name": "heavy", "weight": 3, "connection": "dwh"},
        {"name": "near", "connection": "dwh"},
        {"name": "far"},
    ]
    assert decide(ready, many("r", 1, connection="dwh"), connections={"dwh": {"load": 3}})[0] == ["far"]


def test_exclusive_tasks_never_run_at_once_whichever_side_declares_it():
    a, b = {"name": "a", "exclusive": ["b"]}, {"name": "b"}
    assert (decide([a, b])[0], decide([b, a])[0], decide([a], [b])[0], decide([b], [a])[0]) == (
        ["a"],
        ["b"],
        [],
        [],
    )
    assert decide([a, b], [a]) == (["a"], {"b": (Gate("exclusive", "task", "a"), None)})


def test_a_task_that_waits_for_an_earlier_date_names_it_and_keeps_nothing():
    ready = [
        {"name": "b", "multiday": "in_order", "weight": 2},
        {"name": "c", "multiday": "fully_processed"},
        {"name": "d"},
    ]
    started, waits = decide(
        ready, many("r", 1), earlier=[7], unfinished=[levers.unfinished(7, "b"), levers.unfinished(7)], load=2
    )
    assert (started, waits["b"].gate, waits["c"].gate.scope) == (
        ["d"],
        Gate("earlier_date", "task", "b", 7),
        "run",
    )
    assert decide(ready, earlier=[7], unfinished=[levers.unfinished(7)])[0] == ["b", "d"]


def test_the_order_is_priority_then_date_then_chain_then_position():
    early, late = date(2026, 3, 1), date(2026, 3, 2)
    ranks = [
        (1, late, 0, 9),
        (0, early, 0, 9),
        (0, late, 5, 9),
        (0, late, 1, 1),
        (0, late, 1, 2),
        (0, None, 9, 0),
    ]
    assert all(levers.rank(*first) < levers.rank(*second) for first, second in pairwise(ranks))
    after = {"a": [], "b": ["a"], "c": ["b"], "d": ["a"]}
    assert levers.inherited_priorities({"a": 0, "b": 1, "c": 9, "d": 2}, after) == {
        "a": 9,
        "b": 9,
        "c": 9,
        "d": 2,
    }
    assert levers.remaining_chains({"a": 1, "b": 2, "c": 3, "d": 9}, after) == {
        "a": 10,
        "b": 5,
        "c": 3,
        "d": 9,
    }


LEVERS = st.fixed_dictionaries({}, optional={"limit": st.integers(1, 3), "load": st.integers(1, 5)})
TASK = st.fixed_dictionaries(
    {"group": st.sampled_from("pq"), "connection": st.sampled_from("xy"), "weight": st.integers(0, 3)},
    optional={"exclusive": st.lists(st.sampled_from(["t0", "t3"]), max_size=1)},
)


@given(st.lists(TASK, max_size=12), st.integers(0, 3), LEVERS, LEVERS, LEVERS)
def test_it_decides_as_going_through_the_tasks_one_by_one_does(tasks, busy, whole, group, connection):
    tasks = [{"name": f"t{at}", **it} for at, it in enumerate(tasks)]
    places = [
        (whole, lambda it: True),
        (group, lambda it: it["group"] == "p"),
        (connection, lambda it: it["connection"] == "x"),
    ]
    going, keeping, expected = tasks[:busy], [], []
    for task in tasks[busy:]:
        if any(
            a["name"] in b.get("exclusive", ()) for other in going for a, b in ((task, other), (other, task))
        ):
            continue
        own = [(lever, applies) for lever, applies in places if applies(task)]
        short = kept = False
        for lever, applies in own:
            if "load" in lever and task["weight"]:
                used, aside = (sum(it["weight"] for it in some if applies(it)) for some in (going, keeping))
                short |= bool(used) and used + task["weight"] > lever["load"]
                kept |= bool(aside) and used + aside + task["weight"] > lever["load"]
        if short and not kept:
            keeping.append(task)
        if not (short or kept) and all(
            sum(map(applies, going)) < lever.get("limit", 99) for lever, applies in own
        ):
            going.append(task)
            expected.append(task["name"])
    assert (
        decide(tasks[busy:], tasks[:busy], groups={"p": group}, connections={"x": connection}, **whole)[0]
        == expected
    )
