import gzip
import json
import random
from itertools import permutations

import pytest
from django.test import Client
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from monitor.accounts.models import Token
from monitor.lib.refusals import Refusal
from monitor.models import LineageFact, PendingEvent, Run, Scenario
from monitor.sources.airflow.graph import Node, expand
from monitor.sources.openlineage.folding import WORK, EventFolder, fold_pending
from monitor.store.removal import remove_runs
from tests.airflow import RUN_1, RUN_2, RUN_3, moment, recorded_events
from tests.builders import (
    ROOT,
    START,
    at,
    by_name,
    execute,
    file,
    imported,
    rows,
    rows_read_so_far,
    signed_in,
    text_of,
)
from tests.monitor.sources.mirroring import import_events, path, stored, tasks
from tests.monitor.sources.openlineage.sending import after_sending, event, ran, send, shuffled

pytestmark = pytest.mark.django_db

NIGHTLY = recorded_events("nightly")


def of_run(key):
    return [it for it in NIGHTLY if f'"run_id": "{key}"' in json.dumps(it)]


def test_each_order_of_one_jobs_events_gives_one_attempt_from_the_first_start(operator):
    events = [
        event(kind, "load", time)
        for kind, time in (("START", 0), ("START", 5), ("RUNNING", 7), ("COMPLETE", 9))
    ]
    for order in permutations(events):
        (run,) = after_sending(operator, [[it, it] for it in order])
        attempt = {"id": "load-1", "started_at": at(0), "finished_at": at(9), "outcome": "finished"}
        assert (run["scenario"], run["state"], run["tasks"][0]["attempts"]) == ("load", "finished", [attempt])


def test_an_end_alone_has_no_length():
    import_events([event("COMPLETE", "load", 9)])
    run = Run.objects.get()
    assert (run.state, run.duration, run.success_count, run.tasks.get().last_duration) == (
        "finished",
        None,
        0,
        None,
    )


def test_airflows_events_in_any_order_and_twice_give_the_same_run(operator):
    @settings(max_examples=12, phases=[Phase.generate])
    @given(st.sampled_from([RUN_1, RUN_2, RUN_3]), st.integers(), st.sampled_from([0.3, 0.8, 1]))
    def check(key, seed, share):
        events = random.Random(seed).sample(of_run(key), round(share * len(of_run(key))))
        assert after_sending(operator, shuffled(events, seed, 6)) == after_sending(operator, [events])

    check()


@pytest.mark.slow
def test_any_producers_events_in_any_order_and_twice_give_the_same_runs(operator):
    def events_of(job, parent, run=""):
        kinds = st.sampled_from(
            ["START", "START", "RUNNING", "COMPLETE", "COMPLETE", "FAIL", "ABORT", "OTHER"]
        )
        tables = st.sampled_from(["", "t", "u", "t u"])
        fixed = {"run": st.just(run), "parent": st.just(parent), "reads": tables, "writes": tables}
        return st.builds(event, kinds, st.just(job), st.integers(0, 6), **fixed)

    family = [("top", None), ("a", "top"), ("a", "top", "a-2"), ("b", "top"), ("c", "b"), ("d", "b")]
    family += [("renamed", None, "top-1"), ("a", None, "a-2")]

    @settings(max_examples=40, phases=[Phase.generate])
    @given(st.lists(st.one_of(*(events_of(*it) for it in family)), min_size=3, max_size=12), st.integers())
    def check(events, seed):
        assert after_sending(operator, shuffled(events, seed, 5)) == after_sending(operator, [events])

    check()


def test_a_going_dag_run_shows_its_whole_graph_and_what_sent_no_event():
    def until(time):
        import_events(
            [it for it in of_run(RUN_2) if moment(it["eventTime"]) < moment(f"2026-12-30T23:{time}Z")]
        )
        return {name: it["state"] for name, it in tasks(RUN_2).items()}

    first = until("05:21.5")
    assert (len(first), first.pop("start"), set(first.values())) == (27, "finished", {"waiting"})
    retrying = until("06:00")
    assert [
        retrying[it] for it in ("full_refresh", "rebuild_indexes", "refresh_done", "marts.finance", "end")
    ] == [*("skipped", "skipped", "finished", "error", "waiting")]
    assert (len(retrying), stored(RUN_2).row.state, stored(RUN_2).stuck) == (29, "running", set())
    until("06:08")
    assert (stored(RUN_2).row.state, stored(RUN_2).stuck) == ("running", {"marts.finance"})


