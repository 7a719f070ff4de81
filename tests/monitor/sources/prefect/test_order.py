from datetime import timedelta
from itertools import pairwise
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.sources.prefect import order
from monitor.sources.prefect.order import Call, Order
from tests.builders import START

MOST_EDGES = 3


def by_brute_force(calls):
    starts, unknown, guessed = [0], [], {}
    for at, call in enumerate(calls):
        needed = [one for n, it in enumerate(calls[:at]) for one in calls[n:] if one.name in it.parents]
        ended = all(it.ended_at and it.ended_at <= call.at for it in calls[:at])
        if at and ended and all(it.at < call.at for it in needed):
            if call.name[0] not in (it.name[0] for it in calls[starts[-1] : at]):
                starts.append(at)
            elif not call.parents:
                unknown.append(call.name)
    for before, batch in pairwise(calls[start:end] for start, end in pairwise([*starts, len(calls)])):
        last = [it for it in before if not any(it.name in one.parents for one in before)]
        roots = [it for it in batch if not any(one.name in it.parents for one in batch)]
        if len(last) * len(roots) > MOST_EDGES:
            last = [max(last, key=lambda it: it.ended_at)]
        guessed |= {root.name: [it.name for it in last if it.name not in root.parents] for root in roots}
    return [it for it in guessed.items() if it[1]], unknown


@settings(max_examples=600)
@given(st.randoms(use_true_random=True))
def test_after_any_news_a_parent_is_guessed_only_where_everything_had_ended(dice):
    names = [f"{dice.choice('aaabc')}[{it}]" for it in range(12)]
    calls, kept, clock = [], Order(), START

    def told(name, at):
        ended_at = at + timedelta(seconds=dice.randint(0, 4)) if dice.random() < 0.8 else None
        return Call(name, at, ended_at, [it for it in names[:told_of] if it != name and dice.random() < 0.1])

    with patch.object(order, "MOST_EDGES_OF_A_PAUSE", MOST_EDGES):
        while len(calls) < len(names):
            told_of = len(calls) + dice.randint(0, 2)
            places = [at for at, it in enumerate(calls) if dice.random() < (0.03 if it.ended_at else 0.5)]
            for at in places:
                calls[at] = told(*calls[at][:2])._replace(**{"parents": calls[at].parents} if at % 3 else {})
            for name in names[len(calls) : told_of]:
                clock += timedelta(seconds=dice.randint(0, 5))
                places.append(len(calls))
                calls.append(told(name, clock))
            before = dict(kept.guessed)
            changed = kept.take(calls[it] for it in places)
            assert (list(kept.guessed.items()), kept.unknown) == by_brute_force(calls)
            assert {it for it in names if before.get(it) != kept.guessed.get(it)} <= changed


def test_the_calls_of_a_map_under_one_worker_are_no_chain():
    times, found = [START + timedelta(seconds=it) for it in range(5)], Order()
    found.take(Call(name, *times[at : at + 2]) for at, name in enumerate(["a[0]", "a[1]", "a[2]", "b"]))
    assert (found.guessed, found.unknown) == ({"b": ["a[0]", "a[1]", "a[2]"]}, ["a[1]", "a[2]"])


def test_a_clock_that_puts_a_call_before_its_parent_makes_no_cycle():
    times, found = [START + timedelta(seconds=it) for it in range(6)], Order()
    found.take([Call("load", *times[:2], ["clean"]), Call("extract", *times[2:4]), Call("clean", *times[4:])])
    assert found.guessed == {}
