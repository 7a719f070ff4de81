"""The SLA report: the same figures on its page, in its CSV, from the command, the API and SQL."""

import csv
import json
from datetime import timedelta

import pytest
from django.core.management import call_command

from analytics.models import Delivery
from monitor.documents.validation import validated
from monitor.lib.refusals import Refusal
from monitor.models import Action
from monitor.store.write import store
from tests.analytics.deliveries.days import expect, of_day, on, ran
from tests.builders import every_page, rows, text_of

JSON, NIGHTLY = "application/json", "0 1 * * *"


@pytest.fixture
def june(watch):
    """Ten nights that take ever longer. One is absent, one fails, one is late, and tonight's is overdue."""
    watch.stop_at(on(10, "07:00"))
    for day in set(range(11)) - {3}:
        minutes = {7: 400, 10: None}.get(day, 30 + 10 * day)
        ran(on(day, "01:00"), minutes, fails=day == 5, owners=["finance"], tags=["core"])
    expect(schedule=NIGHTLY)


def test_every_way_of_asking_gives_the_same_figures(june, operator, capsys):
    excused = f"/api/v1/deliveries/{of_day(3).id}/excuse/"
    assert operator.post(excused, {"reason": "=maintenance"}, JSON).json()["status"] == "excused"
    assert (
        operator.post(f"/api/v1/runs/{of_day(5).run_id}/notes/", {"text": "<b>disk</b>"}, JSON).status_code
        == 201
    )
    call_command("sla", "nightly", "--json")
    report = json.loads(capsys.readouterr().out)
    assert report == operator.get("/api/v1/sla/?month=2041-06&owner=finance&tag=core").json()
    figures = {"attainment": 70, "target": 95, "met": 7, "missed": 3, "excused": 1, "open": 1}
    assert all(it.items() >= figures.items() for it in (report, *report["milestones"], *report["teams"]))
    assert [(it["status"], it["cause_kind"]) for it in report["misses"]] == [
        ("late", None),
        ("missed", "slower_work"),
        ("missed", "failure"),
        ("excused", "late_start"),
    ]
    page = text_of(operator.get("/sla/"))
    call_command("sla")
    for said in page, capsys.readouterr().out:
        assert "In June 2041, 7 of 10 deadlines were met: 70%." in said
        assert all(it in said for it in ("below its target of 95%", "<b>disk</b>", "Reached 1 h 40 min late"))
    assert "The margin is shrinking by 1 h 10 min a week." in page
    listed = list(every_page(operator, "/api/v1/deliveries/?page_size=5"))
    table = list(csv.DictReader(operator.get("/sla/?format=csv").content.decode("utf-8-sig").splitlines()))
    view = rows("SELECT * FROM tasker_deliveries ORDER BY deadline")
    assert [it["status"] for it in listed] == [it["status"] for it in table] == [it["status"] for it in view]
    assert (table[3]["excuse"], table[5]["notes"]) == ("'=maintenance", "operator: <b>disk</b>")
    assert view[0].keys() == listed[0].keys() | {"owners", "tags"}
    assert (operator.delete(excused).json()["status"], Action.objects.filter(action="excuse").count()) == (
        "missed",
        2,
    )


@pytest.mark.parametrize(
    ("query", "days"),
    [
        ("from=2041-06-04&to=2041-06-05", [4, 5]),
        ("status=missed&scenario=default:nightly", [6, 8, 10]),
        ("owner=other", []),
        ("tag=core&from=2041-06-14", [14]),
    ],
)
def test_deliveries_are_chosen_by_the_dates_of_their_deadlines(june, viewer, query, days):
    assert [
        int(it["date"][-2:]) for it in viewer.get(f"/api/v1/deliveries/?{query}").json()["results"]
    ] == days


def test_an_excuse_needs_an_operator_a_reason_and_a_miss(june, viewer, operator):
    def asked(client, day, **body):
        return client.post(f"/api/v1/deliveries/{of_day(day).id}/excuse/", body, JSON).status_code

    assert (asked(viewer, 3, reason="x"), asked(operator, 3), asked(operator, 0, reason="x")) == (
        403,
        400,
        400,
    )
    assert not Delivery.objects.filter(status="excused").exists()


def test_a_wrong_period_is_named_and_an_empty_one_leads_on(june, viewer):
    assert (
        viewer.get("/sla/?month=June").status_code == viewer.get("/api/v1/sla/?to=31.6.").status_code == 400
    )
    with pytest.raises(Refusal, match="is before the first"):
        call_command("sla", "--from", "2041-06-09", "--to", "2041-06-01")
    assert "no deadline was due. The latest delivery was due on 2041-06-12" in text_of(
        viewer.get("/sla/?month=2040-01")
    )
    assert viewer.get("/sla/?from=1970-01-01&to=2199-12-31").status_code == 200


@pytest.mark.parametrize("kind", ["late_start", "upstream", "waiting", "slower_work", "failure"])
def test_a_miss_has_the_kind_of_cause_that_took_the_most_beyond_the_usual(watch, kind):
    def night(day, **more):
        clock, tasks = on(day, "01:00") + timedelta(minutes=more.get("late_start", 0)), []

        def attempt(minutes, after=0, outcome="finished"):
            nonlocal clock
            start = clock + timedelta(minutes=after)
            clock = start + timedelta(minutes=minutes)
            return {"started_at": start, "finished_at": clock, "outcome": outcome}

        tasks.append({"name": "sense", "sensor": True, "attempts": [attempt(60 + more.get("upstream", 0))]})
        tries = [attempt(more["failure"], outcome="error")] if "failure" in more else []
        tries.append(attempt(120 + more.get("slower_work", 0), more.get("waiting", 0)))
        tasks.append({"name": "load", "after": ["sense"], "attempts": tries})
        return validated({"scenario": "nightly", "key": str(day), "tasks": tasks})

    watch.stop_at(on(1))
    store([*map(night, range(-4, 0)), night(0, **{kind: 40})])
    expect("04:30", schedule=NIGHTLY)
    assert (of_day(-1).status, of_day(-1).cause, of_day(0).cause_kind) == ("met", None, kind)
    assert "inished in" in of_day(0).cause
