from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analytics.dashboard.runs import usual_duration
from monitor.documents.validation import validated
from monitor.lib import cache
from monitor.models import Run
from monitor.store.removal import remove_runs
from monitor.store.write import store
from tests.analytics.milestones.nights import DAY, card, explained, history, night
from tests.builders import at, on_day, save, since_start, task
from tests.strategies import runs


def test_a_usual_night_is_on_track_and_then_met(viewer):
    history()
    going = card(viewer, night(0), 900)
    assert (going["status"], going["deadline"], going["reference_finish"], going["blocker"]) == (
        "on_track",
        45,
        30,
        "load",
    )
    assert going["earliest"] <= going["estimated_finish"] == pytest.approx(30, abs=0.2)
    assert going["estimated_finish"] <= going["latest"] < 32
    assert (going["actual_progress"], going["reference_progress"], going["miss_probability"]) == (0.5, 0.5, 0)
    assert going["fell_behind_at"] is None
    ended = card(viewer, "day 0")
    assert (
        ended.items()
        >= {
            "status": "met",
            "estimated_finish": 30,
            "actual_progress": 1,
            "reference_progress": 1,
            "blocker": None,
        }.items()
    )
    assert ended["text"] == "15 min before its deadline"


def test_the_same_state_gives_the_same_figures_whatever_came_later(viewer):
    history(noise=0.2)
    first = card(viewer, night(0, (600, 900, 600)), 1000)
    remove_runs(Run.objects.filter(key="day 0"))
    store([night(day, (9000, 9000, 9000)) for day in range(1, 30)])
    cache.clear()
    assert card(viewer, night(0, (600, 5000, 1)), 1000) == first


def test_todays_pace_informs_the_rest(viewer):
    paces = [Random(day).lognormvariate(0, 0.3) for day in range(20)]
    store([night(-day - 1, [600 * pace] * 3, noise=0.02) for day, pace in enumerate(paces)])
    slow = card(viewer, night(0, (1020, 1020, 1020)), 1030)
    assert (slow["status"], slow["estimated_finish"]) == ("late", pytest.approx(51, abs=2.5))
    assert "more time than usual" in " ".join(slow["notes"])
    assert card(viewer, "day 0")["text"] == "6 min after its deadline"


def test_a_task_that_outlasts_its_history_does_not_end_this_instant_and_is_where_it_fell_behind(viewer):
    history(noise=0.03)
    late = card(viewer, night(0, (600, 3000, 600)), 2400)
    assert (late["status"], late["blocker"], late["fell_behind_during"]) == ("late", "load", "load")
    assert late["earliest"] > 40 + 10 + 1
    assert late["fell_behind_at"] == pytest.approx(22, abs=3)
    assert late["actual_progress"] == pytest.approx(0.65, abs=0.03)


@pytest.mark.parametrize(("risk", "status"), [(0.2, "on_track"), (0.03, "at_risk")])
def test_a_card_is_at_risk_no_later_than_its_alert_is_raised(viewer, settings, risk, status):
    def flaky(day):
        tries = [(0, 600, "error"), (900, 1500)] if day % 10 == 3 else [(0, 600)]
        return on_day(day, task("a", *tries), milestones=[{"name": "A", "tasks": ["a"], "deadline": "+15m"}])

    settings.TASKER_ALERT_RISK = risk
    store([flaky(day) for day in range(-20, 1)])
    found = card(viewer, "day 0", 10)
    assert (found["status"], found["miss_probability"]) == (status, pytest.approx(0.1, abs=0.06))


def test_a_retry_in_a_third_of_the_nights_puts_it_at_risk(viewer):
    def flaky(day):
        tries = [(0, 600, "error"), (900, 1500)] if day % 3 == 0 else [(0, 600)]
        return on_day(day, task("a", *tries), milestones=[{"name": "A", "tasks": ["a"], "deadline": "+15m"}])

    store([flaky(day) for day in range(-18, 1)])
    risky = card(viewer, "day 0", 10)
    assert (risky["status"], risky["miss_probability"]) == ("at_risk", pytest.approx(1 / 3, abs=0.1))
    assert risky["estimated_finish"] == pytest.approx(10, abs=0.5)


