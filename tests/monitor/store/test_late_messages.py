"""A hook sends each start and each end by itself. In whatever order they come, the run is the same."""

from itertools import accumulate, permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analytics.models import Delivery
from analytics.sla.keeper import bring_up_to_date
from monitor.documents.merge import merged
from monitor.documents.validation import validated
from monitor.store.combining import change_of
from tests.builders import START, at, attempt, document, save, settled, task


@st.composite
def tries(draw):
    """All but the last have failed. The last may be running, since a moment that is not also an end."""
    steps = draw(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 3)), min_size=1, max_size=3))
    moments = list(accumulate(10 * it for step in steps for it in step))
    found = [(start, end, "error") for start, end in zip(moments[::2], moments[1::2], strict=True)]
    start, end, _ = found.pop()
    return [
        *found,
        draw(st.sampled_from([(start, end, "error"), (start, end, "finished"), (start + 1, None, None)])),
    ]


def messages(name, own, has_ids, has_states, is_dated):
    for number, (start, end, outcome) in enumerate(own):
        known = {"id": str(number)} if has_ids else {}
        halves = [(start + 0.2, "running", attempt(start, **known))]
        if end is not None:
            halves.append((end + 0.1, outcome, attempt(None, end, None if has_states else outcome, **known)))
        for moment, state, half in halves:
            one = task(name, half, **({"state": state} if has_states else {}))
            yield document(one, **({"observed_at": at(moment)} if is_dated else {}))


def after(*documents):
    change = None
    for raw in documents:
        change = change_of(validated(raw), None, change, START, merged)
    return change.document


def gist(run):
    tasks = {it["name"]: (it["state"], it["attempts"]) for it in run["tasks"]}
    return run["state"], run["started_at"], run.get("finished_at"), tasks


@settings(max_examples=400)
@given(st.lists(tries(), min_size=1, max_size=2), st.booleans(), st.booleans(), st.booleans(), st.data())
def test_halves_in_any_order_and_twice_give_the_whole_run(tasks, has_ids, has_states, is_dated, data):
    named = dict(zip("ab", tasks, strict=False))
    sent = [it for name, own in named.items() for it in messages(name, own, has_ids, has_states, is_dated)]
    run = after(*data.draw(st.permutations(sent + data.draw(st.lists(st.sampled_from(sent), max_size=2)))))
    whole = [
        task(name, *(attempt(*it, **({"id": str(n)} if has_ids else {})) for n, it in enumerate(own)))
        for name, own in named.items()
    ]
    assert gist(run) == gist(settled(document(*whole)))


@pytest.mark.django_db
def test_a_failure_that_is_reported_after_its_retry_has_begun_does_not_meet_the_deadline():
    first, failure, retry, end = messages("a", [(0, 10, "error"), (20, 30, "error")], True, True, False)
    save(task("a", retry_limit=2), milestones=[{"name": "Ready", "tasks": ["a"], "deadline": "+1m"}])
    for raw in first, retry, failure, end:
        run = save(*raw["tasks"])
    bring_up_to_date()
    assert [it["outcome"] for it in run.document["tasks"][0]["attempts"]] == ["error", "error"]
    assert (run.row.state, Delivery.objects.get().status) == ("error", "missed")


@pytest.mark.django_db
@pytest.mark.parametrize("outcome", ["finished", "error"])
def test_a_run_ends_whichever_of_its_last_two_ends_comes_first(outcome):
    for key, ends in enumerate(permutations([("a", 9, outcome), ("b", 10, "finished")])):
        save(task("a", (0,), retry_limit=1), task("b", (0,)), key=str(key), observed_at=at(0))
        for name, end, how in ends:
            run = save(task(name, attempt(None, end, how)), key=str(key), observed_at=at(end))
        assert (run.row.state, run.row.duration) == (outcome, 10)


@pytest.mark.django_db
def test_an_older_document_does_not_end_a_run_that_a_newer_one_calls_running():
    save(task("a", (0,)), observed_at=at(0))
    save(task("b", (0, 10)), state="running", observed_at=at(10))
    assert save(task("a", (0, 9)), observed_at=at(9)).row.state == "running"


SKEWED = [(0, 10, "error"), (9, 20, "finished")]


@pytest.mark.parametrize(
    ("sent", "state", "attempts"),
    [
        ([[(0,)], [(None, 10, "error")], [(9,)], [(None, 20)]], "finished", SKEWED),
        ([[(0, 10, "error")], [(9,)], [(9, 20)]], "finished", SKEWED),
        ([[(0, 30), (29,)]] * 2, "running", [(0, 30, "finished"), (29,)]),
        ([[(0,), (10, 10)]] * 2, "finished", [(0,), (10, 10, "finished")]),
        ([[(0,)], [(10,)], [(None, 10)]], "finished", [(0,), (10, 10, "finished")]),
    ],
)
def test_skewed_clocks_and_abandoned_attempts_are_paired_as_they_came(sent, state, attempts):
    run = after(*(document(task("a", *it)) for it in sent))
    (expected,) = validated(document(task("a", *attempts)))["tasks"]
    assert (run["state"], run["tasks"][0]["attempts"]) == (state, expected["attempts"])


@pytest.mark.parametrize(
    ("first", "then", "state"),
    [
        (attempt(5, 10, "finished"), attempt(4, 10, "error"), "error"),
        (attempt(5), attempt(4, 10), "finished"),
        (attempt(5, 6, "error", id="1"), attempt(4, id="2"), "running"),
    ],
)
def test_a_report_that_begins_a_little_earlier_is_not_taken_for_a_late_one(first, then, state):
    run = after(document(task("a", first)), document(task("a", then, state=state), state=state))
    assert (run["state"], run["tasks"][0]["state"]) == (state, state)


@pytest.mark.django_db
@pytest.mark.parametrize("state", ["error", "warning", "cancelled"])
def test_a_state_that_one_hook_reports_outlasts_the_times_that_others_report(state):
    hooks = {
        "start": task("load", (1,), state="running"),
        "bare start": task("load", (1,)),
        "end": task("load", (None, 5)),
        "state": {"name": "load", "state": state},
    }

    def after(key, *more):
        for it in [*map(hooks.get, key.split(", ")), *more]:
            (found,) = save(it, key=key).document["tasks"]
        return found["state"], [it["outcome"] for it in found["attempts"]]

    assert after("start, state, end") == (state, [state])
    for order in "start, end, state", "end, state, start", "end, state, bare start":
        assert after(order)[0] == state
    retry = task("load", (7,)), task("load", (None, 9))
    assert after("bare start, state, end", *retry) == ("finished", [state, "finished"])
    assert after("start, state", task("load", (None, 5, "finished"))) == ("finished", ["finished"])


FAILED = {"name": "load", "state": "error"}
FIRST_TRY = attempt(1, 5, "error", id="1")


@pytest.mark.django_db
@pytest.mark.parametrize(
    "updates",
    [
        [task("load", attempt(1, id="2")), FAILED, task("load", attempt(7, id="2"))],
        [task("load", FIRST_TRY, attempt(7, id="2")), FAILED | {"observed_at": at(5)}],
        [
            task("load", FIRST_TRY, {"id": "2", "queued_at": at(6)}, state="error"),
            task("load", attempt(7, id="2")),
        ],
    ],
    ids=["run again under its id", "the failure comes late", "queued after the failure"],
)
def test_a_failure_is_not_passed_on_to_the_next_attempt(updates):
    for it in updates:
        save(it)
    run = save(task("load", attempt(None, 9, id="2"))).document
    assert (run["state"], run["tasks"][0]["attempts"][-1]["outcome"]) == ("finished", "finished")
