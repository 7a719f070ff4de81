import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psycopg
import pytest
from django.db import IntegrityError, connection, transaction
from django.utils import timezone
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.documents.rewind import rewound
from monitor.documents.validation import validated
from monitor.functions.context import active_run_ids
from monitor.lib.refusals import Refusal
from monitor.lib.topics import PAGES
from monitor.models import Attempt, NamedTask, Run, Scenario, Task
from monitor.store.lookup import find_run
from monitor.store.read import load_run
from monitor.store.removal import remove_runs
from monitor.store.write import apply_stale_setting, store
from tests.builders import START, at, attempt, by_name, document, file, imported, save, settled, task
from tests.strategies import runs

pytestmark = pytest.mark.django_db


def rows():
    return [list(model.objects.order_by("id").values()) for model in (Task, Attempt, NamedTask)]


def test_storing_a_run_again_changes_nothing():
    tasks = (
        task("a", (0, 5, "error"), (6, 9)),
        task("b", {"outcome": "error"}, after="a"),
        task("c", attempt(None, 9)),
    )
    first, before = save(*tasks), rows()
    assert save(*tasks).exported() == first.exported()
    assert (rows(), Run.objects.count()) == (before, 1)


def test_a_partial_document_keeps_what_it_leaves_out():
    first = save(task("a", (0, 5)), task("b", (6,), after="a", group="load"), limit=3, version="7")
    run = save(task("b", (6, 9)), task("c", (9, 12), after="a b"))
    exported = run.exported()
    assert (exported["state"], exported["limit"], exported["version"]) == ("finished", 3, "7")
    assert (
        by_name(exported)["b"] | {"after": ["a"], "group": "load", "state": "finished"}
        == by_name(exported)["b"]
    )
    assert run.task_ids.items() > first.task_ids.items()
    assert Attempt.objects.count() == 3


def test_running_a_task_again_keeps_the_start_and_the_first_attempt():
    save(task("a", (0, 60)), task("b", (0, 7200)))
    run = save(task("a", (3600, 3660)), started_at=at(3600))
    assert (run.row.started_at, run.row.duration, run.row.try_count) == (START, 7200, 3)


def test_an_attempt_is_matched_by_its_id_before_its_start():
    save(task("a", attempt(None, 9, id="x")))
    run = save(task("a", attempt(2, id="x"), attempt(2, 3, "error", id="y")))
    assert [(it["id"], it["finished_at"]) for it in run.exported()["tasks"][0]["attempts"]] == [
        ("y", at(3)),
        ("x", at(9)),
    ]


def test_two_attempts_that_start_in_the_same_second_stay_two():
    for _ in range(2):
        assert save(task("a", (0, 0, "error"), (0, 5))).row.try_count == 2


def test_an_ended_attempt_never_reopens():
    ended = save(task("a", (0, 9))).exported()
    assert save(task("a", (0,), state="running"), state="running").exported() == ended


@pytest.mark.parametrize(
    ("older", "state"),
    [(task("a", (0, 5, "error"), state="error"), "error"), (task("a", state="waiting"), "waiting")],
)
def test_a_snapshot_that_has_not_heard_of_the_latest_attempt_is_older(older, state):
    finished = save(task("a", (0, 5, "error"), (6, 9), retryable=False)).exported()
    assert save(older, state=state).exported() == finished
    assert save(older, state=state, observed_at=at(10)).row.state == state


@pytest.mark.parametrize("order", [1, -1])
def test_a_start_and_an_end_sent_apart_are_one_attempt(order):
    for half in [attempt(0), attempt(None, 9, "error")][::order]:
        run = save(task("a", half))
    assert run.exported()["tasks"][0]["attempts"] == [attempt(0, 9, "error")]


def test_a_partial_document_reads_its_times_in_the_stored_runs_zone():
    start = {"started_at": "2026-03-14T02:00:00"}
    imported(file("a.json", document(task("a", start), timezone="Europe/Prague")))
    (run,) = imported(file("a.json", document(task("a", start | {"finished_at": "2026-03-14T02:00:09"}))))
    assert run["tasks"][0]["attempts"] == [attempt(0, 9, "finished")]


def test_an_older_snapshot_never_undoes_a_newer_one_but_adds_what_it_knows():
    save(task("a", state="cancelled"), state="cancelled", observed_at=at(100))
    run = save(task("a", state="waiting", group="g"), task("b", (0, 5)), state="running", observed_at=at(50))
    tasks = by_name(run.exported())
    assert (run.row.state, tasks["a"]["state"], tasks["a"]["group"], tasks["b"]["state"]) == (
        "cancelled",
        "cancelled",
        "g",
        "finished",
    )


