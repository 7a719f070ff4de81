from random import Random
from statistics import median

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analytics.history.lateness import Parts, lateness, usual_lengths
from analytics.models import Delivery
from analytics.sla.keeper import bring_up_to_date
from monitor.analysis.summary import TIMING
from monitor.lib import cache
from monitor.lib.wording import plain
from monitor.models import Run, Scenario
from monitor.store.write import store
from tests.builders import at, attempt, on_day, save, since_start, task, text_of

pytestmark = pytest.mark.django_db
DUE = {"milestones": [{"name": "Ready", "tasks": ["report"], "deadline": "+8m"}], "planned_at": at(0)}


def night(day, load=100, side=20, late=0, failed=False, **more):
    """`report` follows `load` and `side`."""
    end = late + max(load, side)
    report = attempt(end, end + 200, "error" if failed else None)
    tasks = task("load", (late, late + load)), task("side", (late, late + side))
    return on_day(
        day, *tasks, task("report", report, after="load side", retry_limit=1), started_at=at(late), **more
    )


def home(client, **query):
    bring_up_to_date()
    while (page := client.get(Scenario.objects.get(name="nightly").get_absolute_url(), query)).context.get(
        "pending"
    ):
        pass
    return page


def culprits(page):
    names = dict(page.context["scenario"].named_tasks.values_list("id", "name"))
    return {it.run.key: [names[one] for one in it.culprits] for it in page.context["grid"].troubled}


def shades(page, name):
    named = page.context["scenario"].named_tasks.get(name=name)
    return [
        cell.shade or cell.state
        for it in page.context["grid"].runs
        if (cell := it.column.cells.get(named.id))
    ]


def test_it_marks_the_task_that_made_a_night_late_and_not_one_that_was_slow_within_its_slack(viewer):
    odd = {5: {"side": 90}, 7: {"load": 220, "side": 60}, 8: {"failed": True}, 9: {"side": 250}}
    store([night(day, **odd.get(day, {})) for day in range(10)])
    page = home(viewer)
    assert culprits(page) == {"day 9": ["side"], "day 8": ["report"], "day 7": ["load"]}
    assert shades(page, "load") == ["untimed"] * 3 + ["usual"] * 4 + ["much-slower", "usual", "usual"]
    assert shades(page, "side")[5:8] == ["slowest", "usual", "slowest"]
    assert "Of these 10 runs, 1 failed and 2 took longer than usual." in text_of(page)
    assert "Finished after 3 min 40 s, 2 min longer than its usual 1 min 40 s; the main cause" in page.text
    assert "much-slower" not in home(viewer, colour="state").text


def test_its_sentence_is_that_of_compare(viewer):
    store([night(day, load=400 if day == 6 else 100, **DUE) for day in range(7)])
    (late,) = home(viewer).context["grid"].troubled
    compared = viewer.get(f"/runs/{late.run.id}/compare/?{late.blame.query}").context["comparison"]
    assert (late.missed.milestone, plain(late.blame.sentence)) == ("Ready", plain(compared.headline))


def test_a_late_start_is_blamed_on_no_task(viewer):
    store([night(day, late=600 if day == 6 else 0, **DUE) for day in range(7)])
    page = home(viewer)
    assert culprits(page) == {"day 6": []}
    assert "1 missed a deadline and 1 started late. Owner" in text_of(page)
    assert "it started 10 min later" in text_of(page)


def test_a_slow_run_is_explained_by_its_own_time_even_if_it_also_started_late(viewer):
    store(
        [night(day, planned_at=at(0), **({"late": 900, "load": 200} if day == 6 else {})) for day in range(7)]
    )
    assert culprits(page := home(viewer)) == {"day 6": ["load"]}
    assert "It took 6 min 40 s, against a usual 5 min: tasks on its path worked 1 min 40 s longer" in text_of(
        page
    )


def test_the_task_that_kept_the_slot_is_marked_and_not_the_one_that_waited_for_it(viewer):
    def one_at_a_time(day, first):
        return on_day(
            day, task("holder", (0, first), after=""), task("waiter", (first, first + 100), after=""), limit=1
        )

    store([one_at_a_time(day, 500 if day == 6 else 100) for day in range(7)])
    assert culprits(page := home(viewer)) == {"day 6": ["holder"]}
    assert "for limits (waiter), behind holder, which worked 6 min 40 s longer." in text_of(page)


def test_a_task_that_varies_widely_is_not_shown_as_usual_on_the_night_that_it_made_late(viewer):
    store([night(day, load=it) for day, it in enumerate([100, 500, 300, 100, 500, 300, 600])])
    page = home(viewer)
    assert (culprits(page)["day 6"], shades(page, "load")[-1]) == (["load"], "usual")
    assert 'class="much-slower culprit"' in page.text


