"""The stored cards: what an admin sets, absent runs, the Dashboard, and the backtest."""

import json
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.utils import timezone

from analytics.deliveries import record
from analytics.milestones.backtests import Backtests
from analytics.models import StoredOutlook, StoredTrial
from monitor.documents.validation import validated
from monitor.lib.refusals import Refusal
from monitor.models import Expectation, Run, Scenario
from monitor.store.removal import remove_runs
from monitor.store.write import store
from tests.analytics.milestones.nights import DAY, card, explained, history, night
from tests.builders import START, at, document, save, since_start, task, text_of
from tests.forecasting import refresh_outlooks


def catch_up():
    while refresh_outlooks():
        pass


def current(client):
    catch_up()
    return client.get("/api/v1/milestones/").json()["results"]


def set_in_admin(admin, *milestones, **fields):
    expectation = Expectation.objects.first()
    stored = list(expectation.milestones.order_by("id")) if expectation else []
    form = {
        "scenario": Scenario.objects.get().id,
        "milestones-TOTAL_FORMS": len(milestones),
        "milestones-INITIAL_FORMS": len(stored),
        **fields,
    }
    for number, (name, tasks, deadline) in enumerate(milestones):
        values = {
            "name": name,
            "tasks": tasks,
            "deadline": deadline,
            "id": stored[number].id if stored else "",
        }
        form |= {f"milestones-{number}-{key}": value for key, value in values.items()}
    return admin.post(
        f"/admin/monitor/expectation/{f'{expectation.id}/change' if expectation else 'add'}/", form
    )


def nights_until(minutes_ago, **more):
    """Five nights, of which the next would have started so many minutes ago. Gives that start."""
    start = since_start(minutes=minutes_ago) // 60 * 60
    store([night(start / DAY - day, **more) for day in range(1, 6)])
    return START + timedelta(seconds=start)


def test_an_admin_gives_an_imported_scenario_milestones_by_short_names(admin):
    save(task("model.shop.mart", (0, 600), label="mart"), task("other", (0, 900)))
    assert (
        set_in_admin(
            admin, ("Mart", "mart", "02:20"), ("All", "", "+10m"), timezone="Europe/Prague"
        ).status_code
        == 302
    )
    assert [(it["name"], it["status"], it["deadline"]) for it in current(admin)] == [
        ("All", "missed", at(600)),
        ("Mart", "met", at(1200)),
    ]
    assert (
        "model.shop.mart</textarea>"
        in admin.get(f"/admin/monitor/expectation/{Expectation.objects.get().id}/change/").text
    )
    remove_runs(Run.objects.all())
    assert (current(admin), Expectation.objects.get().milestones.count()) == ([], 2)


@pytest.mark.parametrize(
    ("milestone", "fields", "said"),
    [
        (("M", "lod", ""), {}, "This scenario has no task 'lod'."),
        (("M", "loa", ""), {}, "Did you mean load?"),
        (("M", "", "6 am"), {}, "It should be a deadline such as"),
        (("M", "", ""), {"schedule": "nightly"}, "It should be a cron line"),
        (("M", "", ""), {"schedule": "0 0 31 2 *"}, "It should be a cron line"),
        (("M", "", ""), {"timezone": "Mars"}, "It should be a time zone"),
    ],
)
def test_a_mistake_in_the_admin_is_named(admin, milestone, fields, said):
    store([night(0)])
    assert said in text_of(set_in_admin(admin, milestone, **fields))
    assert not Expectation.objects.exists()


def test_changing_a_deadline_does_not_rewrite_earlier_runs(admin):
    store([night(0, milestones=[])])
    set_in_admin(admin, ("Mart", "mart", "+20m"))
    now = since_start() + 1
    store([night(now / DAY, milestones=[], key="next")])
    Expectation.objects.update(milestones_since=START)
    Run.objects.filter(key="next").update(started_at=timezone.now())
    set_in_admin(admin, ("Mart", "mart", "+5h"))
    assert (card(admin, "day 0")["status"], card(admin, "next")["status"]) == ("missed", "met")


def test_a_run_that_should_have_started_gets_its_cards_until_it_does(admin):
    due = nights_until(20, deadline="+40m")
    assert [it["status"] for it in current(admin)] == ["met"]
    set_in_admin(admin, schedule=f"{due.minute} {due.hour} * * *")
    (absent,) = current(admin)
    assert (absent["run"], absent["status"], absent["reference_progress"] > 0.6) == (None, "late", True)
    assert absent["latest_start"][:16] in {(due + timedelta(minutes=it)).isoformat()[:16] for it in (9, 10)}
    assert "Not started. If it starts now: about 1" in text_of(admin.get("/"))
    save(
        task("extract", (since_start(),)),
        task("load", after="extract"),
        task("mart", after="load"),
        key="today",
    )
    assert [it["run"] for it in current(admin)] == [Run.objects.get(key="today").id]


