from datetime import timedelta

from hypothesis import given
from hypothesis import strategies as st

from monitor.sources.prefect.order import Call, guessed_parents, of_unknown_order
from tests.builders import START


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 6)), max_size=8))
def test_a_parent_is_guessed_only_where_everything_had_ended(steps):
    calls, clock = [], START
    for number, (pause, length) in enumerate(steps):
        clock += timedelta(seconds=pause)
        calls.append(Call(str(number), clock, clock + timedelta(seconds=length)))
    cuts = [at for at in range(len(calls)) if all(it.ended_at <= calls[at].at for it in calls[:at])]
    batch = [max(it for it in cuts if it <= at) for at in range(len(calls))]
    expected = {
        str(at): [str(one) for one in range(own) if batch[one] == batch[own - 1]]
        for at, own in enumerate(batch)
        if own
    }
    assert guessed_parents(calls, {it.name: [] for it in calls}) == expected


def test_the_calls_of_a_map_under_one_worker_are_no_chain():
    times = [START + timedelta(seconds=it) for it in range(5)]
    calls = [Call(name, *times[at : at + 2]) for at, name in enumerate(["a[0]", "a[1]", "a[2]", "b"])]
    assert guessed_parents(calls, {it.name: [] for it in calls}) == {"b": ["a[0]", "a[1]", "a[2]"]}
    assert of_unknown_order(calls, {it.name: [] for it in calls}) == ["a[1]", "a[2]"]
