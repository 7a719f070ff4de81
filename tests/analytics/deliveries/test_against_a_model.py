"""Random histories, across a change of the clocks, against a plain model of the rules."""

from datetime import UTC, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from django.db import transaction
from hypothesis import given, settings
from hypothesis import strategies as st

from analytics.models import Alert, Delivery, Horizon
from monitor.documents.schedules import Schedule
from monitor.models import Scenario
from monitor.store.setting_deadlines import set_deadlines
from tests.airflow import PASSWORD, USERNAME
from tests.analytics.deliveries.channels import DAG, by_airflow, by_document, by_events
from tests.analytics.deliveries.plain_model import Happening, PlainModel

PRAGUE, MINUTE = ZoneInfo("Europe/Prague"), timedelta(minutes=1)
# Each is a day or two before the clocks change, and after the database's own clock.
BEGINNINGS = datetime(2041, 3, 29, 22, 7, tzinfo=UTC), datetime(2041, 10, 25, 21, 7, tzinfo=UTC)
DEADLINES = st.sampled_from(["06:00", "02:30", "+45m", "+3h", "+8h"])
DELAYS = st.sampled_from([0, 0, 0, 20, 400])  # in minutes, until a message arrives
TICKS, LONGEST_STEP = 3, 600


@st.composite
def histories(draw):
    """A schedule's ticks, and what happens at which moment."""
    began, cron = draw(st.sampled_from(BEGINNINGS)), draw(st.sampled_from(["30 2 * * *", "0 */6 * * *"]))
    ticks, steps = list(islice(Schedule(cron, PRAGUE).ticks(began), 30)), []
    span = int((ticks[TICKS] - began) / MINUTE)
    for number in range(draw(st.integers(0, 6))):
        at, run_type = (
            draw(st.integers(0, TICKS - 1)),
            draw(st.sampled_from(["scheduled", "triggered", "backfill"])),
        )
        share = draw(st.sampled_from([0.01, 0.2, 0.7, 0.8, 0.99])) if run_type == "triggered" else 0
        planned = ticks[at] + int(share * (ticks[at + 1] - ticks[at]) / MINUTE) * MINUTE
        start = planned + draw(st.sampled_from([0, 5, 300])) * MINUTE
        end = start + draw(st.sampled_from([10, 45, 200])) * MINUTE
        run = Happening(f"run {number}", run_type, planned, start, end, draw(st.booleans()))
        steps += [(start + draw(DELAYS) * MINUTE, "start", run), (end + draw(DELAYS) * MINUTE, "end", run)]
    others = st.tuples(st.just("edit"), DEADLINES) | st.sampled_from([("restart", None), ("look", None)])
    steps += [
        (began + at * MINUTE, *what)
        for at, what in draw(st.lists(st.tuples(st.integers(1, span), others), max_size=4))
    ]
    steps += [
        (began + at * MINUTE, "look", None)
        for at in range(LONGEST_STEP, span + 2 * LONGEST_STEP, LONGEST_STEP)
    ]
    return began, cron, ticks, draw(DEADLINES), sorted(steps, key=lambda it: it[0])


def recorded_alerts():
    found = []
    for key in Alert.objects.filter(kind__startswith="milestone").values_list("key", flat=True):
        kind = "blocked" if " blocked " in key else key.split()[0].removeprefix("milestone_")
        found.append((kind, datetime.fromtimestamp(int(key.split()[-2]), UTC)))
    return sorted(found)


def live_through(history, watch, tell):
    began, cron, ticks, deadline, steps = history
    model, scenario = (
        PlainModel(ticks, deadline, PRAGUE),
        Scenario.objects.create(namespace="default", name=DAG),
    )
    Horizon.objects.create(id=1, at=began - timedelta(days=9))

    def set_deadline(to):
        milestone = {"name": "Done", "deadline": to}
        set_deadlines([scenario], {"schedule": cron, "timezone": PRAGUE.key}, [milestone], "admin")

    def restart():
        watch.restart()
        watch.checks = [it for it in watch.checks if "milestone" in it.kinds]

    watch.stop_at(began)
    restart()
    set_deadline(deadline)
    watch(forecasting=False)
    for number, (moment, what, about) in enumerate(steps):
        watch.stop_at(now := moment + timedelta(seconds=5 + number))
        if what == "edit":
            set_deadline(about)
            model.edit(about, now)
        elif what == "restart":
            restart()
        elif about:
            model.runs[about] = model.runs.get(about) or what == "end"
            # Airflow's API never goes back, as late messages do.
            tell(about, what == "end" or (model.runs[about] and tell.__qualname__.startswith("by_airflow")))
        watch(forecasting=False)
        watch(forecasting=False, seconds=4)  # an alert waits a moment for its card
        model.look(now)
        assert {it.deadline: (it.status, it.reached_at) for it in Delivery.objects.all()} == model.outcomes
        assert recorded_alerts() == sorted(model.alerts)


@pytest.mark.parametrize(("channel", "examples"), [(by_document, 40), (by_airflow, 12), (by_events, 12)])
@pytest.mark.slow
def test_every_outcome_and_alert_is_that_of_the_plain_rules(watch, monkeypatch, channel, examples):
    monkeypatch.setenv("AIRFLOW_USERNAME", USERNAME)
    monkeypatch.setenv("AIRFLOW_PASSWORD", PASSWORD)

    @settings(max_examples=examples)
    @given(histories())
    def check(history):
        with transaction.atomic(), channel() as tell:
            live_through(history, watch, tell)
            transaction.set_rollback(True)

    check()