def test_the_sources_schedule_counts_too_and_a_miss_without_a_deadline_is_not_folded_away(viewer):
    due = nights_until(5, milestones=[])
    store(
        [
            night(
                (due - START).total_seconds() / DAY - 1,
                milestones=[],
                schedule=f"{due.minute} {due.hour} * * *",
            )
        ]
    )
    catch_up()
    assert "Run complete Not started nightly · was due to start" in text_of(viewer.get("/"))


def test_a_card_is_worked_out_again_only_for_a_change_or_for_the_clock(viewer):
    start = since_start(minutes=5)
    deadline = [{"name": "M", "tasks": ["b"], "deadline": "+1h"}]
    run = save(task("a", (start, start + 1)), task("b", state="held", after="a"), milestones=deadline)
    catch_up()
    kept = StoredOutlook.objects.get()
    assert kept.due_at == run.row.started_at + timedelta(hours=1)
    catch_up()
    assert StoredOutlook.objects.get().as_of == kept.as_of
    save(task("b", (start + 1, start + 2), state="finished"))
    assert [it["status"] for it in current(viewer)] == ["met"]
    assert StoredOutlook.objects.get().due_at is None


def test_the_late_come_first_and_those_with_no_deadline_fold_away(viewer):
    start = since_start(minutes=30)

    def run(name, deadline, *attempt, **more):
        milestone = {"name": name, "tasks": ["a"]} | ({"deadline": deadline} if deadline else {})
        return validated(
            document(task("a", (start, *attempt), **more), scenario=name, milestones=[milestone])
        )

    plain = [run(f"plain {n}", None, start + 5) for n in range(200)]
    store(
        [
            run("fine", "+1h", start + 5),
            run("stuck", "+1h", start + 5, "error", retry_limit=1),
            run("slow", "+5m"),
            *plain,
        ]
    )
    catch_up()
    page = viewer.get("/")
    assert [it.card.name for it in page.context["board"].full] == ["slow", "stuck", "fine"]
    assert "1 milestone is late and 1 is blocked." in text_of(page)
    assert "Show 200 milestones with no deadline" in text_of(page)
    assert page.context["lines"][2].run.scenario.name.startswith(("fine", "plain"))
    assert len(viewer.get("/?cards=all").context["board"].full) == 200


def test_the_monitor_has_the_estimates_and_the_predicted_path_once_they_are_stored(viewer):
    history()
    run = save(
        task("extract", (since_start(minutes=5),)), task("load", after="extract"), task("mart", after="load")
    )
    panel = f"/monitor/?run={run.row.id}&task={run.task_ids['mart']}&path=1"
    assert "There is no prediction for it" in text_of(viewer.get(panel))
    assert viewer.get(run.row.get_absolute_url()).context["pending"]
    catch_up()
    page = viewer.get(panel)
    start, finish = page.context["panel"]["estimate"]
    assert (start - timezone.now(), finish - start) == (
        pytest.approx(timedelta(minutes=15), rel=0.05),
        pytest.approx(timedelta(minutes=10), rel=0.05),
    )
    assert "load Waiting predicted" in text_of(page)
    assert len(page.context["estimates"]) == 2
    rows = viewer.get(run.row.get_absolute_url()).context["timeline"]["rows"]
    assert [row["bars"][-1][0] for row in rows] == ["predicted"] * 3


def test_the_backtest_uses_only_what_was_known_and_has_two_baselines(db, capsys):
    history(8)
    store([night(0, (600, 600, 1800))])
    call_command("backtest", "nightly", "--runs", "1", "--json")
    found = {it["at_percent"]: it for it in json.loads(capsys.readouterr().out)["scores"]}
    assert [
        found[25][name] for name in ("error", "usual_finish_error", "longest_chain_error")
    ] == pytest.approx([1200] * 3, abs=10)
    assert (found[25]["band_held"], found[75]["usual_finish_error"]) == (0, 750)
    assert found[75]["error"] < 500
    call_command("backtest", "nightly")
    assert "Band held" in capsys.readouterr().out
    save(task("a", (0, 1)), scenario="alone")
    with pytest.raises(Refusal, match="has none"):
        call_command("backtest", "alone")


def test_the_backtest_counts_the_warnings_of_a_deadline_beside_a_plain_rule(db, capsys):
    nights = [(600, 600, 600)] * 6 + [(1800, 600, 600), (600, 600, 620), (600, 600, 590)]
    store([night(day, lengths) for day, lengths in enumerate(nights)])
    call_command("backtest", "nightly", "--runs", "3", "--deadline", "40m", "--json")
    found = {it["rule"]: it for it in json.loads(capsys.readouterr().out)["warnings"]}
    ours, plain = found["forecast: late"], found["longer than usual"]
    assert (plain["misses"], plain["warned"], plain["notice"], plain["false"]) == (1, 1, 600, 1)
    assert (ours["warned"], ours["false"], ours["notice"] >= 1200) == (1, 0, True)
    with pytest.raises(Refusal, match="such as 90m"):
        call_command("backtest", "nightly", "--deadline", "soon")