def test_without_the_dags_start_the_graph_comes_from_the_tasks():
    import_events([it for it in of_run(RUN_1) if it["job"]["name"] != "warehouse_nightly"])
    assert tasks(RUN_1)["marts.marketing"]["after"] == ["refresh_done", "transform.facts.sessions"]
    assert "START event is missing" in stored(RUN_1).document["caveat"]


def test_a_run_deleted_and_triggered_again_replaces_the_first():
    again = json.loads(json.dumps(of_run(RUN_1)[:4]).replace("2026-12-30T23:", "2026-12-30T22:"))
    import_events(again)
    import_events(of_run(RUN_1)[:3])
    assert stored(RUN_1).row.started_at.hour == 23
    assert tasks(RUN_1)["create_staging"]["state"] == "running"


def test_two_airflows_with_one_run_name_are_not_mixed(operator):
    other = json.loads(json.dumps(of_run(RUN_1)[0]).replace("airflow-prod", "airflow-test"))
    send(operator, [*NIGHTLY, other])
    fold_pending()
    assert {run.key for run in Run.objects.all()} == {RUN_2, RUN_3}
    assert "two Airflows, 'airflow-prod' and 'airflow-test'" in text_of(operator.get("/sources/"))


def test_a_parent_makes_the_run_and_datasets_make_its_edges():
    import_events(
        [
            *ran("etl", 0, 100, "FAIL"),
            *ran("etl.extract", 2, 10, parent="etl", writes="raw", reads="clean"),
            *ran("etl.clean", 11, 20, "FAIL", parent="etl", errorMessage={"message": "no\x00 space"}),
            *ran("etl.clean", 21, 30, run="again", parent="etl", reads="raw clean", writes="clean"),
            *ran("etl.report", 31, 99, "FAIL", parent="etl", reads="clean other"),
        ]
    )
    run = stored("etl-1")
    assert (run.row.scenario.name, run.row.state, run.row.duration, run.stuck) == (
        "etl",
        "error",
        100,
        {"etl.report"},
    )
    assert list(path("etl-1")) == ["etl.extract", "etl.clean", "etl.report"]
    clean = tasks("etl-1")["etl.clean"]
    assert (clean["label"], [it.get("message") for it in clean["attempts"]]) == ("clean", ["no␀ space", None])


def test_a_producers_own_dependencies_come_before_datasets_and_none_are_unknown():
    upstream = {"upstream": [{"job": {"namespace": "default", "name": "b"}}]}
    events = [*ran("a", 0, 1, parent="p", writes="t"), *ran("b", 0, 2, parent="p")]
    import_events([*events, *ran("c", 3, 4, parent="p", reads="t", jobDependencies=upstream)])
    assert tasks("p-1")["c"]["after"] == ["b"]
    (run,) = import_events([*ran("x", 0, 1, parent="q"), *ran("y", 2, 3, parent="q")])
    assert (run["state"], run["dependencies_known"]) == ("finished", False)


def test_steps_within_an_airflow_task_make_no_scenario_but_their_children_do(operator):
    task = of_run(RUN_1)[1]
    step = ran("dbt", 0, 50)
    for it in step:
        it["run"]["facets"]["parent"] = {"job": task["job"], "run": {"runId": task["run"]["runId"]}}
    for batch in step, ran("model", 5, 9, parent="dbt"), [task]:
        send(operator, batch)
        fold_pending()
    assert sorted(it.name for it in Scenario.objects.all()) == ["dbt", "warehouse_nightly"]
    assert stored("dbt-1").row.duration == 50


