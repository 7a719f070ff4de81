"""Tables as schedulers and spreadsheets really write them."""

import io
import random
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

from monitor.lib.refusals import Refusal
from monitor.models import Run, Scenario
from monitor.sources.csv import workbook
from monitor.store.removal import remove_runs
from tests.builders import HOUR, ROOT, at, by_name, file, imported, report_of

pytestmark = pytest.mark.django_db

SAMPLES, DAY = ROOT / "tests/samples", 24 * HOUR


def table(*lines, **options):
    return imported(file("jobs.csv", "\n".join(lines)), **options)


def spans(run):
    return {
        task["name"]: [
            (it.get("started_at"), it.get("finished_at"), it.get("outcome")) for it in task["attempts"]
        ]
        for task in run["tasks"]
    }


@pytest.mark.parametrize(("name", "state"), [("failed-night", "error"), ("cancelled-night", "cancelled")])
@pytest.mark.parametrize(
    "arranged",
    [
        list,
        reversed,
        lambda rows: sorted(rows, key=lambda it: it[0]),
        lambda rows: sorted(rows, key=lambda it: it.split(",")[1]),
        lambda rows: sorted(rows, key=lambda it: it.split(",")[1] or "z"),
    ],
)
def test_a_night_that_went_wrong_is_a_run_of_its_own(name, state, arranged):
    header, *rows = (SAMPLES / f"csv/{name}.csv").read_text().splitlines()
    runs = table(header, *arranged(rows))
    assert [(run["state"], len(run["tasks"])) for run in runs] == [
        ("finished", 3),
        (state, 3),
        ("finished", 3),
    ]


@pytest.mark.parametrize("period", [HOUR, DAY, 7 * DAY])
@pytest.mark.parametrize("states", ["ok failed ok", "failed ok ok", "ok failed failed ok", "ok ok killed ok"])
def test_a_first_task_that_starts_again_a_period_later_is_no_retry(period, states):
    rows = []
    for number, state in enumerate(states.split()):
        start = number * period
        rows += [f"a,{at(start)},10,failed", f"a,{at(start + 300)},60,{state}"]
        rows += [f"b,{at(start + 400)},60,ok"] * (state == "ok")
    runs = table("task,start,duration,state", *rows)
    assert [len(by_name(run)["a"]["attempts"]) for run in runs] == [2] * len(states.split())


def test_sql_server_agents_history():
    (run,) = imported(file("jobs.csv", SAMPLES / "csv/sql-agent.csv"))
    assert spans(run)["Nightly/Load"] == [(at(281 * DAY), at(281 * DAY + 6053), "finished")]
    assert imported(
        file("jobs.csv", SAMPLES / "csv/sql-agent.csv"), columns={"duration": "run_duration"}
    ) == [run]
    (raw,) = table(
        "job_name,step_id,step_name,run_date,run_time,run_duration,run_status",
        "Nightly,1,Load,20260314,10000,14053,1",
        "Nightly,2,Index,20260314,24053,5,0",
        "Nightly,0,(Job outcome),20260314,10000,14058,0",
        "Backup,0,(Job outcome),20260314,0,100,1",
    )
    assert spans(raw) == {
        "Backup/(Job outcome)": [(at(-HOUR), at(60 - HOUR), "finished")],
        "Nightly/Load": [(at(0), at(6053), "finished")],
        "Nightly/Index": [(at(6053), at(6058), "error")],
    }


@pytest.mark.parametrize(
    "lines",
    [
        ("JOB,STARTED,ENDED", f"a,{at(0)},{at(178)}"),
        ("Job ID,Begin Time,Elapsed", f"a,{at(0)},0:02:58"),
        ("job_name,start,run_duration", f"a,{at(0)},178"),
        ("task,start,duration,completed,started", f"a,{at(0)},178,yes,no"),
        ("task_id,name,status,exit,submit,duration", "1,a,COMPLETED,0,2026-03-14 01:00:00.000,2m 58s"),
        ("name,submit,duration,realtime", "a,2026-03-14 00:59:00.000,3m 58s,2m 58s"),
        ("name,submit,duration,realtime", "a,1773449940000,238000,178000"),
        ("task,start,duration,RC", f"a,{at(0)},178,0"),
    ],
)
def test_headers_that_need_no_options(lines):
    assert spans(*table(*lines)) == {"a": [(at(0), at(178), "finished")]}


def test_a_schedulers_whole_log_is_not_taken_for_one_pipeline():
    chance = random.Random(1)
    rows = [f"poll,{at(second)},5,0" for second in range(0, DAY, 600)]
    rows += [f"job{number},{at(chance.randrange(DAY))},60,{4 * (number == 7)}" for number in range(100)]
    log = "JOB_NAME,STARTED,duration,RETURN_CODE", *rows
    with pytest.raises(Refusal, match="'RETURN_CODE' may be a state, as it has '4'"):
        table(*log)
    with pytest.raises(Refusal, match=r"its 101 jobs do not seem to be one pipeline.*scenario=JOB_NAME"):
        table(*log, ignored=["RETURN_CODE"])
    assert not Run.objects.exists()
    report_of(file("log.csv", "\n".join(log)), columns={"scenario": "JOB_NAME", "exit_code": "RETURN_CODE"})
    assert (Scenario.objects.count(), Run.objects.count()) == (101, 244)
    assert Run.objects.get(state="error").scenario.name == "job7"


