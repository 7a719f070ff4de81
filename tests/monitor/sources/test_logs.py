import gzip
import json
import threading

import pytest

from monitor.models import Attempt, Source
from monitor.sources.logs import LONGEST_LOG, Log, error_text, find_error
from tests.airflow import SAMPLES
from tests.builders import saved_source, text_of
from tests.monitor.sources.commands.reporting import client_of, report, send
from tests.monitor.sources.mirroring import import_events, mirror_of, sync

DBT_LOG = json.loads(gzip.decompress((SAMPLES.parent / "estate/failed-dbt-log.json.gz").read_bytes()))
DBT_ERROR = "Database Error in model fct_margin (models/marts/fct_margin.sql)\ndivision by zero"
on_the_estate = pytest.mark.parametrize("airflow", ["estate/airflow"], indirect=True)


def with_log(airflow, reply=(200, DBT_LOG)):
    airflow.fault = lambda path: (
        path.endswith("/dbt_build/logs/1") and (reply() if callable(reply) else reply)
    )


def failed_try():
    return Attempt.objects.get(task__named_task__name="dbt_build", outcome="error")


@pytest.mark.parametrize(
    ("output", "error"),
    [
        (
            "a\nTraceback (most recent call last):\n  File 'x'\n    y()\nKeyError: 'id'\nERROR job failed",
            "KeyError: 'id'",
        ),
        (
            "psql:load.sql:3: ERROR:  no table x\nLINE 1: select\nrolled back",
            "psql:load.sql:3: ERROR:  no table x",
        ),
        (
            "cp: cannot stat 'a': No such file\ncleaning up\n0 failed\nno error here",
            "cp: cannot stat 'a': No such file",
        ),
        ("2026-03-14 01:00:00,123 ERROR quota\n2026-03-14 01:00:01,000 INFO bye", "ERROR quota"),
        ("10%\r50%\r\x1b[31mfatal: gone\x1b[0m\n\n", "fatal: gone"),
        (
            "Traceback (most recent call last):\n  x\nKeyError: 1\nrecovered\nERROR: disk full",
            "ERROR: disk full",
        ),
        ("one\nlast words\n", "last words"),
    ],
)
def test_the_error_is_found_in_what_commands_print(output, error):
    lines = output.split("\n")
    assert error_text(lines, find_error(lines)) == error


def test_a_long_log_keeps_its_end_and_the_place_of_its_error():
    lines = [f"line {it:0100}" for it in range(10_000)]
    log = Log.of(lines, 9_990)
    assert (log.is_cut, log.lines[log.error_at], log.lines[-1]) == (True, lines[9_990], lines[-1])
    assert LONGEST_LOG - 200 < len("\n".join(log.lines)) <= LONGEST_LOG
    assert (Log.of(lines, 5).error_at, Log.of(["x" * 10**6], None).is_cut) == (None, True)


@on_the_estate
@pytest.mark.parametrize("events", ["none", "before", "after"])
def test_a_failed_airflow_task_gets_its_real_error_whatever_its_events_say(db, airflow, events):
    with_log(airflow)
    events == "before" and import_events("estate/airflow")
    sync(airflow)
    events == "after" and import_events("estate/airflow")
    assert (
        failed_try().message
        == f"{DBT_ERROR}\n(Bash command failed. The command returned a non-zero exit code 1.)"
    )
    assert sum(it.endswith("/dbt_build/logs/1") for it in airflow.requests) == 1


@on_the_estate
def test_a_python_tasks_error_is_its_exception(db, airflow):
    raised = [
        {"exc_type": "ValueError", "exc_value": "no rows"},
        {"exc_type": "KeyError", "exc_value": "'a'"},
    ]
    noise = {"event": "ERROR: retrying", "logger": "task.stdout"}
    with_log(
        airflow, (200, {"content": [noise, {"event": "Task failed with exception", "error_detail": raised}]})
    )
    sync(airflow)
    assert failed_try().message == "ValueError: no rows"