def test_no_task_is_marked_where_all_were_a_little_slower(viewer):
    def chain(day, each):
        return on_day(
            day,
            *(task(f"t{n}", (n * each, (n + 1) * each), after=f"t{n - 1}" if n else "") for n in range(5)),
        )

    store([chain(day, 130 if day == 6 else 100) for day in range(7)])
    assert culprits(home(viewer)) == {"day 6": []}


def test_no_task_is_blamed_where_the_deadline_is_too_tight_for_a_usual_run(viewer):
    store([night(day, load=400 + day % 3 * 4, **DUE) for day in range(9)])
    page = home(viewer)
    assert (len(culprits(page)), any(culprits(page).values())) == (9, False)
    assert (
        "It was no later than usual. Ready is usually reached 10 min 04 s after the planned start."
        in page.text
    )


def test_a_late_start_is_told_without_a_deadline_but_a_usual_delay_is_not(viewer):
    store([night(day, late=3 * 3600 if day == 6 else 600, planned_at=at(0)) for day in range(1, 8)])
    page = home(viewer)
    assert list(culprits(page)) == ["day 6"]
    assert "It started 3 h 00 min later than planned." in text_of(page)


def test_a_backfill_is_shown_apart_by_its_dates_and_is_not_what_is_usual(viewer):
    dates = [f"2025-01-{day:02}" for day in range(28, 0, -1)]
    filled = [
        night(9, load=10 + n, late=n, key=it, date=it, run_type="backfill") for n, it in enumerate(dates)
    ]
    store([*(night(day) for day in (*range(9), 10)), *filled])
    page = home(viewer)
    assert "None of the 7" in text_of(page).replace("and none", "None")
    assert (len(page.context["grid"].runs), page.context["scenario"].digest.trend) == (10, "Steady")
    assert [it.run.key for it in home(viewer, backfills=1).context["grid"].runs] == dates[::-1]
    assert "It does not count 28 backfill runs." in viewer.get("/stats/").text


def test_a_wide_fan_out_does_not_hide_a_slow_night(viewer):
    def fanned(day, parts, merge):
        each = [task(f"part[{n}]", (0, 10), after="") for n in range(parts)]
        return on_day(day, *each, task("merge", (10, 10 + merge), after=" ".join(it["name"] for it in each)))

    store([*(fanned(day, 7, 300) for day in range(6)), fanned(6, 24, 2700)])
    assert culprits(home(viewer)) == {"day 6": ["merge"]}


def test_a_few_bad_nights_do_not_hide_the_next(viewer):
    store([night(day, load={4: 900, 6: 900, 8: 900, 11: 200}.get(day, 100)) for day in range(12)])
    assert list(culprits(home(viewer))) == ["day 11", "day 8", "day 6", "day 4"]


def test_a_task_that_only_waited_is_marked_as_that(viewer):
    def waiting(day, wait):
        return on_day(day, task("a", (0, 100)), task("b", (100 + wait, 200 + wait), after="a"))

    store([waiting(day, 2400 if day == 6 else 0) for day in range(7)])
    assert culprits(page := home(viewer)) == {"day 6": []}
    assert page.text.count('class="usual waiter"') == 1


def test_a_milestones_delay_is_not_hidden_by_a_variable_task_after_it(viewer):
    def early(day):
        load, due = 2400 if day == 8 else 600, [{"name": "Loaded", "tasks": ["load"], "deadline": "+15m"}]
        rest = task("rest", (load, load + 5000 + day % 3 * 2000), after="load")
        return on_day(day, task("load", (0, load)), rest, milestones=due, planned_at=at(0))

    store([early(day) for day in range(9)])
    assert culprits(home(viewer))["day 8"] == ["load"]


def test_there_is_no_all_clear_after_nights_without_a_run_or_with_a_cancelled_one(viewer):
    today = since_start() // (24 * 3600)
    days = [it for it in range(today - 9, today + 1) if it not in (today - 2, today - 3)]
    store([night(day, schedule="0 1 * * *", timezone="UTC", **DUE) for day in days])
    assert home(viewer).context["grid"].headline.startswith("2 scheduled runs did not start.")
    Delivery.objects.filter(has_run=False).update(excused_by="admin")
    assert "did not start" not in home(viewer).context["grid"].headline
    save(task("load", attempt(0, 1, "cancelled")), key="stopped")
    assert "1 got cancelled" in home(viewer).context["grid"].headline


def test_a_backfill_hides_no_failure_in_the_list_nor_its_own_at_home(viewer):
    store(
        [night(0, failed=True), *(night(day, run_type="backfill", failed=day == 3) for day in range(1, 16))]
    )
    assert [it.state for it in viewer.get("/scenarios/").context["lines"][0].runs] == ["error"]
    assert "Show the backfills 1 failed" in text_of(home(viewer))


def test_under_a_tight_deadline_noise_is_seldom_blamed(viewer):
    dice = Random(1)
    loads = [round(dice.gauss(600, 60)) for _ in range(50)]
    store([night(day, load=it, **DUE) for day, it in enumerate(loads)])
    blamed = [loads[int(key.split()[1])] for key, tasks in culprits(home(viewer)).items() if tasks]
    assert len(blamed) <= 1
    assert all(it > 660 for it in blamed)