def test_a_new_attempt_reopens_a_failed_run_and_unblocks_its_children():
    assert save(task("a", (0, 5, "error"), retry_limit=1), task("b", after="a")).row.state == "error"
    assert Task.objects.get(named_task__name="b").blocked
    run = save(task("a", (60,)))
    assert (run.row.state, run.row.finished_at, run.row.duration) == ("running", None, None)
    assert not Task.objects.filter(blocked=True).exists()
    assert not Task.objects.exclude(critical_seconds=None).exists()


def test_a_date_that_was_not_given_follows_the_start():
    save(task("b", (0, 5)))
    assert str(save(task("a", (-7200, -7100))).row.date) == "2026-03-13"
    save(task("b", (0, 5)), key="2", date="2026-03-14")
    assert str(save(task("a", (-7200, -7100)), key="2").row.date) == "2026-03-14"


@settings(max_examples=40)
@given(runs(most=6), st.lists(st.integers(0, 50), max_size=4), st.randoms())
def test_snapshots_in_any_order_and_twice_give_the_final_run(raw, moments, chance):
    def snapshot(seconds):
        then = rewound(settled(raw), START + timedelta(seconds=seconds))
        return validated({**then, "observed_at": at(seconds)})

    def stored_from(times):
        remove_runs(Run.objects.all())
        for seconds in times:
            (receipt,) = store([snapshot(seconds)])
        derived = Task.objects.order_by("position").values(
            "state", "completed_parents", "try_count", "critical_seconds", "finished_at"
        )
        return load_run(receipt.id).exported(), list(derived)

    times = [*moments, 1000] * 2
    chance.shuffle(times)
    assert stored_from(times) == stored_from([1000])


def test_an_export_imports_elsewhere_as_the_same_run():
    wait = {"reason": "limit", "subject": "pool", "tasks": ["b"], **attempt(0, 1)}
    first = attempt(
        2, 3, "timeout", id="1", queued_at=at(1), message="é\n<b>", release_seconds=0.5, waits=[wait]
    )
    levers = {
        "group": "g",
        "connection": "c",
        "weight": 2.5,
        "priority": -1,
        "retry_limit": 7,
        "retryable": False,
    }
    rarer = {
        "backoff_seconds": 0,
        "timeout_seconds": 9,
        "exclusive": ["b"],
        "multiday": "in_order",
        "sensor": True,
    }
    tasks = [
        task(
            "a",
            first,
            label="A",
            holds=[attempt(0, 1)],
            resolved_at=at(5),
            state="resolved",
            after="",
            **levers,
            **rarer,
        ),
        task("b", after="a", state="skipped"),
    ]
    fields = {
        **{
            "namespace": "finance",
            "date": "2026-03-01",
            "iteration": "x",
            "version": "7",
            "state": "finished",
        },
        **{"planned_at": at(-5), "started_at": at(0), "finished_at": at(9), "observed_at": at(10)},
        **{
            "initiator": "schedule",
            "source_system": "cron",
            "timezone": "Europe/Prague",
            "limit": 4,
            "load": 9,
        },
        **{"groups": {"g": {"limit": 2}}, "connections": {"c": {"limit": 3, "load": 10}}},
        "milestones": [{"name": "Ready", "tasks": ["b"], "deadline": "06:00+1d"}],
    }
    exported = save(*tasks, **fields).exported()
    assert exported.items() >= fields.items()
    assert all(kept.items() >= given.items() for kept, given in zip(exported["tasks"], tasks, strict=True))
    remove_runs(Run.objects.all())
    assert imported(file("run.json", json.dumps(exported))) == [exported]


def test_it_stores_what_the_sql_functions_need():
    save(
        task("a", (0, 10)),
        task("side", (0, 3)),
        task("b", (12, 15, "timeout"), (20, 30), after="a side"),
        task("c", (31, 35, "error"), after="b", retryable=False),
        task("d", after="b c"),
    )
    columns = (
        "level",
        "total_parents",
        "completed_parents",
        "try_count",
        "timed_out",
        "last_duration",
        "critical_seconds",
    )
    assert list(Task.objects.order_by("position").values_list(*columns)) == [
        (0, 0, 0, 1, False, 10, 10),
        (0, 0, 0, 1, False, 3, None),
        (1, 2, 2, 2, True, 10, 18),
        (2, 1, 1, 1, False, 4, 4),
        (3, 2, 1, 0, False, None, None),
    ]
    b = Task.objects.get(named_task__name="b")
    assert [(time - START).seconds for time in (b.started_at, b.last_failure_at, b.last_attempted_at)] == [
        12,
        15,
        30,
    ]


def test_a_task_has_one_named_id_in_every_run_and_each_run_keeps_its_own_graph():
    first = save(task("a"), task("b", after="a"))
    save(task("a", after="b"), task("b"), key="2")
    assert NamedTask.objects.count() == 2
    assert load_run(first.row.id).document == first.document


