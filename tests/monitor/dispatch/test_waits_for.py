import datetime as dt

import pytest

from monitor.dispatch.files.applying import apply_files, retire
from monitor.dispatch.upstream import standings_of
from monitor.documents.references import Target
from monitor.lib.refusals import Refusal
from monitor.models import Definition, ScenarioLink
from monitor.store.read import load_run
from tests.builders import at, save, task
from tests.scenarios import applied, started, step, task_of

pytestmark = pytest.mark.django_db
DAILY, HOURLY = "0 6 * * *", "0 * * * *"


def references(run):
    return load_run(run.id).exported()["tasks"][0]["waits_for"]


@pytest.mark.parametrize(
    ("own", "iteration", "theirs", "given", "meant"),
    [
        (DAILY, "", "0 9 * * *", {}, {"date": "2026-03-14"}),
        (DAILY, "", None, {}, {"date": "2026-03-14"}),
        (DAILY, "", DAILY, {"days_before": 1}, {"date": "2026-03-13"}),
        (DAILY, "", "30 * * * *", {}, {"key": "2026-03-14.0530"}),
        (DAILY, "", "0 12,18 * * *", {}, {"key": "2026-03-14.1200"}),
        (DAILY, "", HOURLY, {"days_before": 1}, {"key": "2026-03-13.2300"}),
        (None, "", HOURLY, {}, {"key": "2026-03-14.2300"}),
        (HOURLY, "1400", HOURLY, {}, {"key": "2026-03-14.1400"}),
        (HOURLY, "1400", HOURLY, {"days_before": 2}, {"key": "2026-03-12.1400"}),
        (HOURLY, "0000", "30 * * * *", {}, {"key": "2026-03-13.2330"}),
        (HOURLY, "1400", DAILY, {}, {"date": "2026-03-14"}),
        (HOURLY, "1400", None, {}, {"date": "2026-03-14T14:00:00Z"}),
        (HOURLY, "1400", None, {"match": "date"}, {"date": "2026-03-14"}),
        (HOURLY, "1400", None, {"key": "x-{date}-{iteration}"}, {"key": "x-2026-03-14-1400"}),
        (DAILY, "", HOURLY, {"date": "2026-01-01"}, {"date": "2026-01-01"}),
    ],
)
def test_a_run_names_the_run_that_it_waits_for(tmp_path, own, iteration, theirs, given, meant):
    if theirs:
        applied(tmp_path, step("load"), scenario="ingest", schedule=theirs)
    scenario = applied(tmp_path, step("a", waits_for={"scenario": "ingest", **given}), schedule=own)
    assert references(started(scenario, iteration=iteration)) == [{"scenario": "ingest", **meant}]


def test_a_mirrored_schedule_gives_a_logical_date(tmp_path):
    save(
        task("load", (0, 1)),
        scenario="ingest",
        namespace="prod",
        schedule="15 */4 * * *",
        timezone="Asia/Tokyo",
    )
    save(task("load", (5, 6)), scenario="ingest", namespace="prod", key="by hand")
    target = {"scenario": "ingest", "namespace": "prod", "task": "load"}
    scenario = applied(tmp_path, step("a", waits_for=target), schedule=DAILY)
    assert references(started(scenario)) == [{**target, "date": "2026-03-14T03:15:00Z"}]


def test_only_the_run_that_is_meant_counts():
    def state(**parts):
        target = Target("default", "nightly", **parts)
        return standings_of([target])[target].state

    assert state(date="2026-03-14") == "no scenario"
    save(task("a", (0, 1)), key="first", logical_date=at(0))
    assert state(date="2026-03-14") == state(date=at(0), task="a") == state(key="first") == "finished"
    assert state(date="2026-03-15") == state(date=at(3600)) == state(key="second") == "no run"
    assert state(key="first", task="b") == "no task"
    save(task("b", (10,)), key="second")
    assert state(date="2026-03-14", task="a") == "waiting"  # the newer run may yet report it
    save(task("b", (10, 11, "error")), key="second", state="error")
    assert (state(date="2026-03-14"), state(date="2026-03-14", task="a")) == ("error", "finished")


def refusal_of(folder, **files):
    for name, text in files.items():
        (folder / name).write_text(f"scenario: {name}\ntasks:\n{text}")
    with pytest.raises(Refusal) as refusal:
        apply_files([folder / name for name in files], "tester")
    return str(refusal.value).replace(f"{folder}/", "").splitlines()[1:]


@pytest.mark.parametrize(
    ("given", "mistake"),
    [
        ("one", "waits for itself"),
        ("{scenario: one, task: a}", "waits for itself"),
        ("{scenario: ingest, task: lode}", "did you mean load?"),
        ("{scenario: x, day_before: 1}", "did you mean days_before?"),
        ("{task: a}", "`scenario` is missing"),
        ("{scenario: x, key: k, date: 2026-01-01}", "only one of"),
        ("{scenario: x, key: '{day}'}", "unknown placeholder"),
        ("{scenario: x, date: yesterday}", "should be a date"),
        ("[[x]]", "should be keys"),
    ],
)
def test_a_mistake_is_refused_with_its_line(tmp_path, given, mistake):
    applied(tmp_path, step("load"), scenario="ingest")
    (line,) = refusal_of(tmp_path, one=f"  - name: a\n    shell: x\n    waits_for: {given}\n")
    assert line.startswith("one:5: task")
    assert mistake in line


def test_a_cycle_through_applied_scenarios_is_refused(tmp_path):
    applied(tmp_path, step("x", waits_for={"scenario": "one", "task": "b"}), step("y"), scenario="two")
    tasks = "  - {name: a, shell: x, waits_for: %s}\n  - {name: b, shell: x, after: a}\n"
    assert refusal_of(tmp_path, one=tasks % "two") == [
        "one:3: these could never start: a in one waits for all of two; x in two waits for b in one"
    ]
    for harmless in {"scenario": "two", "task": "y"}, {"scenario": "two", "days_before": 1}:
        applied(tmp_path, step("a", waits_for=harmless), step("b", after="a"), scenario="one")


def test_links_follow_the_file_and_an_unchanged_file_keeps_its_version(tmp_path):
    def links():
        return list(
            ScenarioLink.objects.values_list("upstream", "upstream_task", "task", "origin", "stated_by")
        )

    applied(tmp_path, step("a"))
    assert Definition.objects.get().content["tasks"] == [step("a")]
    for _ in range(2):
        scenario = applied(tmp_path, step("a", waits_for={"scenario": "later", "task": "t"}))
    assert (Definition.objects.count(), links()) == (2, [("later", "t", "a", "source", scenario.id)])
    retire(scenario, "tester")
    assert links() == []


def test_a_backfill_waits_for_each_of_its_dates(tmp_path):
    scenario = applied(tmp_path, step("a", waits_for="ingest"))
    for day in range(2):
        run = started(scenario, day)
        assert task_of(run, "a").details["waits_for"][0]["date"] == str(dt.date(2026, 3, 14 + day))
