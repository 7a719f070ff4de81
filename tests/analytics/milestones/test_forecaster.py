"""What the forecaster works on, and in which order."""

from contextlib import closing
from datetime import timedelta
from math import inf
from types import SimpleNamespace

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from analytics.deliveries.record import catch_up, scenarios_behind
from analytics.milestones import agenda
from analytics.milestones.agenda import Agenda
from analytics.milestones.forecaster import Forecaster
from analytics.milestones.stored_outlooks import Rank, Round
from analytics.models import Delivery, StoredOutlook
from monitor.documents.validation import validated
from monitor.lib.topics import scenario_topics
from monitor.models import Run, Scenario
from monitor.services.coordinator import Coordinator
from monitor.store.removal import remove_runs
from monitor.store.write import store
from tests.analytics.milestones.test_stored_outlooks import nights_until
from tests.builders import document, save, since_start, task
from tests.forecasting import refresh_all_outlooks
from tests.large_estate import families_of, store_days
from tests.processes import until


@pytest.fixture(autouse=True)
def no_rest(db, monkeypatch):
    monkeypatch.setattr(agenda, "LONGEST_REST", 0)
    monkeypatch.setattr(agenda, "LEAST_REST", 0)


def settled():
    refresh_all_outlooks()
    plan = Agenda()
    while plan.work(Rank) or plan.most_urgent():
        pass
    return plan


def estate(families):
    """The ingests of the even families are running, and the models of the odd ones."""
    found = families_of(4 * families, families)
    store_days(found, range(4, -1, -1))
    return found


def id_of(name):
    return Scenario.objects.get(name=name).id


def tell(family, role, **news):
    run = family.run(role, 0)
    store([validated({"scenario": run["scenario"], "key": run["key"], "tasks": [], **news})])
    return id_of(run["scenario"])


def first_task(family, outcome):
    began = family.run("ingest", 0)["tasks"][0]["attempts"][0]["started_at"]
    attempt = {"started_at": began, "finished_at": timezone.now(), "outcome": outcome}
    return tell(family, "ingest", tasks=[{"name": "a", "attempts": [attempt]}])


def test_the_service_renews_the_cards_of_the_scenarios_that_it_hears_of():
    start = since_start(minutes=5)
    for name in "heard", "unheard":
        save(task("a", (start,)), task("b", after="a"), scenario=name)
    service = Forecaster()
    service.active = True
    service.step()
    before = dict(StoredOutlook.objects.values_list("scenario_id", "revision"))
    for name in "heard", "unheard":
        save(task("a", (start, start + 9)), scenario=name)
    service.hear(scenario_topics([id_of("heard")]))
    service.step()
    now = dict(StoredOutlook.objects.values_list("scenario_id", "revision"))
    assert [it for it in now if now[it] != before[it]] == [id_of("heard")]


def test_what_was_published_while_nobody_led_is_made_up_for(monkeypatch):
    monkeypatch.setattr(Coordinator, "_beat", lambda *_: None)  # its connection is to another database
    service = Forecaster()
    coordinator = Coordinator([service])
    with closing(coordinator):
        coordinator.step()
        service.step()
        coordinator.close()
        save(task("a", (since_start(minutes=1),)))
        until(lambda: coordinator.close() or coordinator.step() or service.active)
        service.step()
    assert StoredOutlook.objects.count() == 1


def test_removing_what_blocked_a_delivery_frees_it():
    (family,) = estate(1)
    ingest = first_task(family, "error")
    plan = settled()
    assert Delivery.objects.filter(status="blocked").count() == 2
    remove_runs(Run.objects.filter(scenario_id=ingest))
    plan.add([ingest])
    for _ in range(4):
        plan.work(Rank)
    assert not [it for it in StoredOutlook.objects.all() if "blocked" in str(it.statuses)]


def test_an_idle_round_asks_nothing_about_scenarios():
    store([validated(document(task("a", (n, n + 1)), scenario=str(n))) for n in range(30)])
    plan = settled()
    with CaptureQueriesContext(connection) as queries:
        assert plan.work(Rank) == {}
    assert [it["sql"] for it in queries if "monitor_scenariolink" not in it["sql"]] == []


def test_a_change_that_was_never_announced_is_found_by_the_sweep(monkeypatch):
    monkeypatch.setattr(agenda, "SWEEP_SECONDS", 0)
    save(task("a", (since_start(minutes=5),)))
    plan = settled()
    run = save(task("b", after="a"))
    plan.work(Rank)
    assert StoredOutlook.objects.get().revision == run.row.revision


