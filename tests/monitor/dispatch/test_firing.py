import datetime as dt
import re

import pytest
from django.utils import timezone

from analytics.alerts.watcher import checks
from analytics.models import Alert
from monitor.dispatch.actions import set_paused
from monitor.dispatch.schedules import fire_due
from monitor.dispatch.starting import start_runs
from monitor.models import Action, AppliedScenario, MissedTick, Run
from tests.builders import save, task
from tests.scenarios import applied, started, step

pytestmark = pytest.mark.django_db


def utc(text):
    return dt.datetime.fromisoformat(f"{text}Z")


def scheduled(folder, cron, first_tick, **more):
    scenario = applied(folder, step("a"), schedule=cron, **more)
    AppliedScenario.objects.update(next_tick=utc(first_tick))
    return scenario


def keys(model=Run):
    return list(model.objects.order_by("id").values_list("key", flat=True))


def live_through(first, hours):
    for half_hours in range(2 * hours):
        fire_due(utc(first) + dt.timedelta(minutes=30 * half_hours))


@pytest.mark.parametrize(
    ("first_tick", "month", "days"),
    [("2022-10-29T00:30", 10, (29, 30, 31)), ("2022-03-26T01:30", 3, (26, 27, 28))],
)
def test_a_daily_tick_fires_once_a_day_across_a_clock_change(tmp_path, first_tick, month, days):
    scheduled(tmp_path, "30 1 * * *", first_tick, timezone="Europe/London")
    live_through(first_tick, 60)
    assert (keys(), keys(MissedTick)) == ([f"2022-{month:02}-{day}" for day in days], [])


def test_the_time_is_the_iteration_where_a_day_has_several_ticks(tmp_path):
    scheduled(tmp_path, "0 * * * *", "2022-10-29T23:00", timezone="Europe/London")
    live_through("2022-10-29T23:00", 4)
    assert keys() == [f"2022-10-30.{time}" for time in ("0000", "0100", "0100b", "0200")]


def test_missed_dates_are_shown_until_someone_starts_them(tmp_path, viewer):
    scenario = scheduled(tmp_path, "0 1 * * *", "2026-03-13T01:00")
    assert fire_due(utc("2026-03-15T01:20")) == utc("2026-03-16T01:00")
    assert (keys(), keys(MissedTick)) == (["2026-03-15"], ["2026-03-13", "2026-03-14"])
    assert "2026-03-13" in viewer.get("/dispatcher/").text
    started(scenario)
    assert keys(MissedTick) == ["2026-03-13"]


def test_catching_up_makes_each_missed_run_once_even_after_a_pause(tmp_path):
    scenario = scheduled(tmp_path, "0 1 * * *", "2026-03-10T01:00", catch_up=True)
    started(scenario)
    set_paused(scenario, True, "tester")
    fire_due(now := utc("2026-03-17T12:00"))
    assert (len(keys()), len(keys(MissedTick))) == (1, 7)
    set_paused(scenario, False, "tester")
    while fire_due(now) <= now:
        pass
    assert "2026-03-14 had been started" in Action.objects.get(action="skip").text
    assert (sorted(keys()), keys(MissedTick)) == ([f"2026-03-{day}" for day in range(10, 18)], [])


def test_an_imported_run_of_the_date_does_not_take_the_scheduled_ones_place(tmp_path):
    for key in "2026-03-13", "2026-03-14":
        save(task("a", (0, 1)), key=key)
    scheduled(tmp_path, "0 1 * * *", "2026-03-13T01:00")
    live_through("2026-03-14T01:00", 25)
    assert keys()[2:] == ["2026-03-14.scheduled", "2026-03-15"]
    assert keys(MissedTick) == ["2026-03-13.scheduled"]


@pytest.mark.parametrize("paused", [False, True])
def test_missed_starts_raise_one_alert_and_a_metric_unless_it_was_paused(tmp_path, viewer, paused):
    first = (timezone.now() - dt.timedelta(days=5, hours=3)).replace(minute=0, second=0, microsecond=0)
    scheduled(tmp_path, f"0 {first.hour} * * *", f"{first + dt.timedelta(days=1):%FT%H:%M}")
    AppliedScenario.objects.update(paused=paused)
    fire_due(timezone.now())
    for check in checks() * 2:
        check.run()
    titles = Alert.objects.filter(kind="run_starts_missed").values_list("title", flat=True)
    assert [it.partition(" ")[2] for it in titles] == ["missed 5 scheduled starts"] * (not paused)
    assert re.search(rf"tasker_missed_starts.* {0 if paused else 5}.0", viewer.get("/metrics").text)


def test_a_run_by_hand_stands_in_for_the_tick_whose_key_it_takes_and_past_dates_are_backfills(tmp_path):
    scenario, today = applied(tmp_path, step("a"), schedule="59 23 * * *"), timezone.now().date()
    start_runs(scenario, "operator", today - dt.timedelta(days=1), today)
    start_runs(scenario, "operator", iteration="again")
    tonight = utc(f"{today}T23:59")
    assert list(Run.objects.order_by("id").values_list("run_type", "scheduled_for")) == [
        ("backfill", tonight - dt.timedelta(days=1)),
        ("triggered", tonight),
        ("triggered", None),
    ]
