import csv
import io
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.lib.refusals import Refusal
from monitor.models import Run
from monitor.sources.csv.cells import read_duration
from monitor.sources.csv.times import TimeReader
from monitor.store.removal import remove_runs
from tests.builders import ROOT, at, by_name, file, imported

pytestmark = pytest.mark.django_db

EXAMPLE = (
    (ROOT / "examples/nightly.csv")
    .read_text()
    .replace("deadlock detected", "Die Verbindung wurde zurückgesetzt und die Ausführung später")
)
ROWS = list(csv.reader(io.StringIO(EXAMPLE)))


def table(*lines, **options):
    return imported(file("jobs.csv", "\n".join(lines)), **options)


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def spans(task):
    return [(it.get("started_at"), it.get("finished_at"), it.get("outcome")) for it in task["attempts"]]


def test_the_example_gives_attempts_parents_and_states():
    (run,) = table(EXAMPLE)
    tasks = by_name(run)
    assert (run["scenario"], run["key"], run["state"], len(tasks)) == ("jobs", "2026-03-14", "finished", 8)
    assert spans(tasks["load_orders"]) == [(at(615), at(1860), "error"), (at(2160), at(3680), "finished")]
    assert tasks["mart_sales"]["after"] == ["extract_fx", "load_customers", "load_orders"]