def test_a_log_in_which_many_jobs_are_frequent_is_no_pipeline_either():
    rows = [
        f"job{n},{at(start + n % 20 * 45 + n // 20)},5"
        for n in range(60)
        for start in range(0, DAY, 900 if n < 20 else 4 * HOUR)
    ]
    with pytest.raises(Refusal, match="do not seem to be one pipeline"):
        table("job,start,duration", *rows)
    nights = [
        f"job{n},{at(day * DAY + n)},1" for day in range(30) for n in range(30) if n < 5 or (n + day) % 5 == 0
    ]
    assert len(table("job,start,duration", *nights)) == 30


@pytest.mark.parametrize(
    ("header", "good", "bad"),
    [
        ("Abend Code", "", "S0C7"),
        ("isFailed", "false", "true"),
        ("Error Message", "", "ORA-00942"),
        ("RC", "0", "8"),
        ("success", "true", "false"),
        ("Succeeded", "1", "0"),
    ],
)
def test_a_column_that_tells_of_failures_is_a_question(header, good, bad):
    lines = f"task,start,duration,{header},error_rate", f"a,{at(0)},1,{good},2", f"b,{at(1)},1,{bad},3"
    with pytest.raises(Refusal, match=f"'{header}' may be a state, as it has '{bad}'"):
        table(*lines)
    assert [it["state"] for it in table(*lines, columns={"exit_code": header})[0]["tasks"]] == [
        "finished",
        "error",
    ]


def test_one_odd_cell_does_not_turn_agents_durations_into_seconds():
    header = "job_name,step_name,start,run_duration"
    table(header, f"N,a,{at(0)},14053.0", "Total,,,14178")
    assert Run.objects.get().duration == 6053
    with pytest.raises(Refusal, match="'175' could be seconds"):
        table(header, f"N,a,{at(0)},14053", f"N,b,{at(0)},175")


def test_a_total_stays_for_what_the_steps_do_not_tell():
    runs = table(
        "job_name,step_id,step_name,run_date,run_time,run_duration,run_status",
        *("N,1,Load,20260314,10000,1000,1", "N,0,(Job outcome),20260314,10000,1000,1"),
        "N,0,(Job outcome),20260315,10000,0,0",
        *("N,1,Load,20260316,10000,1000,1", "N,0,(Job outcome),20260316,10000,3000,3"),
    )
    assert [run["state"] for run in runs] == ["finished", "error", "cancelled"]
    assert Run.objects.get(state="cancelled").processing_time == 1800


@pytest.mark.parametrize(("role", "seconds"), [("seconds", 130), ("hhmmss", 90)])
def test_a_run_duration_that_could_be_either_is_what_one_says(role, seconds):
    table("job_name,start,run_duration", f"a,{at(0)},130", columns={role: "run_duration"})
    assert Run.objects.get().duration == seconds


def test_options_build_on_remembered_columns_and_go_before_them():
    def lines(day):
        return "Job,Went,Took,Note", f"a,{at(day * DAY)},5,fine"

    table(*lines(0), columns={"scenario": "Job", "started_at": "Went", "duration": "Took"})
    (run,) = table(*lines(1), columns={"message": "Note"})
    assert (run["scenario"], run["tasks"][0]["attempts"][0]["message"]) == ("a", "fine")
    assert table(*lines(2), scenario="payroll")[0]["scenario"] == "payroll"
    (run,) = table(*lines(3), columns={"task": "Job", "group": "Job"}, scenario="both")
    assert run["tasks"][0]["group"] == "a"


def test_a_workbook_that_libreoffice_saved_gives_the_run_of_its_csv():
    clean = imported(file("nightly.csv", ROOT / "examples/nightly.csv"))
    remove_runs(Run.objects.all())
    assert imported(file("nightly.xlsx", SAMPLES / "xlsx/nightly.xlsx")) == clean


def test_each_visible_sheet_with_its_formulas_and_its_kinds_of_cell():
    report = report_of(file("months.xlsx", SAMPLES / "xlsx/months.xlsx"))
    assert [it.sheet for it in report.tables] == ["March", "April"]
    assert "the sheet 'About' has no table" in report.notes[0].text
    march, _ = imported(file("months.xlsx", SAMPLES / "xlsx/months.xlsx"))
    assert spans(march) == {
        "extract": [(at(22 * HOUR), at(22 * HOUR + 318), "finished")],
        "2026": [(at(22 * HOUR + 318), at(48 * HOUR + 318), "error")],
    }
    assert [it["weight"] for it in march["tasks"]] == [1.5, 3]
    assert march["tasks"][1]["attempts"][0]["message"] == "disk full\nin /data"
    with pytest.raises(Refusal, match="sheet 'March': line 4: 'extract' is not a known state"):
        imported(file("m.xlsx", SAMPLES / "xlsx/months.xlsx"), columns={"state": "Job", "task": "Status"})


def test_a_workbook_that_unpacks_past_the_limit_is_refused_unread(monkeypatch):
    monkeypatch.setattr(workbook, "MAX_FILE_BYTES", 1000)
    with ZipFile(packed := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", " " * 1001)
    with pytest.raises(Refusal, match="once unpacked"):
        imported(file("big.xlsx", packed.getvalue()))
