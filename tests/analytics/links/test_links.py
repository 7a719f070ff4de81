"""Links that are odd, missing or many."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from analytics.explaining.explanation import explain
from analytics.links import loading
from monitor.documents.validation import validated
from monitor.lib.refusals import Refusal
from monitor.lib.wording import plain
from monitor.models import Run, RunLink, ScenarioLink
from monitor.store.link_map import forget_link_map
from monitor.store.read import load_run
from monitor.store.removal import remove_runs
from monitor.store.write import store
from tests.builders import HOUR, at, document, on_day, save, task, text_of

pytestmark = pytest.mark.django_db


def feed(scenario="feed", start=0, end=100, **more):
    return save(task("load", (start, end)), scenario=scenario, started_at=at(start), **more)


def report(*targets, end=103, **more):
    wait = task("wait", (1, end), sensor=True, waits_for=list(targets))
    return save(
        wait, task("send", (end, end + 10), after="wait"), scenario="report", started_at=at(0), **more
    )


def said(run):
    return [plain(it) for it in explain(load_run(run.row.id)).diagnosis]


def names(run):
    explanation = explain(load_run(run.row.id))
    return [it.step.task.name for it in (explanation.full_path or explanation.path).links]


CROSSED, OWN = ["feed/load", "wait", "send"], ["wait", "send"]


@pytest.mark.parametrize(
    "which",
    [
        {"key": "1"},
        {"date": "2026-03-14"},
        {"date": "2026-03-13T02:00:00+01:00"},
        {},
        {"key": "1", "task": "load"},
    ],
)
def test_a_link_resolves_once_its_run_has_come(viewer, which):
    run = report({"scenario": "feed", **which})
    address = f"/api/v1/runs/{run.row.id}/explain/"
    assert (
        "No run of feed is stored, so the link to it leads nowhere."
        in viewer.get(address).json()["diagnosis"]
    )
    feed(logical_date="2026-03-13T01:00:00Z")
    feed(key="next day", start=24 * HOUR, end=25 * HOUR)
    steps = viewer.get(address).json()["full_path"]["tasks"]
    assert [(it["scenario"], it["key"], it["name"], it["wait"], it["work"]) for it in steps] == [
        ("feed", "1", "load", 0, 100),
        ("report", "1", "wait", 3, 0),
        ("report", "1", "send", 0, 10),
    ]


def test_a_run_without_links_has_its_own_path_as_the_full_one(viewer):
    explained = viewer.get(f"/api/v1/runs/{feed().row.id}/explain/").json()
    assert (explained["links"], explained["impact"]) == ([], [])
    (own,), (full,) = (explained[it]["tasks"] for it in ("critical_path", "full_path"))
    assert full == own | {
        "namespace": "default",
        "scenario": "feed",
        "key": "1",
        "run": explained["run"]["id"],
    }


def test_a_target_that_had_long_ended_is_not_on_the_path():
    feed(start=-5000, end=-4000)
    assert names(report({"scenario": "feed", "key": "1"})) == OWN


def test_a_group_or_a_mapped_task_stands_for_its_last_task():
    tasks = task("g.a", (0, 20), group="g"), task("g.h.b", (0, 60), group="g.h"), task("m[0]", (0, 70))
    save(*tasks, task("m[1]", (0, 80)), task("other", (0, 100)), scenario="feed")
    firsts = [names(report({"scenario": "feed", "key": "1", "task": it}))[0] for it in ("g", "m")]
    assert firsts == ["feed/g.h.b", "feed/m[1]"]


def test_another_namespace_is_linked_only_when_it_is_named():
    feed(namespace="prod")
    assert names(report({"scenario": "feed", "key": "1"})) == OWN
    assert names(report({"scenario": "feed", "key": "1", "namespace": "prod"}))[0] == "prod:feed/load"


def test_a_run_that_never_came_and_one_that_was_pruned_say_so():
    old = feed()
    run = report({"scenario": "feed", "key": "1"}, {"scenario": "feed", "key": "2"})
    assert "The run 2 of feed has not come." in said(run)
    feed(key="later", start=9000, end=9100)
    remove_runs(Run.objects.filter(id=old.row.id), pruned=True)
    assert "The run 1 of feed is older than the stored runs of feed, so it has probably been pruned." in said(
        run
    )
    assert (names(run), len(load_run(run.row.id).exported()["tasks"][0]["waits_for"])) == (OWN, 2)


def test_a_link_to_itself_to_a_missing_task_and_a_cycle_lose_nothing(viewer):
    itself = {"scenario": "report", "key": "1", "task": "send"}
    feed()
    run = report(itself, {"scenario": "feed", "key": "1", "task": "gone"}, triggered_by=[itself])
    assert "report/1 has a link to itself, which is ignored." in said(run)
    assert "A link names the task gone, which feed/1 does not have." in said(run)
    assert names(run) == OWN
    for field in "triggered_by", "inside":
        for one, other in ("a", "b"), ("b", "a"):
            reference = {"scenario": other, "key": field, "task": "load"}
            run = feed(one, 0, 0.5, key=field, **{field: reference if field == "inside" else [reference]})
        assert "Its links form a cycle, so one of them is ignored." in said(run)
        for page in "", "whatif/", "graph/":
            assert viewer.get(f"/runs/{run.row.id}/{page}").status_code == 200


def test_a_task_that_starts_a_run_and_waits_for_it_contains_it():
    child = {"scenario": "feed", "key": "1"}
    feed(start=5, end=100)
    run = save(task("start", (0, 104), triggers=[child], waits_for=[child]), scenario="parent")
    path = explain(load_run(run.row.id)).full_path
    assert [(it.step.task.name, it.step.wait, it.step.work) for it in path.links] == [
        ("start", 0, 5),
        ("feed/load", 0, 95),
        ("start", 4, 0),
    ]


def test_the_time_of_a_sensor_that_gave_up_goes_to_what_was_running(viewer):
    save(task("slow", (0, 500)), task("load", (500, 510), after="slow"), scenario="feed")
    target = {"scenario": "feed", "key": "1", "task": "load"}
    run = save(
        task("wait", (1, 100, "timeout"), sensor=True, waits_for=[target], retry_limit=1), scenario="report"
    )
    path = explain(load_run(run.row.id)).full_path
    assert [(it.step.task.name, it.step.work) for it in path.links] == [("feed/slow", 100), ("wait", 0)]


def test_the_export_of_a_triggered_run_names_its_parent(viewer):
    child = feed(start=12)
    save(task("start", (0, 10), triggers=[{"scenario": "feed", "key": "1"}]), scenario="parent")
    exported = viewer.get(f"/api/v1/runs/{child.row.id}/export/").json()
    assert exported["triggered_by"] == [{"scenario": "parent", "key": "1", "task": "start"}]
    assert names(child) == ["parent/start", "load"]
    assert "It feeds feed" in text_of(viewer.get(Run.objects.get(scenario__name="parent").get_absolute_url()))


def test_removing_the_last_run_with_a_link_unlinks_the_scenarios():
    feed()
    report({"scenario": "feed", "key": "1"})
    report(key="2")
    assert list(ScenarioLink.objects.values_list("upstream", "scenario", "kind")) == [
        ("feed", "report", "wait")
    ]
    remove_runs(Run.objects.filter(scenario__name="report", key="1"))
    assert (RunLink.objects.count(), ScenarioLink.objects.count()) == (0, 0)


def test_an_admins_link_joins_each_run_to_that_of_its_own_day():
    for day, length in enumerate([100, 100, 100, 900]):
        parts = task("a", (0, length)), task("b", (length, length + 5))
        later = task("mail", (length + 8, length + 20))
        store([on_day(day, *parts, scenario="feed", dependencies_known=False)])
        (last,) = store([on_day(day, later, scenario="mail", started_at=at(length + 8))])
    (orphan,) = store([on_day(4, later, scenario="mail", started_at=at(908))])
    ends = {"upstream_namespace": "default", "upstream": "feed", "namespace": "default", "scenario": "mail"}
    ScenarioLink.objects.create(**ends, kind="trigger", origin="admin")
    forget_link_map()
    assert said(load_run(last.id))[0] == (
        "Finished in 12 s, after a late start: a in feed took 15 min, against a usual 1 min 40 s."
    )
    assert names(load_run(orphan.id)) == ["mail"]


def test_queries_follow_the_depth_and_the_limits_say_when_they_cut(monkeypatch):
    def queries(fan_in):
        feeds = [feed(f"feed {fan_in} {it}", end=50 + it) for it in range(fan_in)]
        run = report(*({"scenario": it.row.scenario.name, "key": "1"} for it in feeds), key=str(fan_in))
        with CaptureQueriesContext(connection) as captured:
            explain(run)
        return len(
            [it for it in captured if "scenariolink" not in it["sql"] and "countedrun" not in it["sql"]]
        ), run

    (few, _), (many, wide) = queries(2), queries(30)
    assert many <= few + 1  # it now has an earlier run to read
    monkeypatch.setattr(loading, "MOST_RUNS", 10)
    assert any("That leaves out 20 runs and all above" in it for it in said(wide))
    monkeypatch.setattr(loading, "MOST_LEVELS", 3)
    for step in range(6):
        parent = [{"scenario": "loop", "key": str(step - 1)}] * bool(step)
        last = feed("loop", 10 * step, 10 * step + 8, key=str(step), triggered_by=parent)
    assert names(last) == ["loop#3/load", "loop#2/load", "loop/load", "load"]
    assert any("followed for 3 levels" in it for it in said(last))


@pytest.mark.parametrize(
    ("more", "problem"),
    [
        ({"inside": {"scenario": "a"}}, "inside should name the task"),
        ({"triggered_by": [{"scenario": "a", "date": "2026-03-14T01:00"}]}, "should be a date such as"),
        ({"triggered_by": [{"key": "1"}]}, "scenario' is missing"),
        ({"triggered_by": [{"scenario": "a"}] * 1001}, "at most 1000"),
    ],
)
def test_a_bad_reference_is_refused_with_its_cause(more, problem):
    with pytest.raises(Refusal, match=problem):
        validated(document(**more))
