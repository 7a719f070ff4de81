"""Deliveries of a DAG that we follow."""

from datetime import timedelta

import pytest

from analytics.models import Alert, Delivery, ExpectedRun
from monitor.lib.refusals import Refusal
from monitor.models import Run, SourceSchedule
from monitor.sources.airflow.zones import read_schedule
from tests.airflow import PASSWORD, USERNAME, Airflow, listening
from tests.analytics.deliveries.days import expect, of_day, on, record, told
from tests.builders import text_of
from tests.monitor.sources.mirroring import headline, sync, tasks

MINUTE = timedelta(minutes=1)


class Dag:
    def __init__(self, airflow):
        self.airflow, self.row = airflow, airflow.data["dags"][0]

    def graph(self, children, **rules):
        self.airflow.data["tasks"] = Airflow.of_one_dag("nightly", children, rules).data["tasks"]

    def run(self, at, state="success", tasks=None, kind="scheduled", start=None, **more):
        """Each of `tasks` has a state, its minutes after `at`, and perhaps the number of its try."""
        start, of_run = start or at, {"dag_id": "nightly", "dag_run_id": f"{kind}__{at.isoformat()}"}
        ended = state in ("success", "failed")
        tasks = tasks or {
            "load": (state, (start - at) / MINUTE, (start - at) / MINUTE + 30 if ended else None)
        }
        instances = [
            of_run
            | {
                "task_id": name,
                "map_index": -1,
                "state": its,
                "try_number": number[0] if number else int(first is not None),
            }
            | {
                key: None if it is None else at + it * MINUTE
                for key, it in (("start_date", first), ("end_date", last))
            }
            for name, (its, first, last, *number) in tasks.items()
        ]
        end = max(it["end_date"] for it in instances if it["end_date"]) if ended else None
        times = {
            "run_after": at,
            "queued_at": start,
            "start_date": None if state == "queued" else start,
            "end_date": end,
        }
        self.airflow.show(of_run | times | {"state": state, "run_type": kind, **more}, instances)
        return of_run["dag_run_id"]

    def sync(self, summary=..., upcoming=..., **more):
        given = {"timetable_summary": summary, "next_dagrun_run_after": upcoming, **more}
        self.row |= {key: it for key, it in given.items() if it is not ...}
        sync(self.airflow)


@pytest.fixture
def dag(watch, monkeypatch):
    monkeypatch.setenv("AIRFLOW_USERNAME", USERNAME)
    monkeypatch.setenv("AIRFLOW_PASSWORD", PASSWORD)
    watch.stop_at(on(0, "11:00"))
    with listening(Airflow.of_one_dag("nightly", {"load": []}, max_active_runs=16)) as airflow:
        yield Dag(airflow)


def three_mornings(dag):
    for day in -3, -2, -1:
        dag.run(on(day, "09:00"))


@pytest.mark.parametrize(
    "summary",
    [
        "0 9 * * *",
        "0 9 */2 * 1",
        "0 9 * * L1",
        "0 9 * * *, 30 21 * * *",
        "Asset or 0 9 * * *",
        "0 9 * * SAT-SUN",
        "0 22-2 * * *",
        "0 9 15W * *",
        "1 day, 0:00:00",
    ],
)
def test_the_next_run_is_expected_whatever_the_timetable_and_no_backfill_stands_in(dag, summary):
    three_mornings(dag)
    dag.run(on(-60, "09:00"), kind="backfill", start=on(0, "09:40"))
    dag.sync(summary, on(0, "09:00"))
    expect("+1h")
    assert list(record().items())[:4] == [(-3, "met"), (-2, "met"), (-1, "met"), (0, "late")]
    assert ExpectedRun.objects.get(is_absent=True).planned_at == on(0, "09:00")


def test_a_backfill_counts_for_its_own_date_and_raises_nothing(dag, watch):
    dag.run(on(-3, "09:00")), dag.run(on(0, "09:00"))
    dag.run(on(-2, "09:00"), kind="backfill", start=on(0, "10:00"))
    dag.run(on(-1, "09:00"), "running", kind="backfill", start=on(0, "10:30"))
    for day in range(-20, -13):
        dag.run(on(day, "09:00"), "queued", {"load": (None, None, None)}, "backfill", on(0, "10:30"))
    dag.sync("0 9 * * *", on(1, "09:00"))
    expect("+1h")
    assert (watch(), record()) == ([], {-3: "met", -2: "missed", -1: "late", 0: "met", 1: "waiting"})
    assert of_day(-2).reached_at == on(0, "10:30")