def test_a_card_has_no_backtest_that_rests_on_few_runs(viewer):
    history(4, noise=0.05)
    catch_up()
    list(iter(Backtests().step, None))
    assert StoredTrial.objects.count() == 16
    assert current(viewer)[0]["backtest"] is None


@pytest.mark.parametrize(("step_seconds", "expected_steps"), [(0, 28), (60, 1)])
def test_each_card_gets_a_line_from_the_stored_backtest(viewer, monkeypatch, step_seconds, expected_steps):
    monkeypatch.setattr("analytics.milestones.backtests.STEP_SECONDS", step_seconds)
    history(7, noise=0.05)
    catch_up()
    backtests = Backtests()
    steps = len(list(iter(backtests.step, None)))
    assert (steps, StoredTrial.objects.count()) == (expected_steps, 28)
    assert current(viewer)[0]["backtest"].startswith("Backtest: 50% into 5 past runs")
    assert explained(viewer, "day -3", -3 * DAY + 60)["milestones"][0]["backtest"] is None
    remove_runs(Run.objects.all())
    catch_up()
    assert not StoredTrial.objects.exists()


@pytest.mark.parametrize("minutes_ago", [10, 600])
def test_a_run_of_a_few_chosen_tasks_hides_no_deadline(admin, minutes_ago):
    due, start = nights_until(20, deadline="+40m"), since_start(minutes=minutes_ago)
    set_in_admin(admin, schedule=f"{due.minute} {due.hour} * * *")
    save(task("extract", (start, start + 60)), key="by hand")
    assert (current(admin)[0]["name"], current(admin)[0]["status"]) == ("Mart", "late")


@pytest.mark.parametrize("state", ["cancelled", "error"])
@pytest.mark.parametrize(("deadline", "status"), [("+40m", "blocked"), ("+2m", "missed")])
def test_a_run_that_stops_loses_its_estimate_before_the_forecaster_has_seen_it(
    viewer, state, deadline, status
):
    nights_until(5, deadline=deadline)
    start = since_start(minutes=5)
    tasks = task("extract", (start,)), task("load", after="extract"), task("mart", after="load")
    save(*tasks, key="today", milestones=[{"name": "Mart", "tasks": ["mart"], "deadline": deadline}])
    assert current(viewer)[0]["estimated_finish"]
    save(task("extract", (start, start + 60, state)), key="today", state=state)
    record.catch_up()
    (found,) = viewer.get("/api/v1/milestones/").json()["results"]
    assert [found[it] for it in ("estimated_finish", "earliest", "latest", "blocker")] == [None] * 4
    assert (found["status"], found["miss_probability"]) == (status, 1 if status == "missed" else None)
    assert "Its run ended without it" in text_of(viewer.get("/"))


@pytest.mark.parametrize("deadline", ["+40m", "+2m"])
def test_a_run_that_fails_while_it_awaits_a_retry_still_names_that_task(viewer, deadline):
    nights_until(5, deadline=deadline)
    start = since_start(minutes=5)
    failed = task("extract", (start, start + 290, "error"), retry_limit=2)
    tasks = failed, task("load", after="extract"), task("mart", after="load")
    save(*tasks, key="today", milestones=[{"name": "Mart", "tasks": ["mart"], "deadline": deadline}])
    assert current(viewer)[0]["estimated_finish"]
    save(key="today", state="error")
    record.catch_up()
    (found,) = viewer.get("/api/v1/milestones/").json()["results"]
    assert (found["estimated_finish"], "extract" in str(found["blocker"])) == (None, True)


def test_a_failure_keeps_its_card_while_its_deadline_lies_ahead(viewer):
    def hourly(minutes_ago, deadline, *end):
        start = since_start(minutes=minutes_ago)
        attempt = (start, start + 9, "error") if end else (start,)
        milestones = [{"name": "M", "tasks": ["a"], "deadline": deadline}]
        return save(
            task("a", attempt, retry_limit=1),
            key=str(minutes_ago),
            iteration=str(minutes_ago),
            milestones=milestones,
        ).row.id

    hourly(125, "+1h", "fails")
    failed, going = hourly(65, "+3h", "fails"), hourly(5, "+3h")
    assert [(it["run"], it["status"]) for it in current(viewer)] == [(failed, "blocked"), (going, "waiting")]
    assert len(viewer.get("/api/v1/milestones/?status=blocked&scenario=nightly").json()["results"]) == 1


def test_among_many_new_scenarios_the_running_ones_get_their_cards_first(db, monkeypatch):
    monkeypatch.setattr("analytics.milestones.agenda.BATCH_SECONDS", 0)
    runs = [task("a", (since_start(minutes=1),) if n % 10 == 9 else (n, n + 1)) for n in range(40)]
    store([validated(document(it, scenario=str(n))) for n, it in enumerate(runs)])
    for _ in range(4):
        refresh_outlooks()
    assert set(StoredOutlook.objects.values_list("run_id")) == set(
        Run.objects.filter(state="running").values_list("id")
    )