def test_runs_of_one_job_that_are_no_retries_are_tasks_and_a_failure_stays_one():
    runs = [
        it
        for run, span in enumerate([(1, 90), (2, 20), (25, 30)])
        for it in ran("c", *span, run=f"{run}", parent="p")
    ]
    import_events([*runs, event("FAIL", "c", 29, run="2", parent="p")])
    assert {name: it["state"] for name, it in tasks("p-1").items()} == {
        "c": "finished",
        "c #2": "finished",
        "c #3": "error",
    }


def test_one_run_id_stays_one_task_though_its_name_or_parent_changes(operator):
    nominal = {"nominalTime": {"nominalStartTime": "2026-03-14T00:00:00+09:00"}}
    first = [event("START", "unknown", 0, run="x", **nominal), event("COMPLETE", "app", 9, run="x")]
    second = [event("COMPLETE", "b", 9), event("START", "b", 0, parent="p")]
    runs = after_sending(operator, [[it] for it in (*first, *second)])
    assert [(it["scenario"], it["state"], it["tasks"][0]["name"]) for it in runs] == [
        ("p", "finished", "b"),
        ("app", "finished", "app"),
    ]
    assert runs[1]["date"] == "2026-03-14"


def test_a_task_that_is_marked_by_hand_changes_its_own_run(operator):
    failure = [it for it in of_run(RUN_2) if it["eventType"] == "FAIL"][-2]
    mark = event(
        "COMPLETE",
        "warehouse_nightly.marts.finance",
        0,
        run=failure["run"]["runId"],
        parent="warehouse_nightly",
    )
    mark["job"] = {**failure["job"], "facets": {"jobType": failure["job"]["facets"]["jobType"]}}
    mark["eventTime"] = "2026-12-30T23:06:08Z"
    stray = mark | {"run": mark["run"] | {"runId": "never started"}}
    (run,) = after_sending(operator, [[mark, stray], of_run(RUN_2)[:-1]])
    assert [it["outcome"] for it in by_name(run)["marts.finance"]["attempts"]] == ["error", "finished"]


def test_a_dag_that_is_changed_while_it_runs_gets_the_new_graph():
    start, *rest = of_run(RUN_1)
    import_events([json.loads(json.dumps(start).replace("export_finance", "old")), *rest])
    found = tasks(RUN_1)
    assert ("old" in found, found["publish_dashboards"]["after"]) == (
        False,
        ["export_finance", "marts.marketing"],
    )


def test_two_wide_mapped_tasks_do_not_cost_their_product():
    instances = [(task, index) for task in "ab" for index in range(1024)]
    graph = expand({"a": Node(mapped=True), "b": Node(["a"], mapped=True)}, instances)
    assert (graph.joins, graph.after["b", 7], sum(map(len, graph.after.values()))) == (["a"], ["a"], 2048)


def test_a_program_reads_what_it_has_just_sent_in_gzip():
    secret = Token.issue(signed_in("operator", "lineage").user)
    program = Client(headers={"Authorization": f"Bearer {secret}"}, enforce_csrf_checks=True)
    reply = send(
        program, gzip.compress(json.dumps(event("START", "load", 0)).encode()), **{"Content-Encoding": "gzip"}
    )
    assert (reply.status_code, reply.json(), Run.objects.count()) == (200, {"events": 1}, 0)
    assert [it["state"] for it in program.get("/api/v1/runs/").json()["results"]] == ["running"]
    (source,) = program.get("/api/v1/sources/").json()["results"]
    assert (source["name"], source["standing"], PendingEvent.objects.count()) == ("lineage", "current", 0)


def test_nobody_else_waits_for_a_senders_events_and_the_folder_shows_them(operator, viewer):
    send(operator, event("START", "load", 0))
    other = Client(headers={"Authorization": f"Bearer {Token.issue(viewer.user)}"})
    assert other.get("/api/v1/runs/").json()["results"] == []
    assert ([EventFolder().step() for _ in range(2)], Run.objects.count()) == ([0, 1], 1)


def test_sizing_up_the_waiting_events_does_not_read_all_that_are_kept(operator):
    send(operator, [event("START", f"job {n}", n) for n in range(600)])
    execute("ANALYZE")  # while many wait
    PendingEvent.objects.exclude(id=PendingEvent.objects.latest("id").id).delete()
    before = rows_read_so_far()
    assert rows(WORK) == [{"?column?": 21}]
    assert rows_read_so_far() - before < 100


