"""Markup, quotes, NUL and formulas, in every name and message, on every page."""

import csv
import re

import pytest
from django.core.management import call_command

from analytics.alerts.watcher import checks
from analytics.models import Alert, Receiver, Series
from monitor.accounts.models import Token
from monitor.models import Run, Task
from tests.builders import at, document, every_address, saved_source, since_start, task
from tests.forecasting import refresh_outlooks

MARKUP = "<img src=x onerror=alert(1)>"
NAMED = ("namespace", "scenario", "key", "iteration", "version", "initiator", "source_system")


def odd(name):
    return f"=1+{name}\"'{MARKUP}</script>{{{{7*7}}}}%s;--"


def odd_run(key, hours_ago, outcome, odd=odd):
    start = since_start(hours=hours_ago)
    last = {"started_at": at(start + 9), "finished_at": at(start + 99), "outcome": outcome}
    where = {"group": odd("group"), "connection": odd("connection"), "retry_limit": 1}
    return document(
        task(odd("first"), (start, start + 9), label=odd("label"), **where),
        task(odd("last"), last | {"message": odd("message"), "id": odd("id")}, **where)
        | {"after": [odd("first")]},
        **{name: odd(name) for name in NAMED} | {"key": odd(key)},
        owners=[odd("owner")],
        tags=[odd("tag")],
        groups={odd("group"): {"limit": 1}},
        milestones=[{"name": odd("milestone"), "tasks": [odd("last")], "deadline": "+1m"}],
    )


def test_markup_quotes_and_formulas_stay_text_on_every_page(admin, capsys):
    Receiver.objects.create(name=odd("receiver"), url="json://127.0.0.1:1", failures=1, error=odd("error"))
    saved_source(
        name=odd("source"),
        url="https://airflow.test",
        options={"dags": [odd("dag")]},
        failing=True,
        error=odd("error"),
        silent_minutes=0,
    )
    Series.objects.create(source=odd("host"), name=odd("series"), unit=odd("unit"))
    Token.issue(admin.user, odd("token"))
    admin.post(
        "/api/v1/silences/", {"hours": 1, "subject": odd("source"), "reason": odd("r")}, "application/json"
    )
    for number, outcome in enumerate(["finished"] * 3 + ["error"]):
        assert (
            admin.post(
                "/api/v1/runs/", odd_run(number, 3.5 - number, outcome), "application/json"
            ).status_code
            == 201
        )
    while refresh_outlooks():
        pass
    for check in checks():
        check.run()
    assert Alert.objects.count() >= 3
    run = Run.objects.latest("listed_at")
    ids = {"runs": run.id, "run": run.id, "scenarios": run.scenario_id, "scenario": run.scenario_id}
    ids |= dict.fromkeys(("tasks", "task"), (last := Task.objects.filter(run=run).latest("position")).id)
    ids |= dict.fromkeys(("attempts", "attempt"), last.attempts.get().id)
    queries = [{}, {"run": run.id, "task": last.id, "path": 1}, {"scenario": run.scenario.full_name}]
    queries += [dict.fromkeys(("q", "scenario", "task", "group", "with", "limit", "next"), odd("query"))]
    showing = set()
    for pattern in every_address():
        address = re.sub(r"(\w+)/1/", lambda it: f"{it[1]}/{ids.get(it[1], 1)}/", pattern)
        for query in queries[: 1 if address.startswith("/admin/") else None]:
            reply = admin.get(address, query)
            assert reply.status_code < 500, address
            if reply["Content-Type"].startswith("text/html"):
                assert MARKUP not in reply.text, address
                showing |= {pattern} if "&lt;img src=x" in reply.text else set()
    assert {"/", "/monitor/", "/runs/1/", "/runs/1/compare/", "/alerts/", "/sources/", "/stats/"} <= showing
    table = admin.get("/stats/", {"scenario": run.scenario.full_name, "format": "csv"}).text
    cells = [cell for row in csv.reader(table.splitlines()) for cell in row if MARKUP in cell]
    assert cells
    assert all(cell.startswith("'=1+") for cell in cells)
    call_command("explain", str(run.id))
    assert MARKUP in capsys.readouterr().out


@pytest.mark.parametrize(
    "field", [*NAMED[:2], 0, *NAMED[3:], "first", "label", "group", "owner", "milestone", "id"]
)
def test_nul_in_a_name_is_refused(operator, field):
    run = odd_run(0, 1, "error", lambda name: f"{name}\x00" if name == field else str(name))
    assert (operator.post("/api/v1/runs/", run, "application/json").status_code, Run.objects.count()) == (
        400,
        0,
    )


@pytest.mark.slow
def test_nul_in_a_message_or_an_address_breaks_nothing(admin):
    run = odd_run(0, 1, "error", lambda name: "a\x00b" if name == "message" else str(name))
    assert admin.post("/api/v1/runs/", run, "application/json").status_code == 201
    for address in every_address():
        for name in "q", "scenario", "task", "subject", "name", "namespace", "group", "with", "milestone":
            assert (
                admin.get(
                    address.replace("/runs/1/", f"/runs/{Run.objects.get().id}/"), {name: "\x00"}
                ).status_code
                < 500
            )
    for address in "/accounts/login/", "/accounts/tokens/", "/accounts/preferences/", "/api/v1/silences/":
        fields = dict.fromkeys(("username", "password", "name", "timezone", "subject"), "a\x00") | {
            "hours": 1
        }
        assert admin.post(address, fields).status_code in (200, 400)