def test_the_rest_is_simulated_under_the_limit_whether_stated_or_inferred(viewer):
    def wide(day, **more):
        return on_day(day, *(task(f"t{n:02}", (n // 2 * 100, n // 2 * 100 + 100)) for n in range(12)), **more)

    for scenario, more in ("stated", {"limit": 2}), ("inferred", {}):
        store([wide(day, scenario=scenario, **more) for day in range(-5, 0)])
        found = explained(viewer, wide(0, scenario=scenario, **more), 50)
        assert found["estimates"]["t11"]["start"][11:18] in ("01:08:1", "01:08:2")
        assert found["estimates"]["t00"]["start"] is None
    assert card(viewer, wide(0, scenario="stated", key="wider", limit=12), 50)["estimated_finish"] < 3


def test_a_sensors_usual_wait_is_part_of_the_forecast(viewer):
    def sensed(day):
        return on_day(day, task("a", (0, 60)), task("poke", (3600, 3601), after="a", sensor=True), limit=1)

    store([sensed(day) for day in range(-5, 0)])
    assert card(viewer, sensed(0), 30)["estimated_finish"] == pytest.approx(60, abs=0.3)
    assert card(viewer, "day 0", 1800)["estimated_finish"] == pytest.approx(60, abs=0.3)


def test_a_held_parent_blocks_it_and_the_clock_alone_makes_it_late(viewer):
    history()
    held = task("load", after="extract", holds=[{"started_at": at(100)}])
    tasks = task("extract", (0, 600)), held, task("mart", after="load")
    today = on_day(0, *tasks, milestones=[{"name": "Mart", "tasks": ["mart"], "deadline": "01:45"}])
    before, after = card(viewer, today, 44 * 60), card(viewer, "day 0", 46 * 60)
    assert (before["status"], before["blocker"], before["estimated_finish"]) == ("blocked", "load", None)
    assert (after["status"], after["estimated_finish"], after["text"]) == (
        "late",
        None,
        "Past its deadline: load is held",
    )


def test_a_failure_outside_its_scope_does_not_block_it(viewer):
    def both(day, outcome=None):
        milestones = [{"name": name, "tasks": [name], "deadline": "+1h"} for name in ("good", "bad")]
        return on_day(
            day, task("good", (0, 600)), task("bad", (0, 60, outcome), retry_limit=1), milestones=milestones
        )

    store([both(day) for day in range(-3, 0)])
    assert [it["status"] for it in explained(viewer, both(0, "error"), 100)["milestones"]] == [
        "on_track",
        "blocked",
    ]
    assert [it["status"] for it in explained(viewer, "day 0")["milestones"]] == ["met", "missed"]


def test_a_run_that_starts_after_its_deadline_has_missed_it(viewer):
    history()
    missed = card(viewer, night(0, late=6 * 3600))
    assert (missed["status"], missed["deadline"]) == ("missed", 45)


def test_with_no_history_it_says_what_it_cannot_know(viewer):
    going = card(viewer, night(0), 900)
    assert (going["status"], going["estimated_finish"], going["miss_probability"]) == ("waiting", None, None)
    assert "cannot be estimated" in going["notes"][0]
    assert card(viewer, night(0, key="slow", lengths=(600, 600, 6000)), 3000)["status"] == "late"
    little = card(viewer, night(2, deadline=None), 2 * 86400 + 60)
    assert "only 2 earlier runs" in " ".join(little["notes"])


def test_a_scenario_without_milestones_has_one(viewer):
    assert (
        card(viewer, on_day(0, task("a", (0, 60)))).items()
        >= {"name": "Run complete", "status": "met", "deadline": None, "miss_probability": 0}.items()
    )


def test_unknown_dependencies_follow_the_usual_starts_and_expect_the_usual_tasks(viewer):
    store([night(day, dependencies_known=False, milestones=[]) for day in range(-5, 0)])
    start = since_start(minutes=12)
    today = save(
        task("extract", (start, start + 660)), task("load", (start + 660,)), dependencies_known=False
    )
    found = explained(viewer, today.row.key)
    assert (found["critical_path"], list(found["estimates"])) == (None, ["load", "mart"])
    assert card(viewer, today.row.key)["estimated_finish"] - start / 60 == pytest.approx(32, abs=1.5)


def test_the_path_of_an_unfinished_task_continues_as_predicted(viewer):
    history()
    path = explained(viewer, night(0), 900)["critical_path"]
    assert [(it["name"], round(it["work"], -1), it["predicted"]) for it in path["tasks"]] == [
        ("extract", 600, False),
        ("load", 600, True),
        ("mart", 600, True),
    ]
    assert [
        it["predicted"] for it in explained(viewer, "day 0", 900, task="extract")["critical_path"]["tasks"]
    ] == [False]
    assert explained(viewer, "day 0", 900, task="load")["critical_path"]["target"] == "load"


def test_a_task_that_became_slower_for_good_is_expected_to_stay_so(viewer):
    store([night(day, (600, 600, 600 if day < -5 else 1800), noise=0.03) for day in range(-20, 0)])
    assert card(viewer, night(0), 1210)["estimated_finish"] == pytest.approx(50, abs=3)


@settings(max_examples=40)
@given(st.lists(runs(most=5), min_size=1, max_size=3), st.integers(-2, 25), st.booleans())
def test_any_run_has_sound_cards_at_any_moment(viewer, documents, moment, known):
    remove_runs(Run.objects.all())
    store([on_day(-day, *it["tasks"], state="finished") for day, it in enumerate(documents * 2, 1)])
    (receipt,) = store([validated({**documents[0], "dependencies_known": known})])
    for query in {"at": at(moment)}, {}:
        for found in viewer.get(f"/api/v1/runs/{receipt.id}/explain/", query).json()["milestones"]:
            assert 0 <= found["actual_progress"] <= 1
            if found["status"] == "on_track" and found["earliest"]:
                times = [found[name].rstrip("Z") for name in ("earliest", "estimated_finish", "latest")]
                assert at(moment).rstrip("Z") <= times[0] <= times[1] <= times[2]
        page = viewer.get(
            f"/runs/{receipt.id}/", query, headers={"HX-Request": "true", "Tasker-As-Of": "inf"}
        )
        assert page.status_code == 200


MART = [{"name": "Mart", "tasks": ["mart"], "deadline": "01:45"}]


def test_a_target_that_was_skipped_because_of_a_failure_is_not_met(viewer):
    tasks = task("load", (0, 60, "error"), retry_limit=1), task("mart", after="load", state="skipped")
    missed = card(viewer, on_day(0, *tasks, state="error", milestones=MART))
    assert (missed["status"], missed["blocker"]) == ("missed", "load")


def test_a_retry_that_never_comes_needs_a_person(viewer):
    history()
    today = on_day(
        0,
        task("extract", (0, 60, "error")),
        task("load", after="extract"),
        task("mart", after="load"),
        milestones=MART,
    )
    assert card(viewer, today, 120)["status"] == "on_track"
    assert (
        card(viewer, "day 0", 1860)["text"]
        == "Needs a person: extract failed, and its retry is 30 min overdue"
    )


def test_with_unknown_dependencies_a_milestone_depends_on_what_it_usually_follows(viewer):
    store(
        [
            on_day(day, task("load", (0, 600)), task("mart", (600, 1200)), dependencies_known=False)
            for day in range(-4, 0)
        ]
    )
    tasks = task("load", holds=[{"started_at": at(0)}]), task("mart")
    assert card(viewer, on_day(0, *tasks, dependencies_known=False, milestones=MART), 60)["blocker"] == "load"
    going = card(
        viewer,
        on_day(0, task("load", (0,)), task("mart"), key="b", dependencies_known=False, milestones=MART),
        300,
    )
    assert (going["actual_progress"], going["blocker"]) == (0.25, "load")


def test_tasks_that_are_listed_only_as_they_start_are_expected(viewer):
    history()
    start = since_start(minutes=5)
    assert card(viewer, save(task("extract", (start,))).row.key)[
        "estimated_finish"
    ] - start / 60 == pytest.approx(30, abs=1)


def test_a_second_run_or_an_early_one_is_not_a_day_late(viewer):
    history(11, schedule="0 1 * * *")
    assert card(viewer, night(0, late=-2400, schedule="0 1 * * *"))["deadline"] == 45
    store([night(1)])
    assert card(viewer, night(1, late=5 * 3600, key="again", deadline="+1h"))["status"] == "met"


def test_a_habit_of_the_scheduler_that_the_simulator_lacks_is_allowed_for(viewer):
    def wasteful(day):
        """It fills only three of its four slots."""
        return on_day(
            day, *(task(f"t{n:02}", (n // 3 * 100, n // 3 * 100 + 100)) for n in range(36)), limit=4
        )

    store([wasteful(day) for day in range(-5, 0)])
    assert card(viewer, wasteful(0), 1)["estimated_finish"] == pytest.approx(20, abs=1)


def test_a_task_that_is_sent_as_skipped_below_a_failure_is_no_progress(viewer):
    history()
    tasks = task("extract", (0, 600)), task("load", (600, 610, "error"), after="extract", retry_limit=1)
    failed = card(
        viewer, on_day(0, *tasks, task("mart", after="load", state="skipped"), state="error", milestones=MART)
    )
    assert failed["actual_progress"] == pytest.approx(1 / 3, abs=0.01)


def month(day, closes):
    close = (
        task("close", (600, 3000), after="load") if closes else task("close", after="load", state="skipped")
    )
    end = 3000 if closes else 600
    tasks = task("load", (0, 600)), close, task("report", (end, end + 60), after="close")
    milestones = [{"name": "Report", "tasks": ["report"], "deadline": "+45m"}]
    return on_day(day, *tasks, planned_at=at(0), milestones=milestones)


def test_a_month_end_is_held_against_the_last_one_however_long_ago(viewer):
    store([month(day, closes=day == -170) for day in range(-175, 0)])
    late = card(viewer, month(0, closes=True), 610)
    assert (late["status"], late["estimated_finish"]) == ("late", pytest.approx(51, abs=2))
    assert late["actual_progress"] < 0.3
    assert usual_duration(Run.objects.get(key="day 0")) == 3060
    usual = card(viewer, month(1, closes=False), DAY + 610)
    assert usual["estimated_finish"] - DAY / 60 == pytest.approx(11, abs=0.3)


def test_a_first_month_end_gets_no_green_card(viewer):
    store([month(day, closes=False) for day in range(-10, 0)])
    first = card(viewer, month(0, closes=True), 610)
    assert (first["status"], first["estimated_finish"]) == ("waiting", None)


@pytest.mark.parametrize("seed", range(12))
def test_where_it_fell_behind_a_named_task_was_at_work_and_slow(viewer, seed):
    history(5)
    dice, tasks, spans, clock = Random(seed), [], {}, 0
    for name, after in ("extract", ""), ("load", "extract"), ("mart", "load"):
        start = clock + dice.choice([0, 0, 500])
        spans[name] = start, (clock := start + dice.choice([600, 600, 700, 1500]))
        tasks.append(task(name, spans[name], after=after))
    found = card(viewer, on_day(0, *tasks))
    assert (found["fell_behind_at"] is not None) == (clock >= 2000)
    if during := found["fell_behind_during"]:
        start, end = spans[during]
        assert start <= round(found["fell_behind_at"] * 60, 3) <= end > start + 600


def test_a_slow_task_off_the_path_is_not_where_it_fell_behind(viewer):
    def tonight(day, side, wait):
        tasks = task("a", (0, 300)), task("side", (300, 300 + side), after="a")
        return on_day(day, *tasks, task("b", (300 + wait, 900 + wait), after="a"))

    store([tonight(day, 100, 0) for day in range(-5, 0)])
    found = card(viewer, tonight(0, 1000, 900))
    assert (found["fell_behind_at"] is None, found["fell_behind_during"]) == (False, None)