@pytest.mark.parametrize(
    "saved",
    [
        written(ROWS, delimiter=";").encode("cp1252"),
        written(ROWS, delimiter="\t").encode("utf-16"),
        written(ROWS, delimiter="|", quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
        written(ROWS, lineterminator="\r").encode(),
        f"Job history, exported today\n\n{EXAMPLE}\n,,,\n\n(9 rows)\n".encode(),
        f"sep=;\n{written(ROWS, delimiter=';')}".encode(),
        written([ROWS[0], *reversed(ROWS[1:])]).encode(),
        (EXAMPLE + EXAMPLE).encode(),
        EXAMPLE.replace(",", " , ").encode(),
        EXAMPLE.replace(
            "task,date,started_at,finished_at,state", "Job Name,DATE,Start Time,End-Time,Status"
        ).encode(),
        EXAMPLE.replace("2026-03-14", "14.03.2026").encode(),
        EXAMPLE.replace("2026-03-14", "3/14/2026").encode(),
        EXAMPLE.replace(",2026-03-14 ", ",").encode(),
        EXAMPLE.replace(",,", ",NULL,").encode(),
    ],
    ids=range(14),
)
def test_a_file_as_people_save_it_gives_the_same_run(saved):
    clean = table(EXAMPLE)
    remove_runs(Run.objects.all())
    assert imported(file("jobs.csv", saved)) == clean


@pytest.mark.parametrize(
    "text",
    [
        *("2026-03-14T13:05:00Z", "2026-03-14 14:05", "2026-03-14 08:05:00-05", "2026/03/14 14:05:00"),
        *(
            "14. 3. 2026 14:05",
            "14/03/26 2:05 pm",
            "14-Mar-2026 02:05:00 PM",
            "March 14th, 2026 at 2:05 p.m.",
        ),
        *("Sat Mar 14 13:05:00 UTC 2026", "Sat, 14 Mar 2026 13:05:00 GMT", "2026-03-14 15:05 UTC+2"),
        *(
            "2026-03-14 14:05:00 CET",
            "14-MAR-26 02.05.00.000000 PM",
            "2026-03-14 14:05:00,000",
            "20260314140500",
        ),
        *("1773493500", "1773493500000", "1773493500.0", "46095.586805555555", "46095,586805555555"),
    ],
)
def test_spellings_of_one_moment(text):
    assert TimeReader(ZoneInfo("Europe/Prague"), day_first=lambda: True).moment(text) == datetime(
        2026, 3, 14, 13, 5, tzinfo=UTC
    )


@pytest.mark.parametrize(
    "text",
    ["318", "318.0", "318,0", "5m 18s", "5 min 18 sec", "0:05:18", "PT5M18S", "0 days 00:05:18", "318000ms"],
)
def test_spellings_of_one_duration(text):
    assert read_duration(text) == 318


@pytest.mark.parametrize(
    ("first", "second", "seconds"),
    [
        ("15.000", "1,5", 15_000),
        ("15.000", "1.5", 15),
        ("15,000", "1.234,5", 15),
        ("1,234,567", "1", 1_234_567),
    ],
)
def test_one_row_settles_the_decimal_mark_for_the_whole_file(first, second, seconds):
    (run,) = table("task;start;duration", f"a;{at(0)};{first}", f"b;{at(0)};{second}")
    assert by_name(run)["a"]["attempts"][0]["finished_at"] == at(seconds)


@pytest.mark.parametrize(
    "lines",
    [
        ("task,Start Time (UTC),Duration (min)", "a,2026-03-14 01:00,5.3"),
        ("task,start,duration_ms", f"a,{at(0)},318000"),
        ("task,start,duration", "a,14-MAR-26 02.00.00.000000 AM +01:00,+000 00:05:18"),
        ("task,start,duration,state", f"a,{at(0)},0-00:05:18,COMPLETED", f"Grand Total,{at(0)},318,"),
    ],
)
def test_units_and_zones_in_headers_and_other_databases_spellings(lines):
    (run,) = table(*lines, timezone="Asia/Tokyo")
    assert [spans(task) for task in run["tasks"]] == [[(at(0), at(318), "finished")]]


@pytest.mark.parametrize("after", ["NA;b", "NA | b", "{NA,b}", '[""NA"", ""b""]', "['NA', 'b']"])
def test_spellings_of_parents(after):
    rows = f"NA,{at(0)},1,{{}}", f"b,{at(1)},1,NA", f'c,{at(2)},1,"{after}"'
    (run,) = table("task,start,duration,after", *rows)
    assert [task["after"] for task in run["tasks"]] == [[], ["NA"], ["NA", "b"]]


def test_an_export_that_begins_within_a_stored_run_adds_to_that_run():
    rows = [f"{name},{at(start)},10" for name, start in (("a", 0), ("b", 20), ("a", 9000), ("b", 9020))]
    whole = table("task,start,duration", *rows)
    assert table("task,start,duration", *rows[1:2]) == whole[:1]
    assert table("task,start,duration", *rows[1:]) == whole


def test_one_row_settles_day_and_month_for_the_whole_file():
    runs = table("task,start,duration", "a,04/03/2026 01:00,1", "a,13/03/2026 01:00,1")
    assert [run["date"] for run in runs] == ["2026-03-04", "2026-03-13"]
    assert table("task,start,duration", "a,04/03/2026 01:00,1", day_first=False)[0]["date"] == "2026-04-03"


@pytest.mark.parametrize(
    ("row", "seconds"),
    [("a,2023-03-12 01:30,2023-03-12 03:30", 3600), ("a,2023-11-05 01:50,2023-11-05 01:10", 1200)],
)
def test_local_times_across_a_change_of_the_clocks(row, seconds):
    table("task,start,end", row, timezone="America/Los_Angeles")
    assert Run.objects.get().duration == seconds


def test_a_day_and_a_time_in_two_columns_and_an_end_past_midnight():
    (run,) = table("job,start_date,start_time,end_time", "a,2026-03-13,23:30,01:00")
    assert spans(run["tasks"][0]) == [(at(-5400), at(0), "finished")]


def test_mapped_columns_and_job_with_step():
    (run,) = table(
        "Auftrag,Von,Bis",
        f"a,{at(0)},{at(5)}",
        columns={"task": "auftrag", "started_at": "Von", "finished_at": "Bis"},
    )
    assert spans(by_name(run)["a"]) == [(at(0), at(5), "finished")]
    (run,) = table("job_name,step_name,start,duration,after", f"j,one,{at(9)},1,", f"j,two,{at(10)},1,one")
    assert {it["name"]: it["after"] for it in run["tasks"]} == {"j/one": [], "j/two": ["j/one"]}


def test_states_and_tasks_that_have_not_run():
    (run,) = table(
        "task,start,end,status",
        f"failed,{at(0)},{at(1)},Ended Not OK",
        f"again,{at(0)},{at(1)},up_for_retry",
        f"going,{at(0)},,",
        f"skipped,{at(1)},{at(1)},skipped",
        f"below,{at(1)},{at(1)},upstream_failed",
        "later,,,",
    )
    assert {it["name"]: (it["state"], len(it["attempts"]), it["retryable"]) for it in run["tasks"]} == {
        "failed": ("error", 1, False),
        "again": ("error", 1, True),
        "going": ("running", 1, True),
        "skipped": ("skipped", 0, True),
        "below": ("waiting", 0, True),
        "later": ("waiting", 0, True),
    }
    assert run["dependencies_known"] is False


def test_a_later_export_finishes_the_run_and_an_earlier_one_does_not_undo_that():
    early, late = (
        ("task,start,end", f"a,{at(0)},", "b,,"),
        ("task,start,end", f"a,{at(0)},{at(5)}", f"b,{at(5)},{at(9)}"),
    )
    assert table(*early)[0]["state"] == "running"
    finished = table(*late)
    assert finished[0]["state"] == "finished"
    assert table(*early) == finished


def test_a_new_run_begins_after_the_longest_idle_gap_even_with_a_new_task():
    rows = [("a", 0, "ok"), ("b", 20, "failed"), ("b", 500, "ok"), ("new", 9000, "ok"), ("a", 9020, "ok")]
    runs = table(
        "task,start,duration,state", *(f"{name},{at(start)},10,{state}" for name, start, state in rows)
    )
    assert [(run["key"], list(by_name(run))) for run in runs] == [
        (at(0), ["a", "b"]),
        (at(9000), ["new", "a"]),
    ]


@settings(max_examples=25)
@given(st.lists(st.permutations("abcd"), min_size=1, max_size=4), st.randoms())
def test_nights_that_are_further_apart_than_their_tasks_are_found_in_any_order(nights, chance):
    remove_runs(Run.objects.all())
    rows = [
        f"{name},{at(day * 86400 + n * 100)},{chance.randint(1, 300)}"
        for day, names in enumerate(nights)
        for n, name in enumerate(names)
    ]
    chance.shuffle(rows)
    assert [(run["key"], list(by_name(run))) for run in table("task,start,duration", *rows)] == [
        (at(day * 86400), names) for day, names in enumerate(nights)
    ]


def test_scenarios_dates_and_iterations_tell_runs_apart():
    rows = [
        f"a,{name},2026-03-14,{iteration},{at(0)},1"
        for name, iteration in (("x", "am"), ("x", "pm"), ("y", ""))
    ]
    runs = table("task,dag_id,date,iteration,start,duration", *rows)
    assert [(run["scenario"], run["key"]) for run in runs] == [
        ("x", "2026-03-14.am"),
        ("x", "2026-03-14.pm"),
        ("y", "2026-03-14"),
    ]


def test_a_dependencies_file_keeps_the_order_across_a_task_that_did_not_run():
    dependencies = file("deps.csv", "task;after\na;\nb;a\nc;b\n")
    (run,) = table("task,start,duration", f"a,{at(0)},1", f"c,{at(2)},1", dependencies=dependencies)
    assert (run["dependencies_known"], by_name(run)["c"]["after"]) == (True, ["a"])


HEADER = "task,start,end,after,state"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (
            ["task,end", "a,1"],
            "line 1: the column 'started_at' is missing; name it with --column started_at=HEADER."
            " The header has: task, end",
        ),
        (["task,start", f"a,{at(0)}"], "the column 'finished_at' is missing"),
        (["task,start,Start,end"], "two columns are called 'start'"),
        ([HEADER, f"a,{at(9)},{at(5)}"], f"line 2: the end, '{at(5)}', is before its start, '{at(9)}'"),
        ([HEADER, "", "a,yesterday,"], "line 3: 'yesterday' is not a date and time"),
        ([HEADER, "a,12,"], "line 2: '12' is not a date and time"),
        ([HEADER, "a,01:00,"], "'01:00' has no date"),
        ([HEADER, "a,26-03-14 01:00,"], "year first or last"),
        ([HEADER, "a,2026-03-14 01:00 EST,"], "names the zone EST"),
        ([HEADER, "a,04/03/2026 01:00,"], "pass --day-first or --month-first"),
        (
            [HEADER, "a,13/03/2026 01:00,03/13/2026 02:00"],
            "has the day first, but '03/13/2026 02:00' on line 2 has not",
        ),
        ([HEADER, f"a,{at(0)},,,splendid"], "line 2: 'splendid' is not a known state"),
        ([HEADER, f"a,{at(0)},,ghost"], "line 2: task 'a': unknown parent 'ghost'"),
        ([HEADER, f"a,{at(0)},,b", f"b,{at(1)},,a"], "line 3: the dependencies form a cycle: a → b → a"),
        ([HEADER, f",{at(0)},"], "line 2: the task has no name"),
        ([HEADER, f"a,{at(0)},,b,c,ok"], "line 2: it has more cells than the header"),
        (
            ["task,start,end,message", f'a,{at(0)},,"oops', f"b,{at(0)},,"],
            "line 2: a double quote opens here",
        ),
        (["task,start,duration", f"a,{at(0)},5:18"], "could be hours or minutes"),
        (["task;start;duration", f"a;{at(0)};1,234"], "thousands or decimals"),
        (["task,date,start,duration", "a,2026-03-14,23:00,1", "b,2026-03-14,00:10,1"], "or the day after"),
        (["task,run,start,duration", f"a,,{at(0)},1"], "line 2: its run is empty"),
        (["task,start,duration", "a,46095.04,0.003"], "could be days or seconds"),
        (["task,start,run_duration", f"a,{at(0)},130"], "could be seconds, or 00:01:30 as SQL Server Agent"),
        (
            ["task,start,duration,Result", f"a,{at(0)},1,0", f"b,{at(0)},1,8"],
            "'Result' may be a state, as it has '8'",
        ),
        (["task,start,duration,Stav", f"a,{at(0)},1,ok", f"b,{at(0)},1,failed"], "'Stav' may be a state"),
        ([HEADER, f"a,{at(0)},{at(1)},,ok", "a,,,,cancelled"], "line 3: it has no times, and 'a' succeeded"),
        ([""], "it is empty"),
    ],
)
def test_refusals(lines, message):
    with pytest.raises(Refusal) as refusal:
        table(*lines)
    assert str(refusal.value).startswith("jobs.csv: ")
    assert message in str(refusal.value)
    assert not Run.objects.exists()


def test_a_damaged_workbook_is_refused_as_such():
    with pytest.raises(Refusal, match=r"not a sound \.xlsx workbook"):
        imported(file("jobs.xlsx", b"PK\x03\x04" + bytes(range(256)) * 9))