@pytest.mark.parametrize("why", [{"upcoming": None}, {"is_paused": True}])
def test_nothing_is_due_without_a_next_run_and_the_pause_leaves_no_misses(dag, watch, why):
    three_mornings(dag), dag.run(on(0, "09:00"))
    dag.sync("0 9 * * *", on(1, "09:00"))
    expect("+1h")
    dag.sync(**why)
    assert (watch(), watch(on(1, "09:30")), watch(on(3, "08:00")), list(record())) == (
        [],
        [],
        [],
        [-3, -2, -1, 0],
    )
    for upcoming in on(1, "09:00"), on(3, "09:00"):  # at first it may still name the run at which it stopped
        dag.sync(upcoming=upcoming, is_paused=False)
        watch()
    assert list(record()) == [-3, -2, -1, 0, 3]
    assert watch(on(3, "09:16")) == ["run_not_started"]


def test_a_source_that_is_silent_owes_only_its_next_run_until_it_is_back(dag, watch):
    dag.run(on(0, "09:00"))
    dag.sync("0 9 * * *", on(1, "09:00"))
    expect("+1h")
    watch(on(3, "11:00"))
    assert record() == {0: "met", 1: "missed"}
    dag.run(on(1, "09:00")), dag.run(on(3, "09:00"))
    dag.sync(upcoming=on(4, "09:00"))
    assert record() == {0: "met", 1: "met", 2: "missed", 3: "met", 4: "waiting"}


def test_at_max_active_runs_the_deadline_stays(dag, watch):
    dag.run(on(-1, "10:00")), dag.run(on(0, "10:00"), "running")
    dag.sync("0 5 * * *", on(1, "10:00"), max_active_runs=1)
    expect("07:00")
    before = record(), of_day(0).deadline
    dag.sync(upcoming=None)
    assert (
        (record(), of_day(0).deadline) == before == ({-1: "met", 0: "waiting", 1: "waiting"}, on(0, "12:00"))
    )


def test_a_run_that_queues_behind_its_own_dag_raises_nothing_until_it_runs(dag, watch):
    dag.run(on(0, "09:00"), "running", {"load": ("success", 0, 5), "more": ("running", 5, None)})
    dag.run(on(0, "10:00"), "queued", {"load": (None, None, None)})
    dag.sync("0 * * * *", on(0, "12:00"))
    expect("+30m", ["load"])
    assert watch() == []
    dag.run(on(0, "10:00"), "running", start=on(0, "10:59"))
    dag.sync()
    assert watch() == ["milestone_missed"]


def test_a_run_that_is_still_queued_hours_later_alerts_once_nothing_is_ahead_of_it(dag, watch):
    dag.run(on(-9, "12:00"), "running", kind="backfill", start=on(0, "10:00"))
    dag.run(on(0, "10:30"), "queued", {"load": (None, None, None)})
    dag.sync("30 10 * * *", on(1, "10:30"))
    expect("+1h")
    assert watch(on(0, "15:00")) == []
    dag.run(on(-9, "12:00"), kind="backfill", start=on(0, "14:29"))
    dag.sync()
    assert watch() == ["milestone_missed", "run_not_started"]


def test_a_rerun_does_not_undo_a_deadline_that_was_met(dag, watch, viewer):
    dag.run(on(0, "02:00"))
    dag.airflow.data["tries"] = list(dag.airflow.instances.values())
    dag.sync("0 2 * * *", on(1, "02:00"))
    expect()
    for state, end in ("running", None), ("failed", 530):
        dag.run(on(0, "02:00"), state, {"load": (state, 520, end, 2)}, start=on(0, "10:40"))
        dag.sync()
        watch()
        (card,) = viewer.get("/api/v1/milestones/").json()["results"]
        assert (card["status"], of_day(0).reached_at, told()) == ("met", on(0, "02:30"), [])


def test_a_run_that_is_deleted_and_triggered_again_undoes_nothing(dag, watch):
    key = dag.run(on(0, "02:00"))
    dag.sync("0 2 * * *", on(1, "02:00"))
    expect()
    watch(minutes=40)
    dag.airflow.delete(key)
    dag.run(on(0, "02:00"), start=on(0, "11:05"))
    dag.sync()
    assert (of_day(0).status, of_day(0).reached_at) == ("met", on(0, "02:30"))


def test_a_failure_before_a_task_that_runs_anyway_blocks_nothing_and_still_alerts(dag, watch, viewer):
    dag.graph({"optional": ["main"], "main": ["publish"], "publish": []}, main="all_done")
    for day in range(-5, 0):
        dag.run(
            on(day, "10:50"),
            tasks={"optional": ("success", 0, 5), "main": ("success", 5, 55), "publish": ("success", 55, 60)},
        )
    for main in (None, None, None), ("running", 5, None):
        dag.run(
            on(0, "10:50"),
            "running",
            {"optional": ("failed", 0, 5), "main": main, "publish": (None, None, None)},
        )
        dag.sync()
        expect("+2h")
        watch()
        (card,) = viewer.get("/api/v1/milestones/").json()["results"]
        assert (card["status"], "11:45" < card["estimated_finish"][11:16] < "12:00") == ("on_track", True)
    assert Alert.objects.get(kind="run_blocked").title.endswith("goes on after a failed task")
    assert list(Alert.objects.values_list("kind", flat=True)) == ["run_blocked"]


