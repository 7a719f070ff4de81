from datetime import timedelta

import pytest
from django.utils import timezone

from analytics.alerts import horizon
from analytics.models import Alert, Delivery
from monitor.lib import cache, counters
from monitor.models import AppliedScenario, Scenario, Source
from monitor.store.write import store
from tests.analytics.milestones.nights import DAY, history, night
from tests.builders import START, at, save, saved_source, since_start, task


def tonight(deadline="+40m"):
    """Ten nights of three tasks of ten minutes, and one that is going. Gives its start, and its source."""
    start = since_start(minutes=12)
    store([night(start / DAY - day, deadline=deadline) for day in range(1, 11)])
    milestone = {"name": "Mart", "tasks": ["mart"], "deadline": deadline}

    def tell(load=None, mart=None):
        return save(
            task("extract", (start, start + 600), after=""),
            load or task("load", (start + 600,), after="extract"),
            mart or task("mart", after="load"),
            key="tonight",
            started_at=at(start),
            milestones=[milestone],
        )

    return start, tell


def open_kinds():
    return sorted(Alert.objects.filter(ended_at=None).values_list("kind", flat=True))


def test_the_clock_alone_misses_a_deadline_and_the_alert_names_the_held_task(watch):
    _, tell = tonight()
    run = tell(task("load", after="extract", state="held"))
    assert watch() == ["milestone_at_risk"]
    assert watch(minutes=27) == []
    assert watch(minutes=2) == ["milestone_missed"]
    alert = Alert.objects.latest("id")
    assert alert.cause.startswith("Past its deadline: load is held.")
    assert (alert.page, alert.subject) == (run.row.get_absolute_url(), "default:nightly")
    for _ in range(3):
        watch.restart()
        assert watch(minutes=10) == []
    assert open_kinds() == ["milestone_missed"]


def set_chance(watch, chance):
    status, delivery = "late" if chance > 0.5 else "on_track", Delivery.objects.get(is_current=True)
    delivery.card |= {"miss_probability": chance, "status": status}
    delivery.status = status
    delivery.save()
    return watch(minutes=1, forecasting=False)


def test_an_estimate_that_crosses_the_deadline_five_times_does_not_flap(watch):
    tonight(deadline="+90m")[1]()
    assert watch() == []
    raised = [kind for chance in [0.6, 0.01] * 5 + [0.1] * 8 for kind in set_chance(watch, chance)]
    assert raised == open_kinds() == ["milestone_at_risk"]
    assert [set_chance(watch, 0.01) for _ in range(7)] == [[]] * 5 + [["milestone_recovered"], []]
    assert (open_kinds(), set_chance(watch, 0.6)) == ([], [])


def test_a_milestone_that_is_made_after_all_recovers_once(watch):
    start, tell = tonight(deadline="+25m")
    tell()
    assert watch() == ["milestone_at_risk"]
    assert "It now waits for load." in Alert.objects.get().cause
    tell(task("load", (start + 600, start + 650)), task("mart", (start + 650, start + 700)))
    assert (watch(), watch(), open_kinds()) == (["milestone_recovered"], [], [])


def test_a_run_that_arrives_late_and_whole_has_missed_its_deadline(watch):
    store([night(since_start(minutes=200) / DAY, lengths=(600, 600, 9000), deadline="+40m")])
    assert (watch(), open_kinds()) == (["milestone_missed"], [])


def test_importing_old_runs_raises_nothing(watch):
    history(lengths=(600, 600, 6000), schedule="0 1 * * *")
    store([night(day, lengths=(900, 900, 9000), schedule="0 1 * * *") for day in range(6)])
    for hours in 3, 500:
        start = since_start(hours=hours)
        late = {"started_at": at(start), "milestones": [{"name": "M", "tasks": ["a"], "deadline": "+1m"}]}
        save(task("a", (start, start + 99, "error"), retry_limit=1), scenario=f"failed {hours}", **late)
        save(task("a", (start, start + 99)), scenario=f"stalled {hours}", state="running", **late)
        save(task("a"), scenario=f"waiting {hours}", planned_at=at(start))
    assert watch() + watch(minutes=6) == []


def failing(key="1", **more):
    start = since_start(minutes=2)
    failure = {"started_at": at(start), "finished_at": at(start + 9), "outcome": "error"}
    tasks = task("load", failure | {"message": "disk\nfull"}, retry_limit=1), task("mart", after="load")
    return save(*tasks, key=key, **more)


def test_a_blocked_run_names_its_task_and_message_and_ends_when_mended(watch):
    run = failing()
    assert watch() == ["health", "run_blocked"]
    alert = Alert.objects.get(kind="run_blocked")
    assert alert.cause == "load failed, with no try left. That holds up 1 task. load said: disk full"
    assert alert.page.endswith(f"task={run.task_ids['load']}")
    assert "1 of 1 run failed" in Alert.objects.get(kind="health").cause
    now = since_start(seconds=5)
    save(task("load", (now, now + 1)), task("mart", (now + 1, now + 2)))
    assert (watch(), open_kinds()) == ([], [])


def test_the_next_failure_after_a_retry_is_a_new_alert(watch):
    failing()
    watch()
    now = since_start(seconds=5)
    save(task("load", (now, now + 1)), task("mart", (now + 1, now + 2, "error"), retry_limit=1))
    assert watch() == ["run_blocked"]
    assert Alert.objects.get(kind="run_blocked", ended_at=None).cause.startswith("mart failed")


