"""Nothing passes a part of the record off as the whole."""

import json

import psycopg
import pytest
from django.core.management import call_command
from django.db import connection

from analytics.deliveries.record import left_unrecorded, update
from analytics.models import Delivery
from monitor.documents.validation import validated
from monitor.models import Scenario
from monitor.store.write import store
from tests.builders import document, since_start, task, text_of

pytestmark = pytest.mark.django_db


def nights(name, seconds, number=3):
    terms = {"scenario": name, "milestones": [{"name": "Ready", "tasks": ["a"], "deadline": "+100s"}]}
    starts = [since_start(hours=ago) for ago in range(number, 0, -1)]
    store([validated(document(task("a", (it, it + seconds)), key=str(it), **terms)) for it in starts])
    return Scenario.objects.get(name=name).id


@pytest.fixture
def late(patience):
    """The punctual scenario is recorded, and there is no time for this one."""
    punctual, late = nights("punctual", 60), nights("late", 200)
    assert left_unrecorded(60, [punctual]) == []
    patience(0)
    return late


@pytest.mark.parametrize("address", ["/api/v1/sla/?", "/api/v1/deliveries/?", "/sla/?format=csv&"])
def test_a_program_is_told_to_ask_again(viewer, late, patience, address):
    address += "from=2026-01-01"
    refused = viewer.get(address)
    assert refused.status_code == 503
    assert "he deadlines of late are still being recorded" in refused.text
    assert viewer.get(f"{address}&scenario=punctual").status_code == 200
    patience(60)
    assert (viewer.get(address).status_code, Delivery.objects.filter(status="missed").count()) == (200, 3)


def test_the_report_gives_no_verdict(viewer, late):
    text = text_of(viewer.get("/sla/?from=2026-01-01"))
    assert "3 of 3 deadlines were met: 100%. That is only the part that has been recorded so far." in text
    assert "CSV" not in text


def test_the_command_waits(late, capsys):
    call_command("sla", "late", "--from", "2026-01-01", "--json")
    assert json.loads(capsys.readouterr().out)["missed"] == 3


def test_a_scenarios_page_does_not_deny_a_miss(viewer, late, patience):
    page = viewer.get(f"/scenarios/{late}/").context
    assert (page["pending"], "still being checked" in page["grid"].headline) == (True, True)
    patience(60)
    page = viewer.get(f"/scenarios/{late}/").context
    assert (page["pending"], page["grid"].headline) == (False, "Of these 3 runs, 3 missed a deadline.")


def test_the_list_gives_no_attainment_for_half_a_history(viewer, patience):
    assert update(nights("long", 60, 101))
    patience(0)
    page = viewer.get("/scenarios/?sort=attainment").context
    assert (page["lines"][0].counts, page["pending"], page["is_in_order"]) == (None, True, False)
    patience(60)
    page = viewer.get("/scenarios/?sort=attainment").context
    assert (page["lines"][0].counts.met, page["pending"], page["is_in_order"]) == (101, False, True)


def test_the_dashboard_says_that_milestones_may_be_missing(viewer, late):
    assert "The deadlines of late are still being recorded" in text_of(viewer.get("/"))
    assert "still being recorded" not in text_of(viewer.get("/?owner=others"))
    left_unrecorded(60)
    assert "still being recorded" not in text_of(viewer.get("/"))


@pytest.mark.django_db(transaction=True)
def test_a_history_is_not_complete_while_another_transaction_holds_its_latest_runs(viewer):
    nights("long", 200, 102)
    with psycopg.connect(**connection.get_connection_params()) as other:
        other.execute("SELECT FROM monitor_pendingchange ORDER BY id DESC LIMIT 100 FOR UPDATE")
        assert viewer.get("/api/v1/sla/?from=2026-01-01").status_code == 503
    assert viewer.get("/api/v1/sla/?from=2026-01-01").json()["missed"] == 102