def test_a_failed_teardown_leaves_the_run_complete_and_alerts_though_first_seen_after_its_end(dag, watch):
    dag.graph({"work": ["down", "publish"], "down": [], "publish": []}, down="all_done_setup_success")
    dag.run(
        on(0, "10:00"),
        tasks={"work": ("success", 0, 20), "down": ("failed", 20, 21), "publish": ("success", 20, 30)},
    )
    dag.sync()
    expect("+1h")
    assert (watch(), watch(), of_day(0).reached_at) == (["run_blocked"], [], on(0, "10:30"))
    assert Alert.objects.get().cause.startswith("down failed")
    dag.airflow.data["tries"] = list(dag.airflow.instances.values())
    watch(on(0, "12:00"))
    again = {"work": ("success", 0, 20), "down": ("success", 100, 101, 2), "publish": ("success", 20, 30)}
    dag.run(on(0, "10:00"), tasks=again, start=on(0, "11:40"))
    dag.sync()
    assert (watch(), of_day(0).reached_at) == ([], on(0, "10:30"))


def test_a_failure_that_is_marked_as_a_success_is_kept_and_resolved(dag):
    dag.graph({"a": ["b"], "b": []})
    key = dag.run(on(0, "01:00"), "failed", {"a": ("failed", 0, 2), "b": ("upstream_failed", None, None)})
    dag.sync()
    for note in None, "marked by hand":
        dag.run(
            on(0, "01:00"),
            tasks={"a": ("success", 0, 2), "b": ("success", 240, 250)},
            start=on(0, "05:00"),
            note=note,
        )
        dag.sync()
        marked = tasks(key)["a"]
        assert (marked["state"], marked["attempts"][0]["outcome"], marked["resolved_at"]) == (
            "resolved",
            "error",
            on(0, "05:00"),
        )
    assert "a lost 4 h 00 min until someone resolved it" in headline(key)


def test_a_note_that_is_written_later_is_mirrored_though_its_run_has_not_changed(dag, viewer):
    key = dag.run(on(0, "02:00"))
    dag.sync("0 2 * * *", on(1, "02:00"))
    expect()
    dag.airflow.runs["nightly", key] |= {"note": "the feed was late", "updated_at": on(-9000)}
    dag.sync()
    assert viewer.get("/api/v1/deliveries/").json()["results"][0]["notes"][0]["text"] == "the feed was late"
    assert "In Airflow the feed was late" in text_of(viewer.get(Run.objects.get().get_absolute_url()))


def test_office_hours_in_new_york_are_told_from_the_recent_runs(dag, watch):
    for hour in range(16, 25):
        dag.run(on(-1, f"{hour}:01"))
    dag.sync("1 11-19 * * *", on(0, "16:01"))
    expect("20:00")
    assert (SourceSchedule.objects.get().timezone, watch(minutes=30)) == ("Etc/GMT+5", [])
    assert Delivery.objects.latest("deadline").deadline == on(1, "01:00")


def test_where_several_zones_fit_a_clock_deadline_asks_for_its_zone(dag, admin):
    dag.run(on(0, "06:00"))
    dag.sync("0 6 * * *", on(1, "06:00"))
    expect("19:00")
    dag.sync("0 6,18 * * *", on(0, "18:00"))
    assert list(record()) == [0]
    assert "A deadline is not being watched" in text_of(admin.get("/"))
    with pytest.raises(Refusal, match="does not show which time zone"):
        expect("20:00")
    expect("21:00", zone="Europe/Prague")
    assert Delivery.objects.get(expected__planned_at=on(0, "18:00")).deadline == on(0, "19:00")
    assert "not being watched" not in text_of(admin.get("/"))


@pytest.mark.parametrize(
    ("summary", "tick", "zone", "is_known"),
    [
        ("0 2 * * *", on(0, "13:00"), "Etc/GMT-13", True),
        ("0 2 * * 2", on(0, "12:00"), "Etc/GMT-14", True),
        ("0 2 * * 1", on(0, "13:00"), "Etc/GMT+11", True),
        ("0 2 * * *", on(0, "20:30"), "Asia/Kolkata", True),
        ("0 2 * * *", on(0, "00:00"), "Europe/Prague", True),
        ("0 * * * *", on(0, "13:00"), "Europe/Prague", False),
        (None, on(0, "13:00"), "Europe/Prague", True),
    ],
)
def test_a_zone_fits_the_next_run(summary, tick, zone, is_known):
    assert read_schedule(summary, (tick,), "Europe/Prague")[:2] == (zone, is_known)
