"""Two accounts that disagree are never blended."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.documents.contradictions import Comparison
from monitor.importing.report import Conflict
from monitor.models import Action, Run
from monitor.store.read import load_runs
from monitor.store.removal import remove_runs
from tests.airflow import recorded_events
from tests.builders import (
    ROOT,
    at,
    attempt,
    by_name,
    document,
    file,
    imported,
    report_of,
    save,
    settled,
    task,
)

pytestmark = pytest.mark.django_db

SAMPLES, HOUR, DAY = ROOT / "tests/samples/csv", 3600, 86400
NIGHT = ("a", 0, ""), ("b", 100, "a")


def table(*rows, header="date,task,start,duration,state,after"):
    return file("nightly.csv", "\n".join([header, *rows]))


def row(name, start, state="ok", after="", day=14):
    return f"2026-03-{day},{name},{at(start)},60,{state},{after}"


def everything():
    runs = (it.exported() for it in load_runs(list(Run.objects.values_list("id", flat=True))))
    return {it["key"]: it for it in runs}


def check_is_a_question(first, second, said="", **options):
    """And that the answer "replace" gives what the second file gives alone."""
    remove_runs(Run.objects.all())
    imported(second, **options)
    alone = everything()
    remove_runs(Run.objects.all())
    imported(first)
    before = everything()
    with pytest.raises(Conflict) as conflict:
        imported(second, **options)
    assert (said in str(conflict.value), everything()) == (True, before)
    imported(second, conflicts="replace", **options)
    assert everything() == alone
    assert set(report_of(second, **options).counts) == {"unchanged"}


@pytest.mark.parametrize(
    ("name", "said"),
    [
        (
            "startfix",
            "task 'load': the stored attempt ran from 2026-12-14 22:51:00 to 2026-12-15 00:20:00 UTC",
        ),
        ("firstfix", "but the file's ran from 2026-12-14 23:30:00 to 23:40:00 UTC"),
        ("namefix", "the file has the task 'report' in place of the stored 'reprot'"),
        ("statefix", "and failed, but the file's ran from 2026-12-15 00:22:00 to 00:30:00 UTC and succeeded"),
    ],
)
def test_a_corrected_file(name, said):
    first, corrected = (file(f"{name}.csv", SAMPLES / it / f"{name}.csv") for it in ("first", "corrected"))
    check_is_a_question(first, corrected, said)
    with pytest.raises(Conflict, match="from another file of this import"):
        imported(first, corrected, conflicts="replace", namespace="both")


@settings(max_examples=20)
@given(
    zone=st.sampled_from(["Europe/Prague", "Asia/Kolkata", "America/Los_Angeles", "Pacific/Kiritimati"]),
    hours=st.lists(st.integers(0, 23), min_size=1, max_size=5, unique=True),
    keyed=st.booleans(),
    state=st.sampled_from(["ok", "failed"]),
)
def test_the_same_file_in_another_zone(zone, hours, keyed, state):
    rows = [
        f"{hour},{name},2026-01-14 {hour:02}:{minute:02},60,{its_state}"
        for hour in hours
        for name, minute, its_state in (("a", 0, "ok"), ("b", 5, state))
    ]
    same = table(*rows, header=f"{'run' if keyed else 'hour'},task,start,duration,state")
    check_is_a_question(same, same, timezone=zone)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([row("a", 0)], [row("a", 5000)]),
        ([row("a", 0)], [row("a", 5000, "failed")]),
        ([row("a", 0, "failed")], [row("a", 30, "failed")]),
        ([row("a", 0), row("b", 70)], [row("a", 0), "2026-03-14,b,,,cancelled,"]),
        ([f"2026-03-14,a,{at(0)},,running,"], [row("a", 5)]),
        ([row("a", 0), row("b", 70)], [row("a", 0, day=15), row("b", 70, day=15)]),
        ([row("a", 0), row("b", 9000, "failed")], [row("a", 0), row("b", 70)]),
        ([row("a", 0, "failed")], [row("a", 5000, "failed")]),
        ([row("a", 0), row("bb", 70)], [row("a", 0), f"2026-03-14,b,{at(70)},90,ok,"]),
        (
            [row("a", 0, "failed"), "2026-03-14,b,,,upstream_failed,"],
            [row("a", 500), row("b", 600), row("hr", 700)],
        ),
        # Two teams have a nightly.csv.
        (
            [row("orders", 0), row("load", 70, "failed", "orders")],
            [row("users", 500), row("load", 600, "ok", "users")],
        ),
        ([row("orders", 0)], [row("users", 500)]),
    ],
)
def test_other_contradictions(first, second):
    check_is_a_question(table(*first), table(*second))


@pytest.mark.parametrize(
    ("first", "second", "tries"),
    [
        ([row("a", 0)], [row("a", 0), row("b", 70)], 2),
        ([row("a", 0)], [row("b", 70, after="a")], 2),
        ([row("a", 0), row("b", 70, "failed")], [row("b", 500), row("c", 600)], 4),
        ([row("a", 0, "timeout")], [row("a", 500, "timeout")], 2),
        (
            [f"2026-03-14,a,{at(0)},,running,", row("b", 5)],
            [f"2026-03-14,a,{at(0)},500,ok,", row("c", 500)],
            3,
        ),
        ([row("a", 0, "failed")], [row("a", 500)], 2),
        ([row("a", 500)], [row("a", 0, "failed")], 2),
        ([row("a", 0)], [row("a", 0), row("a", 500)], 2),
        ([f"2026-03-14,a,{at(0)},,running,"], [row("a", 0)], 1),
        ([row("a", -86400, day=13), row("b", -86000, day=13), row("a", 0)], [row("b", 70)], 2),
    ],
)
def test_a_file_that_only_adds_is_merged(first, second, tries):
    imported(table(*first))
    assert [it.status for it in report_of(table(*second)).runs] == ["added"]
    assert Run.objects.get(key="2026-03-14").try_count == tries


@pytest.mark.parametrize("windows", [[(0, 2), (1, 4)], [(1, 4), (0, 2)], [(3, 4), (0, 4), (1, 4)]])
def test_overlapping_exports_without_keys_give_each_run_once(windows):
    rows = [f"{name},{at(start)},10" for name, start in (("a", 0), ("b", 20), ("a", 9000), ("b", 9020))]
    for start, end in windows:
        imported(table(*rows[start:end], header="task,start,duration"))
    assert list(Run.objects.values_list("try_count", flat=True)) == [2, 2]


@pytest.mark.parametrize("second", [row("a", 5000), row("a", 0, "failed"), f"2026-03-14,a,{at(0)},90,ok,"])
def test_add_keeps_both_once(second):
    imported(table(row("a", 0)))
    assert [report_of(table(second), conflicts=it).runs[0].status for it in ("add", "add", "refuse")] == [
        "added",
        "unchanged",
        "unchanged",
    ]
    assert Run.objects.get().try_count == 2


def nights(*starts, offset="Z"):
    rows = [
        f"{name},{at(start + 100 * n)[:-1]}{offset},{60 + n}"
        for start in starts
        for n, name in enumerate("abc")
    ]
    return table(*rows, header="task,start,duration")


@pytest.mark.parametrize("second", [nights(0, DAY + HOUR, 2 * DAY), nights(0, DAY, 2 * DAY, offset="+01:00")])
def test_a_night_that_has_moved_clear_of_its_old_time(second):
    check_is_a_question(nights(0, DAY, 2 * DAY), second, "it seems to be the stored run")


@pytest.mark.parametrize("rows_a_file", [1, 2, 3, 4, 5])
def test_exports_that_cut_through_runs_give_the_runs_of_the_whole(rows_a_file):
    rows = [f"{name},{at(day * DAY + 100 * n)},60" for day in range(5) for n, name in enumerate("abc")]
    for start, end in pairwise([0, *range(4, len(rows), rows_a_file), None]):
        imported(table(*rows[start:end], header="task,start,duration"))
    assert list(Run.objects.values_list("task_count", "duration")) == [(3, 260)] * 5


@pytest.mark.parametrize("conflicts", ["refuse", "replace"])
@pytest.mark.parametrize(
    ("stored", "given"),
    [
        ((0, DAY), (2 * DAY, 5 * DAY)),
        ((0, HOUR), (2 * HOUR, 17 * HOUR)),
        ((0,), (HOUR, 16 * HOUR)),
        ((DAY,), (0, 2 * DAY, 5 * DAY, 8 * DAY)),
    ],
)
def test_the_next_export_supersedes_nothing(stored, given, conflicts):
    imported(nights(*stored))
    assert report_of(nights(*given), conflicts=conflicts).counts == {"new": len(given)}
    assert Run.objects.count() == len(stored) + len(given)


def test_the_next_hour_is_no_retry_of_a_stored_failure():
    for rows in [f"a,{at(0)},60,failed"], [f"b,{at(HOUR)},60,ok", f"a,{at(HOUR + 5)},60,ok"]:
        imported(table(*rows, header="task,start,duration,state"))
    assert list(Run.objects.order_by("id").values_list("state", "task_count")) == [
        ("error", 1),
        ("finished", 2),
    ]


def test_replace_keeps_the_part_of_a_night_that_lies_before_the_export():
    rows = [f"{name},{at(day * DAY + start)},60,{after}" for day in range(3) for name, start, after in NIGHT]
    exports = [table(*it, header="task,start,duration,after") for it in (rows[:3], rows[3:])]
    imported(*exports)
    before = everything()
    for again in exports[1:], exports:
        imported(*again, conflicts="replace")
        assert (everything(), len(before)) == (before, 3)


def test_a_cancelled_task_that_is_run_again_completes_its_run():
    imported(table(row("a", 0, "cancelled")))
    assert imported(table(row("a", 0, "cancelled"), row("a", 100)))[0]["state"] == "finished"


def test_a_deleted_row_is_mentioned_and_two_files_that_replace_a_run_lose_nothing():
    imported(table(row("a", 0), row("stray", 30, "failed"), row("b", 70)))
    parts = table(row("a", 0), row("b", 70)), table(row("b", 70), row("stray", 30, "failed"))
    assert report_of(parts[0]).runs[0].differences == ["it keeps stray, which the file lacks"]
    assert report_of(*parts, conflicts="replace").runs[0].differences == []
    assert Action.objects.get().text.startswith("replaced nightly/2026-03-14 by import")


def test_replace_says_what_goes_and_keeps_the_milestones():
    imported(table(row("a", 0), row("typo", 70)))
    save(key="2026-03-14", milestones=[{"name": "m", "tasks": ["a"]}])
    (run,) = report_of(table(row("a", 0)), conflicts="replace").runs
    assert (run.status, run.differences) == ("replaced", ["the file lacks typo of the stored run"])
    assert everything()["2026-03-14"]["milestones"] == [{"name": "m", "tasks": ["a"]}]


def test_another_source_is_a_conflict_also_for_events():
    save(task("a", (0, 60)), key="2026-03-14", source_system="dbt")
    with pytest.raises(Conflict, match="the stored run comes from 'dbt', and the file from 'csv'"):
        imported(table(row("a", 0)))
    events = file("events.json", recorded_events("awkward"))
    run = imported(events, namespace="elsewhere")[0]
    save(task("mine", (0, 1)), scenario=run["scenario"], key=run["key"], source_system="csv")
    with pytest.raises(Conflict, match="comes from 'csv'"):
        imported(events)
    assert by_name(imported(events, conflicts="replace")[0]).keys() == by_name(run).keys()
    assert set(report_of(events).counts) == {"unchanged"}


def test_a_corrected_run_document_is_a_question():
    first = document(task("a", (0, 60)), task("b", attempt(70, 90, "error", message="disk full")))
    for b in task("b", (70, 90)), task("b", (75, 95, "error")), task("c", (70, 90, "error")):
        check_is_a_question(file("run.json", first), file("run.json", document(task("a", (0, 60)), b)))


@pytest.mark.parametrize(
    "update",
    [
        document(task("b", (200, 260))),
        document(task("a"), task("b", (70, 95))),
        document(task("a", (0, 60)), task("b", (200, 260)), observed_at=at(300)),
        document(task("twin", (70, 90))),
        [
            document(task("c", (100, 110))),
            document(task("a", (0, 60)), task("b", (70, 90)), task("c", (100, 120))),
        ],
    ],
)
def test_partial_run_documents_merge_as_they_do_through_the_api(update):
    for namespace in "default", "posted":
        save(task("a", (0, 60)), task("b", (70, 90)), namespace=namespace)
    for each in update if isinstance(update, list) else [update]:
        posted = save(**each, namespace="posted").exported()
    assert imported(file("run.json", update)) == [posted | {"namespace": "default"}]


SPANS = st.lists(
    st.tuples(st.integers(0, 30), st.integers(1, 8)), min_size=1, max_size=5, unique_by=lambda it: it[0]
)


@given(SPANS, SPANS)
def test_an_overlap_or_a_shift_is_found_as_by_comparing_every_pair(stored, given):
    def run(spans):
        return settled(document(task("a", *((start, start + length, "error") for start, length in spans))))

    unlisted, new = set(stored) - set(given), set(given) - set(stored)
    overlaps = any(
        (a < b + m and b < a + n) or (n == m and len(new) == len(unlisted))
        for a, n in unlisted
        for b, m in new
    )
    assert bool(Comparison(run(stored), run(given), whole=True).differences()) == overlaps