def test_a_partial_document_cannot_close_a_cycle():
    before = save(task("a"), task("b", after="a")).exported()
    with pytest.raises(Refusal, match="cycle: a → b → a"):
        save(task("a", after="b"))
    assert load_run(Run.objects.get().id).exported() == before


def test_importing_over_a_dispatched_run_is_refused():
    save(task("a"))
    Run.objects.update(dispatched=True)
    with pytest.raises(Refusal, match="dispatches that run"):
        save(task("a", (0, 1)))


def test_a_silent_run_goes_stale_and_is_measured_to_its_last_sign_of_life():
    run = save(task("a", (0,)), heard_at=at(600))
    assert (run.row.stale, run.row.elapsed, run.snapshot().duration, run.exported()["heard_at"]) == (
        True,
        600,
        600,
        at(600),
    )
    revived = save(task("a", (0,))).row
    assert not revived.stale
    assert revived.elapsed == pytest.approx((timezone.now() - START).total_seconds(), abs=60)


def test_a_changed_stale_setting_reaches_the_runs_that_are_stored(settings):
    save(task("a", (0,)), heard_at=(timezone.now() - timedelta(hours=2)).isoformat())
    assert active_run_ids() == [Run.objects.get().id]
    settings.TASKER_STALE_AFTER = timedelta(hours=1)
    apply_stale_setting()
    assert (active_run_ids(), Run.objects.get().stale) == ([], True)


def test_a_run_given_twice_in_one_batch_still_ends_on_its_failure():
    store(
        [
            validated(document(task("a", (0, 1, "error"), retry_limit=1), task("b", after="a")))
            for _ in range(2)
        ]
    )
    assert (Run.objects.get().state, Task.objects.filter(blocked=True).count()) == ("error", 1)


def test_the_database_itself_refuses_impossible_rows():
    save(task("a", (5, 9)))
    for model, change in (
        (Attempt, {"finished_at": START}),
        (Task, {"state": "gone"}),
        (Run, {"state": "gone"}),
    ):
        with pytest.raises(IntegrityError), transaction.atomic():
            model.objects.update(**change)


def test_removing_runs_leaves_the_others_whole():
    kept = save(task("a", (0, 1)))
    save(task("a", (0, 1)), key="2")
    save(task("z", (0, 1)), scenario="other")
    assert remove_runs(Run.objects.exclude(id=kept.row.id)) == 2
    assert load_run(kept.row.id).document == kept.document
    assert [model.objects.count() for model in (Scenario, NamedTask, Task, Attempt)] == [1, 1, 1, 1]


def test_runs_are_found_by_id_key_or_scenario():
    old, new = save(task("a", (0, 1)), key="a/1"), save(task("a", (5, 6)), key="2")
    assert [find_run(it) for it in (str(old.row.id), "nightly/a/1", "nightly")] == [old.row, old.row, new.row]
    other = save(task("a"), namespace="finance")
    assert find_run("finance:nightly/1") == other.row
    with pytest.raises(Refusal, match="default:nightly or finance:nightly"):
        find_run("nightly")


@pytest.mark.django_db(transaction=True)
def test_a_write_is_announced_once_it_is_committed():
    with psycopg.connect(**connection.get_connection_params(), autocommit=True) as listener:
        listener.execute(f"LISTEN {PAGES}")
        with pytest.raises(Refusal):
            imported(file("a.json", document(key="refused")), file("b.json", "{"))
        run = save(task("a"))
        heard = [it.payload for it in listener.notifies(timeout=10, stop_after=2)]
    assert heard == [str(run.row.id), f"scenario-{run.row.scenario_id}"]


@pytest.mark.django_db(transaction=True)
def test_writers_of_one_run_at_the_same_time_lose_nothing():
    def write(number):
        try:
            return store([validated(document(task(f"t{number}", (number, 50))))])[0].created
        finally:
            connection.close()

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(write, range(24))) == 1
    assert Run.objects.get().task_count == Task.objects.count() == 24


@pytest.mark.parametrize("late", [[], [task("a", (0, 5))], [task("b", (1, 2))], [task("a", (0,))]])
@pytest.mark.parametrize("state", ["running", "waiting"])
def test_a_late_message_without_a_time_reopens_no_run(late, state):
    save(task("a", (0, 5)), state="finished")
    assert save(*late, state=state).row.state == "finished"


@pytest.mark.parametrize(
    "news", [{"tasks": [task("b")]}, {"tasks": [task("a", (9, 12))]}, {"observed_at": at(9)}]
)
def test_new_work_or_a_time_of_its_own_does(news):
    save(task("a", (0, 5)), state="finished")
    assert save(state="running", **news).row.state == "running"


def test_a_message_goes_with_the_outcome_that_it_explains():
    save(task("a", attempt(0, 5, "error", message="disk full")))
    assert "message" not in save(task("a", (0, 5, "finished"))).document["tasks"][0]["attempts"][0]