def test_a_failure_that_will_be_tried_again_is_no_alert(watch):
    save(task("load", (since_start(minutes=2), since_start(minutes=1), "error"), retry_limit=3))
    assert watch() + watch(minutes=10) == []


@pytest.mark.parametrize(("others", "raised"), [(18, True), (19, False)])
def test_more_than_a_twentieth_of_the_active_runs_are_blocked(watch, others, raised):
    failing(state="running")
    for number in range(others):
        save(task("a", (since_start(minutes=1),)), key=f"other {number}")
    assert watch() == ["many_blocked"] * raised + ["run_blocked"]


def test_a_stall_needs_five_minutes_with_nothing_ready_running_or_held(watch):
    save(task("a", (since_start(minutes=2), since_start(minutes=1))), state="running")
    assert (watch(), watch(minutes=4), watch(minutes=2)) == ([], [], ["stall"])
    save(task("b", after="a"), state="running")
    assert (watch(), open_kinds()) == ([], [])


def test_a_run_that_is_expected_and_absent_or_waiting_has_not_started(watch):
    tick = (timezone.now() + timedelta(minutes=5)).replace(second=0, microsecond=0)
    start = (tick - START).total_seconds()
    store([night(start / DAY - day, deadline=None, schedule=f"{tick:%M %H} * * *") for day in (1, 2)])
    save(task("a"), scenario="queued", planned_at=at(start))
    assert (watch(minutes=18), watch(minutes=3)) == ([], ["run_not_started"])
    # That one's runs have come whole, after their 30 minutes.
    assert (watch(minutes=40), watch(minutes=6)) == ([], ["run_not_started"])
    assert Alert.objects.latest("id").cause.startswith("A run was expected at")


def test_a_slowdown_is_raised_once_and_names_the_task(watch):
    today = since_start(minutes=50) / DAY
    store(
        [
            night(today - day, (600, 1500 if day < 6 else 600, 600), deadline=None, noise=0.02)
            for day in range(30)
        ]
    )
    assert watch() == ["run_slower"]
    assert Alert.objects.get().cause.endswith("Look at load.")
    store([night(today + 0.002, (600, 1500, 600), deadline=None)])
    watch.restart()
    assert watch() == []


def test_a_silent_source_is_one_alert_until_it_has_been_back_for_a_while(watch):
    source = saved_source(name="prod", url="http://127.0.0.1:1")

    def speaks():
        Source.objects.filter(id=source.id).update(current_as_of=timezone.now())
        return watch()

    assert (watch(), watch(minutes=3), speaks(), open_kinds()) == ([], ["source_silent"], [], [])
    assert (watch(minutes=3), open_kinds(), speaks()) == ([], ["source_silent"], [])
    assert watch(minutes=16) == ["source_silent"]


def test_no_dispatcher_matters_only_when_something_needs_one(watch):
    assert watch() + watch(minutes=3) == []
    scenario = Scenario.objects.create(namespace="default", name="s")
    AppliedScenario.objects.create(
        scenario=scenario, version=1, schedule="@daily", timezone="UTC", catch_up=False, connections={}
    )
    assert (watch(), watch(minutes=3)) == ([], ["dispatcher_silent"])


def test_a_function_is_slow_by_the_mean_of_several_calls(watch):
    def calls(number, seconds):
        counters.add("calls", "f", number)
        counters.add("seconds", "f", number * seconds)
        return watch()

    watch()
    assert (calls(1, 100), calls(9, 1), calls(10, 200), calls(10, 200)) == ([], [], ["slow_function"], [])


def test_what_happened_during_an_outage_is_news_until_the_watcher_has_caught_up(watch):
    def failed(name, hours):
        start = since_start(hours=hours) + watch.ahead.total_seconds()
        save(task("a", (start, start + 9, "error"), retry_limit=1), scenario=name, started_at=at(start))
        cache.clear()
        return "run_blocked" in watch()

    horizon.move_on(timedelta())
    watch.ahead = timedelta(hours=5)
    assert (failed("during", hours=3), failed("before", hours=7)) == (True, False)
    horizon.move_on(timedelta(hours=2))
    assert not failed("imported later", hours=3)


def test_a_fresh_failure_is_told_however_long_its_run_and_whatever_came_after(watch):
    now = since_start()
    save(task("a", (now - 26 * 3600, now - 5, "error"), retry_limit=1), scenario="long")
    save(task("a", (now - 60, now - 5, "error"), retry_limit=1), date="2026-03-14")
    save(task("a", (now - 40, now - 30)), key="2", date="2026-03-14")
    assert (watch().count("run_blocked"), watch()) == (2, [])
    told = Alert.objects.filter(kind="run_blocked")
    assert {it.title: it.ended_at is None for it in told} == {
        "long/1 is blocked": True,
        "nightly/1 failed": False,
    }


def test_a_job_whose_tries_are_unknown_gets_time_for_another(watch):
    now = since_start()
    failed = task("a", (now - 9, now - 5, "error"), retry_limit=1)
    save(failed, task("b", (now - 9,)), source_system="openlineage", state="running")
    assert ["run_blocked" in watch(minutes=it) for it in (0, 9, 2)] == [False, False, True]
    assert Alert.objects.get(kind="run_blocked").cause == "a failed."
