from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.documents.defaults import default_date
from monitor.documents.rewind import rewound
from tests.builders import START, at, document, save, settled, task
from tests.strategies import runs

FAILED = (0, 1, "error")


@pytest.mark.parametrize(
    ("tasks", "more", "state"),
    [
        ([], {}, "waiting"),
        ([task("a")], {}, "waiting"),
        ([task("a")], {"started_at": at(0)}, "running"),
        ([task("a", (0,))], {}, "running"),
        ([task("a", (0, 1)), task("b", after="a")], {}, "running"),
        ([task("a", (0, 1, "warning")), task("b", state="skipped")], {}, "finished"),
        ([task("a", FAILED)], {}, "running"),
        ([task("a", FAILED)], {"finished_at": at(1)}, "error"),
        ([task("a", FAILED, retry_limit=1), task("b", after="a")], {}, "error"),
        ([task("a", FAILED, retryable=False), task("b")], {}, "running"),
        ([task("a", FAILED, retryable=False), task("b")], {"dependencies_known": False}, "error"),
        ([task("a", FAILED, retryable=False), task("b", after="a", state="held")], {}, "running"),
        ([task("a", FAILED, backoff_seconds=10**9), task("b", FAILED, retry_limit=1)], {}, "running"),
        ([task("a", (0, 1, "cancelled"))], {}, "cancelled"),
    ],
)
def test_a_runs_state_follows_its_tasks_and_their_tries_left(db, tasks, more, state):
    assert save(*tasks, **more).row.state == state


def test_a_task_follows_its_last_attempt_in_time_not_in_the_list():
    (only,) = settled(document(task("a", (10, 20, "timeout"), (0, 5))))["tasks"]
    assert (only["state"], [it["outcome"] for it in only["attempts"]]) == ("error", ["finished", "timeout"])


def test_the_failed_tasks_of_a_run_reported_in_error_have_no_try_left_until_given_more(db):
    assert save(task("a", FAILED), task("b", state="error"), key="at once", state="error").stuck == {"a", "b"}
    assert save(task("a", FAILED)).stuck == set()
    assert save(state="error").stuck == {"a"}
    assert save(task("a", retry_limit=5), state="running").stuck == set()


def test_a_run_stopped_in_mid_task_lasts_until_that_was_seen_or_else_for_an_unknown_time(db):
    assert save(task("a", (0,)), state="cancelled", observed_at=at(3000)).row.duration == 3000
    assert save(task("a", (0,)), state="cancelled", key="2").row.duration is None


def test_a_runs_span_covers_all_its_attempts():
    tasks = task("a", (0, 60), (3600, 3660)), task("b", (0, 7200))
    run = settled(document(*tasks, started_at=at(3600), finished_at=at(3660)))
    assert (run["started_at"], run["finished_at"]) == (START, START + timedelta(hours=2))


def test_the_date_is_the_starts_in_the_runs_zone():
    assert default_date(settled(document(task("a", (0, 1)), timezone="America/New_York"))) == date(
        2026, 3, 13
    )


def test_times_without_a_zone_survive_a_change_of_the_clocks():
    times = {"started_at": "2023-03-12T01:30:00", "finished_at": "2023-03-12T03:30:00"}
    run = settled(document(task("a", times), timezone="America/Los_Angeles"))
    assert run["finished_at"] - run["started_at"] == timedelta(hours=1)


@given(runs(), st.integers(0, 60))
def test_a_rewound_run_holds_all_of_the_past_and_nothing_later(raw, seconds):
    moment, run = START + timedelta(seconds=seconds), settled(raw)
    for then, now in zip(rewound(run, moment)["tasks"], run["tasks"], strict=True):
        assert len(then["attempts"]) == sum(it["started_at"] <= moment for it in now["attempts"])
        for attempt, whole in zip(then["attempts"], now["attempts"], strict=False):
            assert attempt == (
                whole if whole["finished_at"] <= moment else {"started_at": whole["started_at"]}
            )