def test_nothing_is_called_usual_without_a_history_and_an_imported_one_changes_that(viewer):
    store([night(10, load=900), night(11)])
    assert "too few finished runs" in text_of(page := home(viewer))
    assert shades(page, "load") == ["untimed", "untimed"]
    store([night(day) for day in range(5)])
    assert culprits(home(viewer)) == {"day 10": ["load"]}


def test_a_running_task_can_be_slower_but_never_quicker(viewer):
    store([night(day) for day in range(5)])
    start = since_start(seconds=50)
    save(task("load", (start,)), task("side", (start,)), task("report", after="load side"), key="now")
    page = home(viewer)
    assert [shades(page, it)[-1] for it in ("load", "report")] == ["running", "waiting"]
    assert shades(page, "side")[-1] in ("much-slower", "slowest")


def test_every_run_and_every_task_can_be_reached_and_the_culprit_leads_a_long_list(viewer):
    def wide(day):
        lengths = {number: 500 if (day, number) == (33, 77) else 100 for number in range(90 + (day == 20))}
        return on_day(day, *(task(f"t{number}", (0, it), after="") for number, it in lengths.items()))

    store([wide(day) for day in range(35)])
    pages = [home(viewer, page=number).context for number in (1, 2, 3)]
    assert (pages[0]["rows"][0].name, len({it for page in pages for it in page["rows"]})) == ("t77", 91)
    assert [it.name for it in home(viewer, q="T77").context["rows"]] == ["t77"]
    seen = [it.run for number in (2, 1) for it in home(viewer, runs=number).context["grid"].runs]
    assert seen == list(Run.objects.order_by("listed_at"))
    assert "no earlier runs" in home(viewer, runs=3).text


def test_it_has_its_links(viewer):
    store(
        [
            on_day(0, task("a", (0, 1)), scenario="ingest"),
            night(0, triggered_by=[{"scenario": "ingest", "key": "day 0"}]),
        ]
    )
    assert "Depends oningest" in text_of(home(viewer))
    assert "Feedsnightly" in text_of(viewer.get(Scenario.objects.get(name="ingest").get_absolute_url()))


@given(st.lists(st.tuples(st.integers(0, 500), st.booleans()), max_size=20), st.integers(0, 1000))
def test_a_cell_is_slower_exactly_where_task_statistics_says_so(history, seconds):
    timings = np.array([[(1, 0, 0, it, it, 1, 0, succeeded, False)] for it, succeeded in history], TIMING)
    (usual,), (noise,) = usual_lengths(timings.reshape(-1, 1))
    worked = [it for it, succeeded in history if succeeded]
    if len(worked) < 3:
        assert np.isnan(usual)
        return
    verdict = lateness(Parts(0, 0, 0, 0, seconds), [Parts(0, 0, 0, 0, it) for it in worked], False).verdict
    assert (usual, seconds - usual > noise) == (median(worked), verdict == "slower")


def test_a_page_does_not_wait_for_the_comparison_of_a_large_run(viewer, monkeypatch):
    monkeypatch.setattr("analytics.scenarios.grid.QUICK_TASKS", 2)
    store([night(day, load=900 if day == 6 else 100) for day in range(7)])
    url = Scenario.objects.get().get_absolute_url()
    assert ((page := viewer.get(url)).context["pending"], "Comparing…" in page.text) == (True, True)
    refreshed = viewer.get(url, headers={"HX-Request": "true", "Tasker-As-Of": "0"})
    assert (refreshed.context["pending"], culprits(refreshed)) == (False, {"day 6": ["load"]})


def test_a_failure_in_a_running_run_leads_until_a_rerun_has_fixed_it(viewer):
    store([night(day) for day in range(5)])
    start = since_start(seconds=50)
    failed = attempt(start, start + 5, "error")
    save(
        task("load", failed, retry_limit=1),
        task("side", (start,)),
        task("report", after="load side"),
        key="now",
    )
    page = viewer.get(Scenario.objects.get().get_absolute_url(), {"order": "delay"}).context
    assert page["grid"].headline.startswith("load is in error in 1 running run.")
    assert page["rows"][0].name == "load"
    save(task("load", failed, (start + 10,)), key="now")
    assert "in error" not in home(viewer).context["grid"].headline


def test_its_verdict_follows_a_late_message_a_second_run_of_the_day_and_a_restart(viewer):
    store([*(night(day) for day in range(6)), night(6, load=400)])
    assert culprits(home(viewer)) == {"day 6": ["load"]}
    store([night(6, late=7200, key="again")])
    store([on_day(6, task("load", (0,)))])
    assert culprits(home(viewer)) == {"day 6": ["load"]}
    cache.clear()
    assert culprits(home(viewer)) == {"day 6": ["load"]}