def test_taking_an_event_does_not_touch_its_run(operator, django_assert_max_num_queries):
    import_events("nightly")
    send(operator, NIGHTLY[0])
    with django_assert_max_num_queries(3) as queries:
        send(operator, NIGHTLY[5])
    assert "monitor_task" not in str(queries.captured_queries)


@pytest.mark.parametrize(
    ("body", "headers", "message"),
    [
        (b"{", {}, "not valid JSON"),
        (b"7", {}, "an OpenLineage event is a JSON object"),
        ([event("START", "a", 0), {"eventTime": at(0), "eventType": "START"}], {}, "event 2: run is missing"),
        (event("BEGIN", "a", 0), {}, "eventType: input should be 'START'"),
        (event("START", "a\x00", 0), {}, "run.runId"),
        (event("START", "a", 0) | {"eventTime": "0001-01-01T00:00:00+01:00"}, {}, "between 1970 and 2199"),
        (b"{}", {"Content-Encoding": "gzip"}, "should be plain, or whole and in gzip"),
    ],
)
def test_a_bad_event_is_refused_and_shown(operator, body, headers, message):
    reply = send(operator, body, **headers)
    assert (reply.status_code, LineageFact.objects.count()) == (400, 0)
    assert message in reply.json()["detail"]
    assert message in text_of(operator.get("/sources/"))


def test_a_body_that_unpacks_past_the_limit_is_refused(operator, monkeypatch):
    monkeypatch.setattr("monitor.api.bodies.MAX_REQUEST_BYTES", 10**6)
    reply = send(operator, gzip.compress(b" " * 10**7), **{"Content-Encoding": "gzip"})
    assert "at most 1 MB, unpacked" in reply.json()["detail"]


def test_a_viewer_sends_none_and_events_of_no_run_are_passed_over(viewer, operator):
    assert send(viewer, event("START", "a", 0)).status_code == 403
    assert send(operator, {"eventTime": at(0), "dataset": {"namespace": "db", "name": "t"}}).json() == {
        "events": 0
    }


def test_files_of_one_event_each_are_taken_together_and_all_or_none():
    files = [file(f"{number}.json", it) for number, it in enumerate(ran("load", 0, 5))]
    with pytest.raises(Refusal, match=r"bad.jsonl: line 2: eventTime is missing"):
        imported(*files, file("bad.jsonl", json.dumps(event("START", "a", 0)) + "\n{}"))
    assert not LineageFact.objects.exists()
    (run,) = imported(*files, scenario="renamed", limit=3)
    assert (run["scenario"], run["limit"], moment(run["started_at"])) == ("renamed", 3, START)


def test_removing_a_run_forgets_its_events():
    import_events("nightly")
    remove_runs(Run.objects.exclude(key=RUN_2))
    assert set(LineageFact.objects.values_list("key", flat=True)) == {RUN_2}


@pytest.mark.parametrize(("ending", "state"), [("COMPLETE", "warning"), ("ABORT", "cancelled")])
def test_a_job_whose_end_was_lost_stops_running_with_its_parent(viewer, ending, state):
    import_events([*ran("etl", 0, 100, ending), event("START", "load", 2, parent="etl")])
    assert tasks("etl-1")["load"]["state"] == state
    assert "Blocked" not in text_of(viewer.get("/monitor/"))


def test_a_spark_application_that_completes_after_a_failed_job_has_failed(db):
    (run,) = imported(file("events.jsonl", ROOT / "tests/samples/openlineage/spark-failed.jsonl"))
    assert (run["state"], run["tasks"][0]["attempts"][0]["message"]) == ("error", "disk full")


def test_a_time_may_name_its_zone_as_java_does(db):
    text = (ROOT / "tests/samples/openlineage/zoned-time.jsonl").read_text()
    (run,) = imported(file("events.jsonl", text.replace("01:10:00Z[Europe/London]", "02:10[Europe/Prague]")))
    assert (run["started_at"], run["finished_at"]) == ("2026-12-20T01:00:00.969066Z", "2026-12-20T01:10:00Z")