def test_a_change_renews_what_it_feeds_and_nothing_else():
    family, _ = estate(2)
    plan = settled()
    plan.add([first_task(family, "finished")])
    urgent = [it for it in Rank if it < Rank.ROUTINE]
    renewed = {it for _ in range(4) for it in plan.work(urgent)}
    assert renewed == {id_of(family.name(it)) for it in ("ingest", "report", "export")}


def test_a_failure_reaches_the_deliveries_below_it_before_any_other_change(monkeypatch):
    failing, *others = estate(3)
    plan = settled()
    monkeypatch.setattr(agenda, "BATCH_SECONDS", 0)  # one run a step
    news = [{"name": "f", "label": "renamed"}]
    plan.add([tell(it, "model" if it.number % 2 else "ingest", tasks=news) for it in others])
    plan.add([first_task(failing, "error")])
    catch_up()
    renewed = {it for _ in range(2) for it in plan.work(Rank)}
    assert renewed == {id_of(failing.name(it)) for it in ("report", "export")}
    assert set(Delivery.objects.filter(status="blocked").values_list("scenario__name", flat=True)) == {
        failing.name("report"),
        failing.name("export"),
    }


@pytest.mark.parametrize(
    ("news", "is_taken_in"),
    [
        ({"tasks": [{"name": "f", "label": "renamed"}]}, False),
        ({"state": "cancelled"}, True),
        ({"schedule": "0 3 1 1 *"}, True),
        ({"planned_at": timezone.now() - timedelta(hours=3)}, True),
        ({"milestones": [{"name": "M", "tasks": ["f"], "deadline": "+1h"}]}, True),
    ],
)
def test_without_a_deadline_the_record_waits_until_a_run_ends_or_moves(news, is_taken_in):
    (family,) = estate(1)
    catch_up()
    scenario_id = tell(family, "ingest", **news)
    assert scenarios_behind() == [scenario_id] * is_taken_in
    assert Run.objects.filter(state="running").exists() != (news == {"state": "cancelled"})


@pytest.fixture
def clock(monkeypatch):
    """The agenda's own, which stands still. Scenarios rest."""
    it = SimpleNamespace(now=0, monotonic=lambda: it.now)
    for name, value in ("time", it), ("LONGEST_REST", 3), ("LEAST_REST", 4):
        monkeypatch.setattr(agenda, name, value)
    return it


@pytest.mark.parametrize(("scenarios", "seconds"), [(1, 0.6), (10, 1), (100, 3)])
def test_a_scenario_rests_longer_among_many_that_keep_changing(clock, monkeypatch, scenarios, seconds):
    plan, costs = Agenda(), dict.fromkeys(range(scenarios), 0.01)
    rounds = [Round(seconds=costs), Round(left={0: (Rank.CHANGED, timezone.now())})]
    monkeypatch.setattr(agenda, "refresh", lambda *_: rounds.pop(0))
    plan.add([0])
    assert plan.work(Rank) == costs
    plan.add([0])
    assert (plan.work(Rank), plan.seconds_to_spare()) == ({}, pytest.approx(seconds))


@pytest.mark.parametrize(
    ("outcome", "state", "is_at_once"),
    [("finished", "running", False), ("error", "running", True), ("cancelled", "cancelled", True)],
)
def test_a_failure_or_an_end_cuts_a_rest_short(clock, monkeypatch, outcome, state, is_at_once):
    nights_until(5)
    start = since_start(minutes=5)
    row = save(task("extract", (start,)), task("load", after="extract"), task("mart"), key="today").row
    for name, value in ("REST", inf), ("LEAST_REST", 0):
        monkeypatch.setattr(agenda, name, value)
    plan = Agenda()
    assert plan.work(Rank).keys() == {row.scenario_id}
    save(task("extract", (start, start + 60, outcome)), key="today", state=state)
    plan.add([row.scenario_id])
    assert bool(plan.work(Rank)) == is_at_once
    clock.now += 3
    assert bool(plan.work(Rank)) != is_at_once
    assert StoredOutlook.objects.get(run_id=row.id).revision == row.revision + 1


def test_a_runs_first_cards_come_before_newer_ones_are_renewed(monkeypatch):
    def begin(name, seconds):
        milestones = [{"name": "End", "tasks": ["b"], "deadline": "+1h"}]
        started = task("a", (since_start(seconds=seconds),)), task("b", after="a")
        return save(*started, scenario=name, milestones=milestones).row.scenario_id

    served = begin("served", 30)
    plan, new = settled(), begin("new", 20)
    save(task("c"), scenario="served")
    catch_up()
    monkeypatch.setattr(agenda, "BATCH_SECONDS", 0)
    plan.add([served, new])
    assert plan.work(Rank).keys() == {new}
