"""A service by itself, and several under a coordinator on a real database."""

import threading

import pytest
from django.db import OperationalError

from monitor.lib import topics
from monitor.lib.backoff import backoff
from monitor.lib.topics import Topic
from monitor.models import Heartbeat
from monitor.services import coordinator
from monitor.services.coordinator import running
from monitor.services.service import Service
from tests.builders import rows, text_of
from tests.metrics import scrape
from tests.processes import until


class Probe(Service):
    name, longest_backoff = "probe", 0.01

    def __init__(self, work=lambda: None, **settings):
        vars(self).update(settings)
        super().__init__()
        self.work, self.steps, self.closed = work, 0, 0

    def step(self):
        self.steps += 1
        self.work()
        return 600

    def close(self):
        self.closed += 1


def fail():
    raise OperationalError("no answer\nin detail")


def statuses():
    return {name: [it.status for it in its] for name, its in Heartbeat.objects.by_service().items()}


def test_a_backoff_doubles_up_to_its_longest():
    assert [backoff(it, 5, 30) for it in (1, 2, 3, 4, 10**9)] == [5, 10, 20, 30, 30]


def test_failures_back_off_are_logged_once_and_end_with_a_success(caplog):
    service = Probe(fail, longest_backoff=2)
    assert [service.turn() for _ in range(4)] == [(0.5, 0.5), (1, 1), (2, 2), (2, 2)]
    assert (service.failures, service.closed, service.error) == (4, 4, "OperationalError: no answer")
    assert [(it.message, bool(it.exc_info)) for it in caplog.records] == [
        ("The probe will try again: no answer", False)
    ]
    service.work = lambda: 1 / 0
    service.turn()
    assert caplog.records[-1].exc_info
    service.work = lambda: None
    assert (service.turn(), service.failures, service.error) == ((0, 600), 0, "")


def test_one_that_needs_the_lead_does_not_step_without_it():
    service = Probe(lock=1)
    service.turn()
    assert service.steps == 0


def test_only_its_own_topics_wake_it(services):
    runs, output = Probe(topics=[Topic.RUNS]), Probe(topics=[Topic.OUTPUT], name="other")
    with running(runs, output):
        until(lambda: len(statuses()) == 2)
        topics.publish(f"{Topic.OUTPUT}-7", f"{Topic.CARDS}-7")
        until(lambda: output.steps == 2)
        assert runs.steps == 1
        topics.publish(*topics.run_topics([7, 8]))
        until(lambda: runs.steps == 2)
    assert (output.steps, runs.closed) == (2, 1)


def test_one_leads_and_another_takes_over_when_it_stops_or_loses_its_connection(services):
    first, second = Probe(lock=1), Probe(lock=1)
    with running(second, Probe(name="bystander")):
        until(lambda: second.steps)
        with running(first):
            until(lambda: statuses()["probe"] == ["working", "standing by"])
            assert first.steps == 0
            rows("SELECT pg_terminate_backend(backend) FROM monitor_heartbeat WHERE name = 'bystander'")
            until(lambda: first.steps and not second.active)
            until(lambda: statuses().get("bystander") == ["working"])
        until(lambda: second.steps == 2)
    until(lambda: not statuses())


def test_one_that_is_stuck_or_keeps_failing_shows_in_the_metrics_and_the_admin(services, admin):
    let_go = threading.Event()
    stuck = Probe(lambda: let_go.wait(60), name="stuck one", stuck_after=0)
    failing, idle = Probe(fail, name="failing one"), Probe(name="idle one", stuck_after=5)
    with running(stuck, failing, idle, elsewhere=["absent one"]):
        wanted = {
            "absent one": "not running",
            "failing one": "failing",
            "idle one": "working",
            "stuck one": "stuck",
        }
        until(lambda: statuses() == {name: [it] for name, it in wanted.items()})
        found, page = scrape(admin), text_of(admin.get("/admin/monitor/heartbeat/"))
        assert [found["service_up", name] for name in wanted] == [0, 0, 1, 0]
        assert found["service_heartbeat_age_seconds", "stuck one"] > coordinator.BEAT_SECONDS
        assert found["service_failures", "failing one"] >= 3
        assert all(f"{name} {status}" in page for name, status in wanted.items())
        assert "OperationalError: no answer" in page
        let_go.set()
        failing.work = lambda: None
        until(lambda: statuses()["stuck one"] == statuses()["failing one"] == ["working"])


@pytest.mark.django_db
def test_the_heartbeats_of_a_process_that_has_gone_do_not_count():
    rows(
        "INSERT INTO monitor_heartbeat (name, process, backend, active, failures, error, at, busy_for,"
        " stuck_after) VALUES ('probe', 'gone', pg_backend_pid(), true, 0, '', now(), 999, 1) RETURNING id"
    )
    assert statuses() == {}