@on_the_estate
@pytest.mark.parametrize("status", [403, 404, 500])
def test_a_log_that_cannot_be_read_costs_only_the_message_and_the_panel_says_why(airflow, operator, status):
    with_log(airflow, (status, {}))
    sync(airflow)
    assert (failed_try().message, Source.objects.get().unread.count()) == (None, 0)
    reply = operator.get(f"/attempts/{failed_try().id}/log/", headers={"HX-Request": "true"})
    assert "The log cannot be shown: Airflow" in text_of(reply)


@on_the_estate
def test_slow_logs_wait_for_later_polls_and_none_is_left_out(db, airflow, monkeypatch):
    with_log(airflow)
    follower = mirror_of(airflow)
    follower.poll()
    with monkeypatch.context() as slow:
        slow.setattr("monitor.sources.airflow.dag_run.LOGS_SECONDS", -1)
        follower.read_history(60)
    assert failed_try().message is None
    follower.poll()
    assert failed_try().message.startswith(DBT_ERROR)


@on_the_estate
def test_the_log_is_fetched_on_demand_for_operators_and_not_by_the_page(airflow, operator, viewer):
    with_log(airflow)
    sync(airflow)
    attempt = failed_try()
    airflow.requests.clear()
    panel = f"{attempt.task.get_absolute_url()}&attempt=1"
    assert f"/attempts/{attempt.id}/log/" in operator.get(panel).content.decode()
    assert ("/log/" in viewer.get(panel).content.decode(), airflow.requests) == (False, [])
    log = operator.get(f"/api/v1/attempts/{attempt.id}/log/").json()
    assert log["lines"][log["error_at"]].endswith(DBT_ERROR.partition("\n")[0])
    assert any(it.startswith("AirflowException: Bash command failed") for it in log["lines"])
    for address in f"/attempts/{attempt.id}/log/", f"/api/v1/attempts/{attempt.id}/log/":
        assert viewer.get(address).status_code == 403


@on_the_estate
def test_a_source_that_hangs_is_given_up(airflow, operator, monkeypatch):
    sync(airflow)
    monkeypatch.setattr("monitor.sources.airflow.logs.PAGE_SECONDS", 0.5)
    released = threading.Event()
    with_log(airflow, lambda: released.wait(30) and (0, {}))
    assert (
        "did not answer within 0.5 s"
        in operator.get(f"/api/v1/attempts/{failed_try().id}/log/").json()["detail"]
    )
    released.set()


@on_the_estate
def test_the_servers_credentials_go_to_no_airflow_that_only_a_command_has_named(airflow, operator):
    sync(airflow)
    saved_source(url="http://127.0.0.1:1")
    airflow.requests.clear()
    assert "several Airflows" in operator.get(f"/api/v1/attempts/{failed_try().id}/log/").json()["detail"]
    assert airflow.requests == []


def test_a_commands_output_stays_text(operator, viewer):
    send(client_of(operator.user), report("a", 0, 1, 1, output="<script>x</script>\nerror: <b>\nbye\n"))
    address = f"/attempts/{Attempt.objects.get().id}/log/"
    shown = operator.get(address, headers={"HX-Request": "true"}).content.decode()
    assert ("<mark>error: &lt;b&gt;</mark>" in shown, "<script>" in shown) == (True, False)
    assert operator.get(address)["Content-Type"] == "text/plain; charset=utf-8"
    assert viewer.get(f"/api/v1/attempts/{Attempt.objects.get().id}/output/").json() == {"text": ""}


def test_airflow_3_1_tells_a_commands_output_only_by_the_file_that_logged_it(db, airflow):
    lines = [
        {"event": it, "logger": "task", "filename": "subprocess.py"}
        for it in ("Output:", "ERROR: no table x")
    ]
    raised = {"exc_type": "AirflowException", "exc_value": "Bash command failed."}
    lines.append({"event": "Task failed with exception", "logger": "task", "error_detail": [raised]})
    airflow.fault = lambda path: "/logs/" in path and (200, {"content": lines})
    sync(airflow)
    assert {it.message for it in Attempt.objects.filter(outcome="error")} == {
        "ERROR: no table x\n(Bash command failed.)"
    }
