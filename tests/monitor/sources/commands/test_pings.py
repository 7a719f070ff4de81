import pytest
from django.core.management import call_command
from django.test import Client

from monitor.models import Attempt, Run
from tests.builders import text_of


@pytest.fixture
def cron(db, capsys):
    call_command("token", "cron", "--scenario", "backup")
    return Client(headers={"Authorization": f"Bearer {capsys.readouterr().out.strip()}"})


def ping(client, event, output=""):
    reply = client.post(f"/api/v1/ping/{event}", output, "application/x-www-form-urlencoded")
    assert reply.status_code == 200, reply.content
    return Run.objects.get(id=reply.json()["run"])


@pytest.mark.parametrize(
    ("end", "state"), [("success", "finished"), ("0", "finished"), ("failure", "error"), ("3", "error")]
)
def test_a_start_and_an_end_are_one_run(cron, end, state):
    for _ in range(2):
        started = ping(cron, "start")
        ended = ping(cron, end)
        assert (started.state, ended.id, ended.state, ended.try_count) == ("running", started.id, state, 1)
    assert Run.objects.count() == 2


def test_an_end_alone_has_no_length_and_a_body_is_its_output(cron):
    ping(cron, "failure", "copying\ndisk full")
    attempt = Attempt.objects.get()
    assert (attempt.started_at, attempt.message) == (None, "disk full\n(it reported a failure)")


def test_a_start_that_never_ended_is_lost_at_the_next_unless_keys_tell_them_apart(cron):
    first, _, last = ping(cron, "start"), ping(cron, "start"), ping(cron, "success")
    assert (Attempt.objects.get(task__run=first).outcome, last.state) == ("lost", "finished")
    ping(cron, "start?key=a"), ping(cron, "start?key=b"), ping(cron, "0?key=a")
    assert [Run.objects.get(key=it).state for it in "ab"] == ["finished", "running"]


def test_its_token_does_nothing_else(cron):
    assert cron.post("/api/v1/ping/start?scenario=other").status_code == 403
    assert cron.post("/api/v1/ping/started").status_code == 404
    assert cron.get("/api/v1/ping/start").status_code == 405
    assert cron.get("/api/v1/runs/").status_code == 403
    assert not Run.objects.exists()


def test_only_an_operator_can_make_such_a_token_on_the_page(operator, viewer):
    for client, scenario in (operator, "backup"), (viewer, ""):
        client.post("/accounts/tokens/", {"name": "cron", "scenario": "backup"})
        assert client.user.tokens.get().scenario == scenario


def test_its_way_lights_up_with_the_first_run(cron, viewer):
    assert "with curl No run yet" in text_of(viewer.get("/sources/"))
    ping(cron, "start")
    assert "with curl Connected Latest: backup" in text_of(viewer.get("/sources/"))
